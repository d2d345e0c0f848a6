from copy import deepcopy

import bare
import numpy as np
import pytest
import torch
from helpers import FEW_LABELS, SMALL_OFF_POLICY, history_of, metrics, resume, same_weights, train, weights
from test_runs import crash_at

import rlfb
from rlfb.data.history import LOST, SCORE
from rlfb.data.transitions import Transitions

CORRIDOR = "env.id=toy_corridor:Corridor-v0"
PPO = "algo=ppo algo.n_steps=8 algo.n_epochs=1 n_envs=3"
JOINT = "reward=icm reward.curiosity_loss_strength=10"
# Resumes exactly, since the env's state is stored.
TILES = "env=tiles env.max_episode_steps=7 env.max_test_steps=9 n_envs=3 total_timesteps=120"


def spaces(obs, action="discrete"):
    return f"env.id=toy_envs:Spaces-v0 env.kwargs={{obs:{obs},action:{action}}}"


def newest(algo):
    return algo.feed.history.at(*algo.feed.history.index(0))


def test_a_bonus_finds_the_end_of_a_corridor_that_plain_ppo_never_reaches(tmp_path):
    shared = f"{CORRIDOR} seed=2 total_timesteps=8000 eval.deterministic=false algo.n_steps=40"
    shared += " algo.n_epochs=4 algo.ent_coef=0.01 algo.lr_schedule=constant algo.normalize_value=true reward=mix"
    for bonus, found in [("icm:0", 0), ("icm:1", 1), ("rnd:1", 1)]:
        assert train(tmp_path / bonus[::2], f"{shared} reward.weights={{env:1,{bonus}}}").final["success_rate"] == found


@pytest.mark.parametrize("reward", ["icm", "rnd"])
def test_a_picture_that_was_never_seen_pays_more_than_the_usual_ones(tmp_path, reward):
    env = f"{CORRIDOR} env.kwargs.shape=[9,7,3] algo.learning_rate=1e-9"
    with bare.assembled(tmp_path, f"{env} {PPO} algo.n_steps=40 reward={reward} reward.update_proportion=8") as algo:
        algo.run(480, lambda: None)
        usual, far_end = newest(algo), algo.recorder.envs.envs[0].unwrapped.sights[-1]
    columns = {name: usual.columns[name] for name in ("obs", "action", "terminated", "truncated")}
    novel = Transitions(columns | {"next_obs": np.stack([far_end] * len(usual))})
    assert algo.feed.reward.score(novel).mean() > 3 * usual.columns[SCORE].mean()


@pytest.mark.parametrize("reward", ["icm", "rnd"])
def test_a_rollout_is_scored_before_it_is_learned_from_and_pays_the_set_mean(tmp_path, reward):
    with bare.assembled(tmp_path, f"{spaces('dict')} {PPO} algo.n_steps=50 reward={reward}") as algo:
        untrained = deepcopy(algo.feed.reward.net)
        algo.run(150, lambda: None)
    untrained._inputs, batch = algo.feed.reward.inputs, newest(algo)
    errors = untrained.errors(batch).detach().numpy()  # one step at a time, with its true next_obs
    assert batch.done.any() and not same_weights(untrained.state_dict(), algo.feed.reward.net.state_dict())
    np.testing.assert_allclose(batch.columns[SCORE], 0.01 * errors / errors.mean(), rtol=1e-3)


def test_the_published_reward_and_loss(tmp_path):
    flags = "reward.normalize=false reward.normalize_observations=false reward.curiosity_strength=0.3"
    env = f"{CORRIDOR} env.kwargs.shape=[84,84,3]"
    with bare.assembled(tmp_path, f"{env} {PPO} {JOINT} {flags} reward.forward_inverse_ratio=0.3") as algo:
        net = deepcopy(algo.feed.reward.net)
        algo.run(24, lambda: None)
    batch = newest(algo)
    shrunk = (torch.tensor(x).permute(0, 3, 1, 2).float() for x in (batch.obs, batch.next_obs))
    before, after = (net.encoder([torch.nn.functional.avg_pool2d(x, 2) / 255]) for x in shrunk)
    actions = torch.tensor(batch.action)
    forward = 0.5 * (net.forward_model(torch.cat([before, torch.eye(4)[actions]], 1)) - after).square().sum(1)
    inverse = torch.nn.functional.cross_entropy(net.inverse_model(torch.cat([before, after], 1)), actions)
    assert before.shape == (24, 288)
    np.testing.assert_allclose(batch.columns[SCORE], (0.3 * forward).clamp(max=1).detach(), rtol=1e-4)
    assert algo.pop_metrics()["train/icm_loss"] == pytest.approx((0.3 * forward.mean() + 0.7 * inverse).item(), 1e-4)


@pytest.mark.parametrize(("way", "is_random"), [("reward=icm", True), (JOINT, True), (JOINT, False)])
def test_a_random_state_predictor_trains_only_the_heads(tmp_path, way, is_random):
    with bare.assembled(tmp_path, f"{CORRIDOR} {PPO} {way} reward.random_state_predictor={is_random}") as algo:
        before = deepcopy(algo.feed.reward.net.state_dict())
        algo.run(48, lambda: None)
    moved = {k.split(".")[0] for k, v in algo.feed.reward.net.state_dict().items() if not torch.equal(v, before[k])}
    assert moved == {"forward_model", "inverse_model", *["encoder"] * (not is_random)}


def test_a_step_in_which_the_env_failed_earns_and_teaches_nothing(tmp_path):
    with bare.assembled(tmp_path, f"{CORRIDOR} env.kwargs.shape=[2] {PPO} reward=icm") as algo:
        reward = algo.feed.reward
    history = history_of(*np.zeros((2, 1, 3), bool))
    batch = Transitions({**history.at(*history.index(0)).columns, LOST: np.array([False, False, True])})
    assert (reward.score(batch) > 0).tolist() == [True, True, False]
    torch.testing.assert_close(reward.net.loss(batch), reward.net.loss(next(batch.split(2))))


def test_replayed_steps_lose_their_novelty(tmp_path):
    bonus = "reward=rnd reward.normalize=false reward.scale=0.1 reward.update_proportion=16"
    with bare.assembled(
        tmp_path, f"{CORRIDOR} algo=dqn algo.n_steps=1 algo.learning_starts=999 n_envs=2 {bonus}"
    ) as algo:
        algo.run(240, lambda: None)
        assert algo.replay_buffer.sample(200).rewards.mean() < newest(algo).columns[SCORE].mean() / 3


@pytest.mark.parametrize(
    "overrides",
    [
        f"{spaces('dict', 'box')} algo=sac {SMALL_OFF_POLICY}",
        f"{spaces('stack', 'multi_discrete')} {PPO}",
        f"{spaces('discrete')} {PPO} algo=recurrent_ppo algo.lstm_hidden_size=8",
    ],
)
def test_any_space_and_algorithm_and_each_part_is_logged(tmp_path, overrides):
    mix = "reward=mix reward.weights={env:1,icm:0.1,rnd:0.1} reward.icm.forward_inverse_ratio=0.3"
    bare.train(tmp_path, f"{overrides} {mix} total_timesteps=96")
    for name in ("rollout/return_of_icm", "rollout/return_of_rnd", "icm/inverse_loss", "rnd/error"):
        assert min(metrics(tmp_path, name).values()) > 0


def test_a_bonus_mixes_with_preferences(tmp_path):
    mix = "reward=mix reward.weights={preference:1,icm:0.1} " + FEW_LABELS.replace("reward.", "reward.preference.")
    early = "reward.preference={first_round_step:1,min_updates:0}"
    result = train(tmp_path, f"{CORRIDOR} {PPO} {mix} {early} total_timesteps=144")
    assert result.labels["asked"] == 12


def test_bonuses_that_pay_nothing_leave_the_run_as_it_was(tmp_path):
    shared = f"{spaces('box')} {PPO} total_timesteps=72"
    mix = "reward=mix reward.weights={env:1,icm:1,rnd:1} reward.icm.curiosity_strength=0 reward.rnd.scale=0"
    runs = bare.train(tmp_path / "plain", shared), bare.train(tmp_path / "mix", f"{shared} {mix}")
    assert same_weights(*(weights(run.path) for run in runs))


@pytest.mark.parametrize(
    "overrides",
    [
        f"{PPO} algo=recurrent_ppo algo.lstm_hidden_size=8 {JOINT}",
        f"algo=dqn {SMALL_OFF_POLICY} reward=mix reward.weights={{icm:1,rnd:1}} reward.rnd.batch_size=5",
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, overrides):
    overrides = f"{TILES} {overrides} checkpoint.every=48"
    whole = bare.train(tmp_path / "whole", overrides)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        crash_at(patch, 90)
        bare.train(tmp_path / "broken", overrides)
    assert same_weights(weights(whole.path), weights(resume(tmp_path / "broken").path))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("reward", ["reward=icm", "reward=rnd", JOINT])
def test_a_cuda_run_resumes(tmp_path, reward):
    bare.train(tmp_path, f"{spaces('dict', 'box')} {PPO} {reward} device=cuda total_timesteps=48")
    assert resume(tmp_path, "total_timesteps=96").env_steps == 96


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"algo=dqn {JOINT}", "curiosity_loss_strength=10.0 needs an algorithm that takes auxiliary losses"),
        ("algo=bc reward=rnd", "reward=rnd needs an algorithm that learns from rewards"),
        ("reward=icm reward.forward_inverse_ratio=1.5", "forward_inverse_ratio"),
    ],
)
def test_what_cannot_work_is_refused(overrides, message):
    with pytest.raises(rlfb.ConfigError, match=message):
        bare.checked(f"{CORRIDOR} {overrides}")
