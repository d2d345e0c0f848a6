"""Evaluating and filming in a second process."""

from concurrent.futures import Future

import av
import psutil
import pytest
from helpers import QUICK, metrics, resume, same_weights, train, weights

import rlfb
from rlfb.training import exams
from rlfb.training.checkpoints import Checkpoints
from rlfb.training.metrics import MetricsFile
from rlfb.training.run import _Run
from rlfb.training.sidecar import Sidecar

JOB = (
    "env.id=CartPole-v1 algo.n_steps=16 algo.n_epochs=1 algo.normalize_observations=true total_timesteps=512 "
    "eval.every=128 eval.validation_seed=1 eval.deterministic=false checkpoint.every=128 checkpoint.keep=9 "
    "video.n_episodes=1 video.every=256 video.max_steps=4"
)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return train(tmp_path_factory.mktemp("alone"), JOB)


def with_sidecar(folder, monkeypatch):
    monkeypatch.setattr("rlfb.training.machine.n_cores", lambda: 2)
    monkeypatch.setattr(exams, "SIDECAR_REPAYS_STEPS", 1)
    return rlfb.train([*QUICK.split(), *JOB.split(), f"hydra.run.dir={folder}"], sidecar=True)


def assert_same_run(one, other):
    assert (one.initial, one.final, one.best) == (other.initial, other.final, other.best)
    for name in ("eval/true_return", "validation/true_return"):
        assert list(metrics(one.path, name).items()) == list(metrics(other.path, name).items())
    for checkpoint in ("initial", "best", "step_000000000256", "latest"):
        assert same_weights(weights(one.path, checkpoint), weights(other.path, checkpoint))
        first, second = (Checkpoints(run.path / "checkpoints").load(checkpoint) for run in (one, other))
        assert first["evaluation"] == second["evaluation"] is not None
    assert {path.name for path in one.path.glob("videos/*")} == {path.name for path in other.path.glob("videos/*")}


def test_a_sidecar_changes_no_number_and_is_gone_afterwards(tmp_path, monkeypatch, capsys, alone):
    here, carry_out, sidecars = [], exams.Examiner.__call__, []
    monkeypatch.setattr(exams.Examiner, "__call__", lambda *args: here.append(args[1]) or carry_out(*args))
    monkeypatch.setattr(exams, "Sidecar", lambda make: sidecars.append(Sidecar(make)) or sidecars[0])
    assert_same_run(with_sidecar(tmp_path, monkeypatch), alone)
    assert [(exam.env_steps, exam.is_full) for exam in here] == [(512, True)]
    assert "Warning" not in capsys.readouterr().out and not psutil.pid_exists(sidecars[0]._process.pid)


def test_if_the_sidecar_dies_the_run_does_its_work(tmp_path, monkeypatch, capsys, alone):
    class Doomed(Sidecar):
        def submit(self, argument):
            if argument.env_steps:
                self._process.kill()
            return super().submit(argument)

    monkeypatch.setattr(exams, "Sidecar", Doomed)
    assert_same_run(with_sidecar(tmp_path, monkeypatch), alone)
    assert capsys.readouterr().out.count("evaluation goes on in this one") == 1


def test_what_the_sidecar_had_not_finished_is_done_on_resume(tmp_path, monkeypatch, alone):
    class Stuck:
        def __init__(self, make):
            self.submit, self.close = lambda exam: Future(), lambda: None

    def stop_late(run, at_boundary=_Run._at_boundary):
        at_boundary(run)
        run._stop_asked = run.algo.num_timesteps == 384

    with monkeypatch.context() as patch:
        patch.setattr(exams, "Sidecar", Stuck)
        patch.setattr(_Run, "_at_boundary", stop_late)
        stopped = with_sidecar(tmp_path, patch)
    assert (stopped.status, stopped.env_steps, stopped.initial) == ("interrupted", 512, None)
    assert_same_run(resume(tmp_path), alone)


def test_a_late_row_joins_its_step_in_the_file(tmp_path):
    file = MetricsFile(tmp_path / "metrics.csv", [])
    for row in ({"env_steps": 1, "a": 1}, {"env_steps": 2, "a": 2, "b": 0}, {"env_steps": 3}, {"env_steps": 1, "b": 5}):
        file.add(row)
        file.write()
    assert file.path.read_text().split() == ["env_steps,a,b", "1,1,5", "2,2,0", "3,,"]


def test_a_fast_env_is_filmed_at_fewer_steps_but_at_its_own_speed(alone):
    with av.open(alone.path / "videos" / "after.mp4") as video:
        assert (video.streams.video[0].average_rate, video.streams.video[0].frames) == (25, 3)  # steps 0, 2 and 4
