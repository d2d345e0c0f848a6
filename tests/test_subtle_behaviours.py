"""Behaviours that, if broken, give a wrong number rather than a crash. `guarantees.toml` lists them all."""

import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack, closing
from copy import deepcopy
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import FEW_LABELS, QUICK, SMALL_OFF_POLICY, assembled, metrics, resume, train
from packaging.requirements import Requirement
from toy_envs import Clock

import rlfb
from rlfb.cli import main
from rlfb.data.clips import Choice, Clip, Span
from rlfb.data.demonstrations import read_demonstrations
from rlfb.data.files import load_tree, save_tree
from rlfb.data.folder import RunFolder
from rlfb.data.history import SCORE
from rlfb.data.labels import LabelStore
from rlfb.data.nested import flatten
from rlfb.data.video import read_video
from rlfb.reports.comparison import compare
from rlfb.reports.runs import read_runs
from rlfb.rewards.preference.training_set import TrainingSet
from rlfb.training.assemble import assemble
from rlfb.training.checkpoints import FORMAT_VERSION
from rlfb.training.evaluation import evaluate
from rlfb.training.evaluation import play as play_episodes
from rlfb.training.launch import resolve

ROOT = Path(__file__).parents[1]
SHORT = "algo=ppo algo.n_steps=8 algo.n_epochs=1 algo.net_arch=[8] n_envs=2"
CUE = "env.id=toy_envs:Cue-v0"
LABELS = f"reward=preference {FEW_LABELS} reward.min_updates=0"
NEVER_LEARNS = "algo.learning_starts=9999 algo.train_freq=1"


def play(algo, n_steps):
    algo.run(n_steps, lambda: None)
    return algo.feed.history.at(*algo.feed.history.index(0))


def stored_queries(folder):
    with closing(LabelStore(folder / "labels.sqlite")) as store:
        return [(store.query(number), choice) for number, choice in store.choices().items()]


@pytest.mark.parametrize(("end", "terminated"), [("null", False), (5, True)])
def test_the_last_observation_and_both_flags_reach_rewards_checkpoints_and_demonstrations(tmp_path, end, terminated):
    clock = f"env.id=toy_envs:Clock-v0 env.kwargs.end={end} env.wrappers=[RecordEpisodeStatistics] {SHORT} n_envs=1"
    train(tmp_path, f"{clock} total_timesteps=8")
    assert main(["record", str(tmp_path), "--demonstrations", str(tmp_path / "demos.npz"), "--episodes", "2"]) == 0
    with assembled(tmp_path, clock) as algo:
        seen = []
        algo.feed.reward.observe = seen.append
        algo.run(8, lambda: None)
        algo.feed.history.load_state_dict(algo.feed.history.state_dict())
        stored = algo.feed.history.at(np.array([4]), np.array([0]))
    shown = read_demonstrations(tmp_path / "demos.npz", Clock.observation_space, Clock.action_space).at(np.array([4]))
    for step in (seen[4], stored, shown):
        assert (step.next_obs.item(), step.terminated.item(), step.truncated.item()) == (5, terminated, not terminated)


def test_a_video_of_an_endless_episode_stops_at_its_limit(tmp_path):
    job = f"{CUE} env.max_episode_steps=1000000 {SHORT} eval.max_steps=3 video.n_episodes=1 video.max_steps=12"
    train(tmp_path, f"{job} total_timesteps=16")
    assert len(list(read_video(tmp_path / "videos" / "after.mp4"))) == 13


def test_a_model_of_other_spaces_is_refused_with_both():
    with pytest.raises(rlfb.ConfigError, match=r"reads the observations Box.*\(3,\).*this env has Box.*\(1,\)"):
        resolve([*CUE.split(), "reward=fixed", f"reward.path={ROOT}/tests/samples/v1_pendulum_sac"])


def test_a_teacher_reads_the_envs_own_reward_inside_a_mix(tmp_path):
    parts = LABELS.removeprefix("reward=preference ").replace("reward.", "reward.preference.")
    mix = f"reward=mix reward.weights={{env:-3,rnd:1,preference:1}} reward.env.normalize=true {parts}"
    with assembled(tmp_path, f"{CUE} {SHORT} {mix} total_timesteps=96") as algo:
        play(algo, 96)
    for query, choice in stored_queries(tmp_path):
        first, second = (((c.steps.obs[:, 0] > 0) == c.steps.action).sum() for c in query[1:])
        assert choice == {1: "first", 0: "tie", -1: "second"}[np.sign(first - second)]


def test_with_a_fixed_model_the_envs_reward_has_no_say(tmp_path):
    job = f"env.id=Pendulum-v1 reward=fixed reward.path={ROOT}/tests/samples/v1_pendulum_sac {SMALL_OFF_POLICY}"
    ends = []
    for wrappers in ("[]", "[{_target_:ClipReward,min_reward:5,max_reward:6}]"):
        with assembled(tmp_path, f"{job} env.wrappers={wrappers} total_timesteps=80") as algo:
            ends.append((play(algo, 80).env_reward, torch.nn.utils.parameters_to_vector(algo.agent.parameters())))
    assert not np.allclose(ends[0][0], ends[1][0]) and torch.equal(ends[0][1], ends[1][1])


@pytest.mark.parametrize(
    "reward", ["gail reward.demonstrations={}_demonstrations.npz", "fixed reward.path={}_pendulum_sac"]
)
def test_rewards_read_raw_observations_where_the_policy_reads_normalised_ones(tmp_path, reward):
    job = f"env.id=Pendulum-v1 reward={reward.format(ROOT / 'tests/samples/v1')} algo.normalize_observations=true"
    with assembled(tmp_path, f"{job} {NEVER_LEARNS}") as algo:
        steps = play(algo, 64)
    for raw in (steps.obs, steps.next_obs):
        np.testing.assert_allclose(np.hypot(raw[:, 0], raw[:, 1]), 1, atol=1e-5)  # a cosine and a sine
    assert not np.allclose(algo.agent.view(steps.obs), steps.obs, atol=0.1)


@pytest.mark.parametrize("reward", ["env reward.normalize=true", "icm", f"preference {FEW_LABELS}"])
def test_scoring_and_replaying_move_no_statistic(tmp_path, reward):
    job = f"env.id=Pendulum-v1 reward={reward} {NEVER_LEARNS} algo.normalize_observations=true total_timesteps=64"
    with assembled(tmp_path, job) as algo:
        steps = play(algo, 64)
        before = deepcopy([algo.feed.reward.state_dict(), algo.agent.view.state_dict()])
        algo.feed.reward.score(steps)
        algo.replay_buffer.sample(16)
        np.testing.assert_equal(
            *map(as_arrays, ([algo.feed.reward.state_dict(), algo.agent.view.state_dict()], before))
        )


def as_arrays(tree):
    if isinstance(tree, dict):
        return {key: as_arrays(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [as_arrays(value) for value in tree]
    return tree.detach().numpy() if isinstance(tree, torch.Tensor) else tree


def test_a_bonus_is_in_the_advantages_of_earlier_steps_and_is_scaled_only_once(tmp_path):
    job = f"env.id=toy_envs:Endless-v0 {SHORT} n_envs=1 reward=rnd algo.gamma=1 algo.gae_lambda=1"
    with assembled(tmp_path, f"{job} algo.normalize_observations=true reward.scale=0.5") as algo:
        bonuses = play(algo, 8).columns[SCORE]
    assert bonuses.min() > 0
    np.testing.assert_allclose(-np.diff(algo.rollout.value_targets), bonuses[:-1], atol=1e-5)


def test_a_tie_aims_at_a_half_and_a_skipped_round_changes_nothing(tmp_path):
    with assembled(tmp_path, f"{CUE} {SHORT} {LABELS} total_timesteps=96") as algo:
        play(algo, 96)
        labelled = TrainingSet(algo.feed.reward.store, algo.feed.reward.model)
        labelled.add({0: Choice.FIRST, 1: Choice.SKIP, 2: Choice.TIE, 3: Choice.SECOND})
        assert labelled.add({4: Choice.SKIP, 5: Choice.SKIP}) is None
    assert labelled.pairs.targets.tolist() == [1, 0.5, 0]


def test_exploration_and_clipping_fall_once_over_all_rounds(tmp_path):
    dqn = f"algo=dqn {SMALL_OFF_POLICY} algo.train_freq=4 algo.exploration_fraction=1 algo.exploration_final_eps=0"
    for algo, read in (
        (dqn, lambda algo: algo.exploration_rate),
        (
            f"{SHORT} algo.clip_range=1 algo.clip_schedule=linear",
            lambda algo: algo.pop_metrics().get("train/clip_range"),
        ),
    ):
        (folder := tmp_path / algo[5:8]).mkdir()
        with assembled(folder, f"{CUE} {algo} n_envs=4 {LABELS} total_timesteps=256") as made:
            seen = []
            made.run(256, lambda made=made, seen=seen, read=read: seen.append(read(made)))
            assert made.feed.reward.version == 3
        assert np.all(np.diff(seen[1:]) < 0) and seen[-1] < 0.3


def test_intervals_are_in_env_steps_whatever_the_number_of_envs(tmp_path):
    every = "eval.every=64 checkpoint.every=96 checkpoint.keep=9 video.every=128 video.n_episodes=1 video.max_steps=1"
    found = []
    for n_envs in (1, 4):
        job = f"{CUE} {SHORT} {LABELS} {every} n_envs={n_envs} algo.n_steps={16 // n_envs} total_timesteps=208"
        folder = train(tmp_path / str(n_envs), job).path
        names = [sorted(path.stem for path in folder.glob(f"{kind}/step_*")) for kind in ("checkpoints", "videos")]
        found.append([list(metrics(folder, "eval/true_return")), metrics(folder, "labels/asked"), *names])
    assert found[0] == found[1]
    assert found[0][0] == [0, 64, 128, 192, 208] and [len(each) for each in found[0][1:]] == [3, 4, 1]


@pytest.mark.parametrize("algo", [SHORT, f"algo=dqn {NEVER_LEARNS} n_envs=2"])
def test_a_skip_and_a_tie_threshold_hold_in_every_round(tmp_path, algo):
    thresholds = "reward.teacher_kwargs={skip_below:2,tie_margin:1} reward.n_queries=60 reward.initial_fraction=0.3"
    with assembled(tmp_path, f"{CUE} {algo} {LABELS} {thresholds} total_timesteps=256") as made:
        play(made, 256)
    queries = stored_queries(tmp_path)
    for query, choice in queries:
        returns = [clip.steps.env_reward.sum() for clip in query[1:]]
        strict = "first" if returns[0] > returns[1] else "second"
        assert choice == ("skip" if max(returns) < 2 else "tie" if np.ptp(returns) <= 1 else strict)
    assert {choice for _, choice in queries} == set(Choice)


def test_the_best_checkpoint_goes_by_the_true_return_and_each_return_has_its_own_name(tmp_path):
    folder = train(tmp_path, f"{CUE} {SHORT} {LABELS} total_timesteps=192 eval.every=32 eval.deterministic=false").path
    result, during = RunFolder(folder).read_result(), metrics(folder, "eval/true_return")
    assert result.best["by"] == "true_return"
    assert result.best["value"] >= max(value for step, value in during.items() if 0 < step < 192)
    assert metrics(folder, "rollout/true_return") != metrics(folder, "rollout/learned_return") != {}


def test_evaluation_plays_each_start_state_once_whatever_the_policy_and_the_number_of_envs(tmp_path):
    lengths, checked = [], resolve(["env.id=toy_envs:Recall-v0", "device=cpu"])
    for seed, n_envs in ((0, 1), (0, 5), (1, 12)):
        checked.config.seed, checked.config.eval.n_envs = seed, n_envs
        with ExitStack() as cleanup, closing(checked.task.make(n_envs)) as envs:
            episodes = evaluate(checked.task, envs, assemble(checked, tmp_path, cleanup).agent, checked.config.eval, 12)
        lengths.append([episode.metrics["episode_length"] for episode in episodes])
    # In this env the start state alone decides the length, so a short episode that was over-counted would show.
    assert lengths[0] == lengths[1] == lengths[2] and len(lengths[0]) == 12 and set(lengths[0]) == {3, 4, 5}


def test_in_evaluation_each_episode_has_its_own_memory_from_start_to_end(tmp_path):
    job = "env.id=toy_envs:Recall-v0 algo=recurrent_ppo algo.lstm_hidden_size=4"
    with assembled(tmp_path, job) as algo:
        envs, actor, act, seeds = algo.recorder.envs, algo.agent, algo.agent.act, np.arange(6)

        def last_memories(seeds):
            found, states = {}, []
            actor.act = lambda *arguments: states.append(act(*arguments)) or states[-1]
            for rows, step in play_episodes(envs, actor, seeds, True, 10):
                found |= dict(zip(seeds[rows], states[-1][1].hidden, strict=True)) if step else {}
            return found

        together, alone = last_memories(seeds), {seed: last_memories(seeds[[seed]])[seed] for seed in seeds}
    torch.testing.assert_close(together, alone)
    assert len({tuple(memory.ravel().tolist()) for memory in alone.values()}) > 2  # by the cue and by the wait


def test_a_resume_keeps_the_best_score(tmp_path):
    job = f"env.id=toy_envs:Cue-v0 {SHORT} total_timesteps=16"
    best = train(tmp_path, job).best
    path = tmp_path / "checkpoints" / "best.safetensors"
    unbeatable = load_tree(path, "checkpoint", FORMAT_VERSION) | {"score": best | {"value": 99.0}}
    save_tree(path, "checkpoint", FORMAT_VERSION, unbeatable)
    assert resume(tmp_path, "total_timesteps=32").best["value"] == 99


def test_a_file_is_replaced_only_by_a_whole_one(tmp_path, monkeypatch):
    def write_half(arrays, path, metadata):
        Path(path).write_bytes(b"half")
        raise KeyboardInterrupt

    save_tree(path := tmp_path / "latest.safetensors", "checkpoint", 1, {"env_steps": 1})
    monkeypatch.setattr("rlfb.data.files.save_file", write_half)
    with pytest.raises(KeyboardInterrupt):
        save_tree(path, "checkpoint", 1, {"env_steps": 2})
    assert load_tree(path, "checkpoint", 1) == {"env_steps": 1}


def test_a_model_labels_and_demonstrations_load_alone_in_a_new_process_without_pickle(tmp_path):
    for name in ("v1_pendulum_sac/reward_model.safetensors", "v1_pendulum_sac/labels.sqlite", "v1_demonstrations.npz"):
        shutil.copy(ROOT / "tests" / "samples" / name, tmp_path)
    script = """if True:
        import sys, rlfb
        from rlfb.data.demonstrations import read_demonstrations
        from rlfb.data.labels import LabelStore
        load = rlfb.load_reward_model
        sys.addaudithook(lambda event, _: event == "pickle.find_class" and sys.exit("it unpickled"))
        model, clip = load("reward_model.safetensors"), LabelStore("labels.sqlite").query(0).first.steps
        shown = read_demonstrations("v1_demonstrations.npz", model.observation_space, model.action_space).at([0, 1])
        print(len(model(clip.obs, clip.action)) == len(clip), len(model(shown.obs, shown.action)))
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["True", "2"], done.stderr


def test_only_queried_clips_are_rendered(tmp_path, monkeypatch):
    def answer_all(self, store, n_queries):
        store.answer([(number, Choice.FIRST) for number in range(n_queries)], "test", simulated=True)

    render = Mock(return_value=np.zeros((256, 256, 3), np.uint8))
    monkeypatch.setattr("toy_envs.Cue.render", render)
    monkeypatch.setattr("rlfb.labelling.human.Human.collect", answer_all)
    monkeypatch.setattr("rlfb.labelling.human.Human.show", lambda *_: None)
    with assembled(
        tmp_path, f"{CUE} {SHORT} {LABELS} reward.teacher=human reward.n_queries=3 total_timesteps=96"
    ) as algo:
        render.reset_mock()  # it has tried whether the env can be shown
        play(algo, 96)
    assert render.call_count == sum(len(clip.steps) + 1 for query, _ in stored_queries(tmp_path) for clip in query[1:])


def test_images_stay_bytes_and_a_clip_owns_its_steps(tmp_path):
    with assembled(tmp_path, f"{CUE} env.kwargs.obs=image {SHORT} {LABELS} total_timesteps=96") as algo:
        steps, reward = play(algo, 96), algo.feed.reward
        clip = Clip.copy_of(algo.feed.history, Span(0, 1, 4, False, False), np.ones(3, np.float32))
        for_model = reward.model.tensors(steps.columns)["obs"]
    assert (
        steps.obs.dtype == clip.arrays["obs"].dtype == stored_queries(tmp_path)[0][0].first.steps.obs.dtype == np.uint8
    )
    assert all(array.base is None or array.base.nbytes == array.nbytes for array in clip.arrays.values())
    assert for_model.dtype == torch.uint8 and np.array_equal(for_model, algo.agent.view(steps.obs))


def test_a_long_run_keeps_a_fixed_number_of_steps(tmp_path):
    with assembled(tmp_path, f"{CUE} {SHORT} {LABELS} reward.window=32 total_timesteps=640") as algo:
        sizes = []

        def measure():
            state = flatten(algo.feed.history.state_dict())
            sizes.append(sum(value.nbytes for value in state.values() if isinstance(value, np.ndarray)))

        algo.run(640, measure)
    assert max(sizes[20:]) <= max(sizes[:20])


def test_a_report_points_out_unequal_label_budgets(tmp_path):
    for name, n_queries in (("A", 4), ("B", 8)):
        train(
            tmp_path / name, f"{CUE} {SHORT} {LABELS} reward.n_queries={n_queries} total_timesteps=32 condition={name}"
        )
    (comparison,) = compare(read_runs([tmp_path])[0], ())
    assert "Unequal budgets of labels: A has 4" in "\n".join(comparison.notes())


@pytest.fixture
def wandb_runs(monkeypatch):
    """Each `wandb.init`'s options, and the mock that it returned."""
    made = []

    def init(**options):
        made.append((options, Mock(id=options["id"], dir=str(options["dir"]))))
        return made[-1][1]

    monkeypatch.setattr("wandb.init", init)
    return made


def test_jobs_in_one_process_each_get_a_folder_and_a_wandb_run_that_is_closed(tmp_path, wandb_runs):
    sweep = f"-m hydra/launcher=basic {QUICK} {SHORT} env.id=toy_envs:Clock-v0 total_timesteps=16 wandb.mode=offline"
    jobs = "env.kwargs.fault=crash,null condition=A,B"
    assert main(["train", *sweep.split(), *jobs.split(), f"hydra.sweep.dir={tmp_path}"]) == 1
    assert [options["group"] for options, _ in wandb_runs] == ["A", "B"] * 2
    assert len({options["id"] for options, _ in wandb_runs}) == len({options["dir"] for options, _ in wandb_runs}) == 4
    assert [run.finish.call_args.kwargs["exit_code"] for _, run in wandb_runs] == [1, 1, 0, 0]


def test_points_that_a_resume_logs_again_reach_wandb_and_stand_once_in_the_folder(tmp_path, wandb_runs):
    job = f"{CUE} {SHORT} log_every=16 wandb.mode=offline"
    train(tmp_path, f"{job} total_timesteps=32")
    older = (latest := tmp_path / "checkpoints" / "latest.safetensors").read_bytes()
    resume(tmp_path, "total_timesteps=64")
    latest.write_bytes(older)
    resume(tmp_path, "total_timesteps=80")
    (first, _), _, (last, run) = wandb_runs
    assert first["id"] == last["id"]
    # W&B drops a point whose own step is behind, so ours must be a value in the row.
    run.define_metric.assert_called_with("*", step_metric="env_steps")
    assert not any("step" in call.kwargs for call in run.log.call_args_list)
    assert {call.args[0]["env_steps"] for call in run.log.call_args_list} >= {48, 64, 80}
    steps = [line.partition(",")[0] for line in (tmp_path / "metrics.csv").read_text().splitlines()[1:]]
    assert steps == ["0", "16", "32", "48", "64", "80"]


def test_without_wandb_a_run_finishes_and_is_reported(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert train(tmp_path, f"{CUE} {SHORT} total_timesteps=16 wandb.mode=offline").status == "completed"
    (comparison,) = compare(read_runs([tmp_path])[0], ())
    assert [len(group.runs) for group in comparison.groups] == [1]


def test_nothing_pins_the_core_libraries_below_their_current_releases():
    wanted = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    limits = {requirement.name: {limit.operator for limit in requirement.specifier} for requirement in wanted}
    assert limits["stable-baselines3"] == limits["gymnasium"] == limits["optuna"] == {">="}
    assert not limits.keys() & {"imitation", "hydra-optuna-sweeper", "minerl", "gym"}


@pytest.mark.parametrize(
    ("package", "overrides"),
    [
        ("ale_py", "env=atari env.id=ALE/Pong-v5"),
        ("dm_control", "env=dmc env.id=walker-walk"),
        ("vizdoom", "env=doom_mywayhome"),
        ("mujoco", "env=ant"),
        ("imitation.rewards.reward_nets", f"{CUE} {LABELS} reward.net=imitation_basic"),
    ],
)
def test_a_missing_package_fails_its_own_feature_with_the_command_that_installs_it(
    tmp_path, monkeypatch, package, overrides
):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(rlfb.RlfbError, match="pip install"), assembled(tmp_path, overrides):
        pass
