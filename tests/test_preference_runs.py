from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import FEW_LABELS, SMALL_OFF_POLICY, assembled, metrics, same_weights, train, weights

import rlfb
from rlfb.data.labels import LabelStore

PLUGIN = f"plugins=[{Path(__file__).with_name('toy_plugin.py')}]"
LABELS = "reward=preference reward.n_queries=150 reward.n_rounds=3 reward.fragment_length=3 reward.epochs=20"
CUE = f"env.id=toy_envs:Cue-v0 {LABELS} eval.n_episodes=20"
ON_POLICY = "algo=ppo algo.n_steps=32 algo.n_epochs=4 algo.learning_rate=3e-3 algo.gamma=0 total_timesteps=3000"
OFF_POLICY = "algo.net_arch=[32] algo.learning_starts=100 algo.batch_size=64 algo.gamma=0 total_timesteps=1600"


@pytest.mark.parametrize(
    "overrides",
    [
        ON_POLICY,
        f"{ON_POLICY} env.kwargs.obs=image",
        f"{ON_POLICY} env.kwargs.obs=dict reward.query=disagreement reward.teacher=noisy reward.teacher_kwargs.beta=3",
        f"algo=dqn {OFF_POLICY} algo.train_freq=1 reward.fragmenter=episode_end",
        f"algo=sac {OFF_POLICY} env.kwargs.continuous=true",
    ],
)
def test_the_agent_learns_from_labels(tmp_path, overrides):
    assert train(tmp_path, f"{CUE} {overrides}").final["true_return"] == 10
    assert list(metrics(tmp_path, "reward/heldout_accuracy").values())[-1] > 0.8
    assert max(metrics(tmp_path, "reward/true_correlation").values()) > 0.8


def test_shuffled_labels_teach_nothing(tmp_path):
    accuracies = []
    for seed in range(4):
        train(tmp_path / str(seed), f"{CUE} {ON_POLICY} reward.teacher=shuffled seed={seed}")
        accuracies += metrics(tmp_path / str(seed), "reward/heldout_accuracy").values()
    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.12)


def test_a_constant_reward_is_learned_from_clips_that_end_early(tmp_path, capsys):
    train(tmp_path, "env.id=CartPole-v1 reward=preference reward.n_queries=100 reward.n_rounds=2 total_timesteps=4000")
    rng = np.random.default_rng(0)
    rewards = rlfb.load_reward_model(tmp_path)(rng.normal(0, 0.05, (100, 4)), rng.integers(2, size=100))
    assert rewards.min() > 0.5
    assert "env.fixed_horizon=true" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [(f"algo=dqn {SMALL_OFF_POLICY} algo.train_freq=7 n_envs=3", 201), ("algo=ppo algo.n_steps=30 n_envs=3", 270)],
)
def test_budgets_are_kept(tmp_path, overrides, steps):
    result = train(
        tmp_path,
        f"env.id=CartPole-v1 reward=preference {FEW_LABELS} reward.n_queries=17 total_timesteps=200 {overrides}",
    )
    assert (result.env_steps, result.labels["asked"], result.labels["answered"]) == (steps, 17, 17)


@pytest.mark.parametrize("env", ["Pendulum-v1", "toy_envs:Spaces-v0 env.kwargs.obs=dict"])
def test_replayed_steps_carry_the_current_models_reward_after_the_buffer_wraps(tmp_path, env):
    overrides = f"env.id={env} algo=sac reward=preference {FEW_LABELS} {SMALL_OFF_POLICY} n_envs=3 total_timesteps=300"
    with assembled(tmp_path, f"{overrides} algo.buffer_size=60 reward.window=30 reward.last_round_at=0.95") as algo:
        algo.run(300, lambda: None)
        assert algo.feed.reward.version == 3 and algo.feed.history.start > 0
        sample, view = algo.replay_buffer.sample(200), algo.agent.view
    obs = sample.observations
    if isinstance(obs, dict):
        obs = {**obs, "camera": obs["camera"].permute(0, 2, 3, 1)}
    actions = view.to_env(algo.policy.unscale_action(sample.actions.numpy()))
    assert sample.actions.abs().max() <= 1 < np.abs(actions).max()
    np.testing.assert_allclose(sample.rewards.ravel(), rlfb.load_reward_model(tmp_path)(obs, actions), atol=1e-4)


def test_scoring_moves_nothing(tmp_path):
    with assembled(tmp_path, f"{CUE} {ON_POLICY} total_timesteps=256") as algo:
        algo.run(256, lambda: None)
        reward, history = algo.feed.reward, algo.feed.history
        before = {name: tensor.clone() for name, tensor in reward.model.state_dict().items()}
        everything = reward.score(history.at(*history.index(0)))
        np.testing.assert_allclose(
            reward.score(history.at(*history.index(history.stop - 1))), everything[-8:], atol=1e-6
        )
        assert all(torch.equal(before[name], tensor) for name, tensor in reward.model.state_dict().items())


def test_with_a_real_teacher_the_envs_reward_has_no_say(tmp_path):
    for name, scale in (("a", 1), ("b", -50)):
        train(tmp_path / name, f"{CUE} {ON_POLICY} {PLUGIN} reward.teacher=likes_ones env.kwargs.reward_scale={scale}")
    assert same_weights(weights(tmp_path / "a"), weights(tmp_path / "b"))
    assert rlfb.load_policy(tmp_path / "a").predict(np.float32([[-1], [1]]))[0].tolist() == [1, 1]


def test_late_answers_join_their_own_pairs(tmp_path):
    result = train(
        tmp_path,
        f"{CUE} {ON_POLICY} {PLUGIN} reward.teacher=likes_ones reward.teacher_kwargs.away_for=25 env.true_reward=false",
    )
    assert result.labels["answered"] == 150 and result.final["true_return"] is None
    store = LabelStore(tmp_path / "labels.sqlite")
    for number, choice in store.choices().items():
        first, second = (clip.steps.action.sum() for clip in store.query(number)[1:])
        assert choice == {1: "first", 0: "tie", -1: "second"}[np.sign(first - second)]


def test_skips_never_train_and_a_run_without_a_usable_label_fails(tmp_path):
    with pytest.raises(rlfb.RlfbError, match=r"no usable label.*150 skipped"):
        train(tmp_path, f"{CUE} {ON_POLICY} reward.teacher_kwargs.skip_below=100")
    assert '"failed"' in (tmp_path / "result.json").read_text()
    assert same_weights(weights(tmp_path), weights(tmp_path, "initial"))


def test_mostly_tied_rounds_warn(tmp_path, capsys):
    result = train(tmp_path, f"env.id=toy_envs:Clock-v0 reward=preference {FEW_LABELS} total_timesteps=500")
    assert result.labels["tied"] == 12
    assert "labels are ties" in capsys.readouterr().out


def test_the_stored_model_checks_what_it_is_given(tmp_path):
    train(tmp_path, f"{CUE} {ON_POLICY} total_timesteps=256 reward.inputs=[obs,action,next_obs]")
    model, obs = rlfb.load_reward_model(tmp_path / "reward_model.safetensors"), np.ones((2, 1))
    assert model(obs, [0, 1], obs).shape == (2,)
    assert model(obs[0], 1, obs[0]) == pytest.approx(model(obs, [0, 1], obs)[1], abs=1e-6)
    for arguments, message in [
        ((obs, [0, 1]), "next_obs"),
        ((np.ones((2, 5)), [0, 1], obs), r"shape \(2, 5\)"),
        ((obs, [0, 1, 1], obs), "batch sizes"),
        ((obs, [0, -1], obs), "outside"),
    ]:
        with pytest.raises(rlfb.RlfbError, match=message):
            model(*arguments)
