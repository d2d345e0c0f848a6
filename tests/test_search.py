"""Searches, through the command."""

import csv
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import optuna
import psutil
import pytest
import yaml
from helpers import DIAL, FEW_LABELS, QUICK, RUN, command, same_weights, train, wait_until, weights
from hypothesis import given
from hypothesis import strategies as st

import rlfb
from rlfb.cli import main
from rlfb.data.folder import RunFolder
from rlfb.data.search import read_search, unbeaten, write_search
from rlfb.reports.search_figures import importances
from rlfb.sweeps.slots import Step, fill_slots
from rlfb.sweeps.storage import claim

SEARCH = f"-m {QUICK} {DIAL} eval.every=4 hydra.sweeper.n_jobs=2"
NO_CONFIRMING = "hydra.sweeper.confirm_trials=0"


def cli(arguments):
    return main(shlex.split(arguments))


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


@pytest.fixture(scope="module")
def pruned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pruned")
    space = "env.kwargs.x=interval(0,1) algo.gamma=interval(0.9,1) env.kwargs.pause=0.02"
    confirm = "hydra.sweeper.confirm_trials=2 hydra.sweeper.confirm_seeds=2"
    done = command(f"{SEARCH} {space} hydra.sweeper.n_trials=12 {confirm} hydra.sweep.dir={folder}")
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


def test_trials_begin_with_the_defaults_report_at_common_steps_and_stop_early(pruned):
    folder, _ = pruned
    (study,) = read_search(folder)
    assert len(study.trials) == 12
    assert (study.trials[0].state, study.trials[0].params) == ("complete", {"env.kwargs.x": 1.0, "algo.gamma": 0.99})
    assert list(study.trials[0].curve) == list(range(4, 40, 4))
    stopped = [trial for trial in study.trials if trial.state == "pruned"]
    assert len(stopped) >= 3
    for trial in stopped:
        result = result_in(folder / "trials" / str(trial.number))
        assert result["status"] == "pruned" and max(trial.curve) <= result["env_steps"] < 40
    assert study.front()[0].values["env.kwargs.x"] == min(
        (trial.values["env.kwargs.x"] for trial in study.trials), key=lambda x: abs(x - 0.3)
    )


def test_the_winner_is_confirmed_outside_the_study_on_fresh_seeds(pruned):
    folder, printed = pruned
    (study,) = read_search(folder)
    assert [list(candidate.scores) for candidate in study.candidates] == [[1000, 1001]] * 3
    assert study.candidates[0].trial == 0 and study.winners == [study.candidates[1]]
    assert f"The winner is trial {study.winners[0].trial}" in printed
    stored = optuna.load_study(study_name=study.name, storage=f"sqlite:///{folder}/study.db")
    assert len(stored.trials) == 12 and stored.best_trial.number == study.winners[0].trial


def test_a_trial_keeps_its_policy_but_says_that_it_cannot_be_resumed(pruned, capsys):
    trial = pruned[0] / "trials" / "0"
    assert cli(f"eval {trial}") == 0 and '"env_steps": 40' in capsys.readouterr().out
    with pytest.raises(rlfb.RlfbError, match="only the policy is kept"):
        rlfb.train([f"resume={trial}", "total_timesteps=80"])


def test_the_report_shows_the_search_and_compares_only_confirmation_runs(pruned, tmp_path):
    assert cli(f"report {pruned[0]} --out {tmp_path}") == 0
    figures = {path.stem for path in tmp_path.glob("figures/*.svg")}
    assert {f"search1_{kind}_true_return" for kind in ("history", "importance")} < figures
    assert "search1_slice_true_return_env_kwargs_x" in figures
    with (tmp_path / "runs.csv").open() as runs, (tmp_path / "trials.csv").open() as trials:
        assert [row["group"] for row in csv.DictReader(runs)] == ["defaults"] * 2 + ["tuned"] * 2
        assert len(list(csv.DictReader(trials))) == 12


def test_importance_finds_the_parameter_that_matters(pruned):
    (study,), rng = read_search(pruned[0]), np.random.default_rng(0)
    draws = [{"env.kwargs.x": rng.random(), "algo.gamma": rng.uniform(0.9, 1)} for _ in range(60)]
    changes = [{"params": draw, "scores": [-abs(draw["env.kwargs.x"] - 0.3)]} for draw in draws]
    study.trials = [study.trials[0].model_copy(update=change) for change in changes]
    assert importances(study, 0)["env.kwargs.x"] > 0.8


@pytest.mark.parametrize("damage", [lambda text: text[:200], lambda text: text.replace('"complete"', '"odd"')])
def test_a_damaged_record_is_named(pruned, tmp_path, capsys, damage):
    (tmp_path / "search.json").write_text(damage((pruned[0] / "search.json").read_text()))
    assert cli(f"report {tmp_path}") == 1 and "search.json" in capsys.readouterr().out


def test_the_winners_file_retrains_to_the_same_weights(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    task = "env.id=CartPole-v1 env.wrappers=[TimeAwareObservation] reward=preference total_timesteps=400 n_envs=2"
    sweeper = "hydra.sweeper.n_trials=2 hydra.sweeper.confirm_trials=1 hydra.sweeper.confirm_seeds=1"
    assert cli(f"train -m {QUICK} {task} {FEW_LABELS} algo.n_steps=50 search=default {sweeper} seed=5,6") == 0
    (folder,) = Path("outputs").iterdir()
    (study,) = read_search(folder)
    runs = [result_in(folder / "trials" / "0" / f"seed_{seed}")["final"]["true_return"] for seed in (5, 6)]
    assert study.trials[0].scores == [np.mean(runs)]

    again = re.search("again: rlfb (.*)", capsys.readouterr().out)[1]
    assert cli(f"{again} wandb.mode=disabled video.n_episodes=0 hydra.run.dir=again") == 0
    assert result_in(Path("again"))["final"]["true_return"] == study.winners[0].scores[1000][0]
    assert same_weights(weights("again"), weights(folder / study.winners[0].folder / "seed_1000"))
    assert cli(f"train --config-dir {folder} hyperparams=best --cfg job") == 0
    assert "TimeAwareObservation" in capsys.readouterr().out


def test_a_trial_that_raises_gives_nan_or_is_killed_fails_with_its_cause_and_the_rest_go_on(tmp_path):
    sweeper = f"hydra.sweeper.n_trials=8 hydra.sweeper.sampler=random hydra.sweeper.sampler.seed=2 {NO_CONFIRMING}"
    done = command(f"{SEARCH} env.kwargs.fault=null,crash,no_number,kill {sweeper} hydra.sweep.dir={tmp_path}")
    assert done.returncode == 0, done.stderr
    causes = {"crash": "the dial broke", "no_number": "NaN", "kill": "killed by SIGKILL"}
    trials = read_search(tmp_path)[0].trials
    assert len(trials) == 8 and {trial.values.get("env.kwargs.fault") for trial in trials} == {None, *causes}
    for trial in trials:
        fault = trial.values.get("env.kwargs.fault")
        assert trial.state == "failed" and causes[fault] in trial.error if fault else trial.state == "complete"


def test_if_every_trial_fails_so_does_the_command(tmp_path, capsys):
    space = "env.kwargs.fault=crash algo.gamma=interval(0.9,1) hydra.sweeper.n_trials=2"
    assert cli(f"train {SEARCH} {space} hydra.sweep.dir={tmp_path}") == 1
    assert "No trial completed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("stop", "storage"), [("kill_all", "null"), ("kill_sweeper", "study.log"), ("interrupt", "sqlite:///my.db")]
)
def test_the_same_command_finishes_a_stopped_search(tmp_path, stop, storage):
    sweeper = f"hydra.sweeper.n_trials=4 hydra.sweeper.pruner=null hydra.sweeper.storage={storage} {NO_CONFIRMING}"
    arguments = f"{SEARCH} env.kwargs.x=interval(0,1) env.kwargs.pause=0.04 checkpoint.every=4 {sweeper}"
    first = psutil.Popen([*RUN, *arguments.split()], cwd=tmp_path, start_new_session=True, stdout=subprocess.DEVNULL)
    checkpoint = wait_until(lambda: next(tmp_path.glob("outputs/*/trials/2/checkpoints/step_*00012.*"), None))
    folder, children = checkpoint.parents[3], first.children(recursive=True)
    before = yaml.safe_load((folder / "trials" / "2" / "config.yaml").read_text())["env"]["kwargs"]["x"]
    (os.kill if stop == "kill_sweeper" else os.killpg)(first.pid, signal.SIGINT if stop == "interrupt" else 9)
    assert first.wait(60) == (130 if stop == "interrupt" else -9)
    wait_until(lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children), 20)
    assert result_in(folder / "trials" / "2")["status"] != "completed"

    done = command(arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    trials = read_search(folder)[0].trials
    assert [trial.state for trial in trials] == ["complete"] * 4
    assert trials[2].values == {"env.kwargs.x": before} and len({str(trial.values) for trial in trials}) == 4
    assert "Resuming from step" in (folder / "trials" / "2" / "log.txt").read_text()


def test_more_trials_are_added_but_a_changed_space_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    search = f"train {SEARCH} hydra.sweeper.study_name=mine {NO_CONFIRMING}"
    for n_trials in (2, 3):
        assert cli(f"{search} 'env.kwargs.x=interval(0,1)' hydra.sweeper.n_trials={n_trials}") == 0
    assert cli(f"{search} 'env.kwargs.x=interval(0,2)'") == 2
    assert "env.kwargs.x was interval(0.0,1.0) and is interval(0.0,2.0)" in capsys.readouterr().err
    assert cli(f"{search} 'env.kwargs.x=interval(0,1)' hydra.sweeper.study_name=b hydra.sweep.dir=outputs/mine") == 2
    assert len({str(trial.values) for trial in read_search(Path("outputs/mine"))[0].trials}) == 3


def test_conditions_get_equal_budgets_and_one_report(tmp_path, capsys):
    sweeper = "hydra.sweeper.n_trials=2 hydra.sweeper.confirm_trials=1 hydra.sweeper.confirm_seeds=1"
    assert cli(f"train {SEARCH} condition=A,B 'env.kwargs.x=interval(0,1)' {sweeper} hydra.sweep.dir={tmp_path}") == 0
    assert [(study.label, len(study.trials)) for study in read_search(tmp_path)] == [("A", 2), ("B", 2)]
    assert {path.name for path in (tmp_path / "hyperparams").iterdir()} == {"best_A.yaml", "best_B.yaml"}
    assert re.search("A, tuned .*\nB, tuned ", capsys.readouterr().out)


def test_several_objectives_give_a_front(tmp_path):
    space = "env.kwargs.x=interval(0.3,1) total_timesteps=range(4,40,4) hydra.sweeper.objective=[true_return,env_steps]"
    sweeper = "hydra.sweeper.n_trials=6 hydra.sweeper.confirm_seeds=1"
    assert main(f"train {SEARCH} {space} {sweeper} hydra.sweep.dir={tmp_path}".split()) == 0
    (study,) = read_search(tmp_path)
    assert study.objectives == {"true_return": "maximize", "env_steps": "minimize"}
    stored = optuna.load_study(study_name=study.name, storage=f"sqlite:///{tmp_path}/study.db")
    assert {trial.number for trial in study.front()} == {trial.number for trial in stored.best_trials}
    assert study.winners and all((tmp_path / winner.hyperparams).exists() for winner in study.winners)
    assert cli(f"report {tmp_path}") == 0
    assert (tmp_path / "report" / "figures" / "search1_front_true_return_env_steps.pdf").exists()


def test_fit_reward_is_tuned_by_held_out_loss(tmp_path, capsys):
    run = train(
        tmp_path / "run", f"env.id=Pendulum-v1 algo=ppo reward=preference total_timesteps=400 {FEW_LABELS}"
    ).path
    sweeper = "hydra.sweeper.n_trials=3 hydra.sweeper.confirm_trials=1 hydra.sweeper.confirm_seeds=1"
    assert cli(f"fit-reward {run} search=default folds=2 {sweeper} --out {tmp_path}/search") == 0
    (study,) = read_search(tmp_path / "search")
    assert study.objectives == {"heldout_loss": "minimize"} and len({t.scores[0] for t in study.complete}) == 3
    assert cli(re.search("again: rlfb (.*)", capsys.readouterr().out)[1] + f" --out {tmp_path}/fit") == 0
    refitted = json.loads((tmp_path / "fit" / "fit.json").read_text())["models"]["reward_model"]["heldout_loss"]
    assert refitted == pytest.approx(min(candidate.scores[1000][0] for candidate in study.candidates))
    assert cli(f"fit-reward {run} search=default folds=0") == 2


def test_a_grid_that_is_repeated_in_its_folder_runs_only_what_is_missing(tmp_path):
    grid = f"train {SEARCH} seed=0,1 hydra.sweep.dir={tmp_path}"
    assert cli(grid) == 0
    shutil.rmtree(tmp_path / "1")
    kept = (tmp_path / "0" / "result.json").stat().st_mtime_ns
    assert cli(grid) == 0 and result_in(tmp_path / "1")["status"] == "completed"
    assert cli(f"{grid} algo.gamma=0.5") == 1
    assert (tmp_path / "0" / "result.json").stat().st_mtime_ns == kept


def test_a_freed_slot_is_refilled_while_a_slow_job_runs():
    finished = []

    def work(name):
        yield Step(lambda: wait_until(lambda: name != "slow" or len(finished) == 3, 20))
        finished.append(name)

    fill_slots(map(work, ["slow", "a", "b", "c"]), 2, lambda: False)
    assert finished == ["a", "b", "c", "slow"]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=12))
def test_the_front_is_optunas(points):
    study = optuna.create_study(directions=["maximize"] * 2)
    study.add_trials([optuna.trial.create_trial(values=list(point)) for point in points])
    assert unbeaten(np.array(points)) == [trial.number for trial in study.best_trials]


def test_a_study_that_another_process_is_running_is_refused(tmp_path):
    study, folder = optuna.create_study(), tmp_path / "first"
    with RunFolder(folder).locked():
        write_search(folder, [])
        claim(study, {}, folder)
        with pytest.raises(rlfb.RlfbError, match="first is in use by another process"):
            claim(study, {}, tmp_path / "second")
    claim(study, {}, tmp_path / "second")
    assert study.user_attrs["rlfb"]["folder"] == str((tmp_path / "second").resolve())
