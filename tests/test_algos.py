import copy
from copy import deepcopy

import gymnasium
import numpy as np
import pytest
import stable_baselines3
import torch
import toy_envs
from helpers import FEW_LABELS, SMALL_OFF_POLICY, assembled, metrics, same_weights, train, weights
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rlfb
from rlfb.algos.ppo_loss import advantages
from rlfb.policies.actor import build_actor, restore_actor
from rlfb.policies.distributions import Categoricals, Gaussian
from rlfb.policies.optimizer import FlatAdam
from rlfb.policies.view import View

SMALL = {"ppo": "algo.n_steps=16 algo.n_epochs=1 algo.net_arch=[8]"} | dict.fromkeys(
    ("sac", "td3", "dqn"), SMALL_OFF_POLICY
)
ON_EVERY_OBSERVATION = [(obs, "discrete", "ppo") for obs in toy_envs.OBSERVATIONS if obs != "text"]
ON_EVERY_ACTION = [("box", action, "ppo") for action in ("box", "multi_discrete", "multi_binary", "dict")]
OFF_POLICY = [(obs, "box", "sac") for obs in ("discrete", "image", "dict")] + [("stack", "dict", "td3")]
OFF_POLICY += [(obs, "discrete", "dqn") for obs in ("multi_discrete", "small_image", "nested")]


@pytest.mark.parametrize(("obs", "action", "algo"), ON_EVERY_OBSERVATION + ON_EVERY_ACTION + OFF_POLICY)
def test_every_kind_of_space_trains_under_a_learned_reward(tmp_path, obs, action, algo):
    env = f"env.id=toy_envs:Spaces-v0 env.kwargs={{obs:{obs},action:{action}}} algo.normalize_observations=true"
    train(tmp_path, f"{env} algo={algo} {SMALL[algo]} reward=preference {FEW_LABELS} n_envs=2 total_timesteps=64")
    assert not same_weights(weights(tmp_path), weights(tmp_path, "initial"))
    policy = rlfb.load_policy(tmp_path)
    observation = policy.observation_space.sample()
    chosen, _ = policy.predict(observation)
    assert policy.action_space.contains(chosen)
    assert np.isfinite(rlfb.load_reward_model(tmp_path)(observation, chosen))


@pytest.mark.parametrize("algo", ["ppo", "sac", "td3", "dqn"])
def test_each_algorithm_learns_the_envs_reward_and_exports_to_stock_sb3(tmp_path, algo):
    options = (
        "algo.n_steps=32"
        if algo == "ppo"
        else "algo.net_arch=[32] algo.learning_starts=100 algo.train_freq=1 algo.gradient_steps=2"
    )
    # A TD3 actor that moves before its critic knows anything can stick at one bound.
    noise = "algo.action_noise=1 algo.policy_delay=8 algo.learning_rate=5e-3" if algo == "td3" else ""
    continuous = algo in ("sac", "td3")
    env = f"env.id=toy_envs:Cue-v0 env.kwargs.continuous={continuous} algo.normalize_observations=true"
    assert (
        train(tmp_path, f"{env} algo={algo} {options} {noise} algo.gamma=0 total_timesteps=1500").final["true_return"]
        == 10
    )

    stock = getattr(stable_baselines3, algo.upper()).load(tmp_path / "policy.zip")
    normalizer = VecNormalize.load(
        tmp_path / "vecnormalize.pkl", DummyVecEnv([lambda: toy_envs.Cue(continuous=continuous)])
    )
    obs = np.float32([[-1], [0.1], [1]])
    expected = rlfb.load_policy(tmp_path).predict(obs)[0]
    np.testing.assert_allclose(stock.predict(normalizer.normalize_obs(obs), deterministic=True)[0], expected, atol=1e-5)


@given(st.integers(0, 100), st.floats(0, 1), st.floats(0, 1))
def test_advantages_equal_sb3s(seed, gamma, gae_lambda):
    rng = np.random.default_rng(seed)
    rewards, values, done = rng.normal(size=(6, 2)), rng.normal(size=(7, 2)), rng.random((6, 2)) < 0.3
    space = gymnasium.spaces.Discrete(2)
    buffer = RolloutBuffer(6, space, space, "cpu", gae_lambda, gamma, n_envs=2)
    buffer.rewards[:], buffer.values[:], buffer.episode_starts[1:] = rewards, values[:-1], done[:-1]
    buffer.compute_returns_and_advantage(torch.tensor(values[-1]), done[-1])
    ours = advantages(rewards, values[:-1], values[1:] * ~done, done, gamma, gae_lambda)
    np.testing.assert_allclose(ours, buffer.advantages, atol=1e-5)


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
def test_a_ppo_update_equals_stock_sb3s(tmp_path, env):
    settings = {"n_steps": 64, "batch_size": 64, "n_epochs": 5, "ent_coef": 0.01, "learning_rate": 0.01}
    overrides = " ".join(f"algo.{key}={value}" for key, value in settings.items())
    with assembled(tmp_path, f"env.id={env} algo=ppo n_envs=1 algo.lr_schedule=constant {overrides}") as algo:
        start = copy.deepcopy(algo.agent.network.state_dict())
        algo.run(64, lambda: None)
    stock = stable_baselines3.PPO("MlpPolicy", gymnasium.make(env), device="cpu", **settings)
    stock.policy.load_state_dict(start)
    buffer = stock.rollout_buffer
    for name, column in zip(
        ("observations", "actions", "log_probs", "advantages", "returns"), algo.rollout, strict=True
    ):
        getattr(buffer, name)[:] = column.reshape(getattr(buffer, name).shape)
    buffer.full = True
    stock.set_logger(Logger(None, []))
    stock.train()
    assert not same_weights(start, stock.policy.state_dict())
    torch.testing.assert_close(algo.agent.network.state_dict(), stock.policy.state_dict(), atol=2e-4, rtol=0)


@pytest.mark.parametrize(("end", "bootstraps"), [(None, True), (5, False)])
def test_only_a_time_limit_bootstraps_even_if_a_termination_falls_on_it(tmp_path, end, bootstraps):
    clock = f"env.id=toy_envs:Clock-v0 env.kwargs.end={end or 'null'} n_envs=1"
    with assembled(tmp_path, f"{clock} algo=ppo algo.n_steps=7 algo.gamma=0.5") as algo:
        with torch.no_grad():
            last_value = algo.agent(torch.tensor([[5.0]]))[1].item()
        algo.run(7, lambda: None)
    assert abs(last_value) > 0.01
    assert algo.rollout.value_targets[4].item() == pytest.approx(1 + 0.5 * last_value * bootstraps, abs=1e-5)

    with assembled(tmp_path, f"{clock} algo=dqn algo.n_steps=1") as algo:
        algo.run(12, lambda: None)
        sample = algo.replay_buffer.sample(200)
    assert torch.equal(sample.next_observations, sample.observations + 1)
    assert torch.equal(sample.dones, (sample.next_observations == 5).float() * (not bootstraps))


@pytest.mark.parametrize(
    "env", ["Pendulum-v1", "CartPole-v1", "toy_envs:Spaces-v0 env.kwargs={obs:discrete,action:multi_discrete}"]
)
def test_tracing_changes_no_number(tmp_path, monkeypatch, env):
    for calls in (1, 10**9):
        monkeypatch.setattr("rlfb.policies.tracing.CALLS_BEFORE_RECORDING", calls)
        train(
            tmp_path / str(calls),
            f"env.id={env} algo=ppo algo.n_steps=20 algo.batch_size=64 algo.ent_coef=0.1 total_timesteps=640",
        )
    assert same_weights(weights(tmp_path / "1"), weights(tmp_path / str(10**9)))
    assert metrics(tmp_path / "1", "train/entropy") == metrics(tmp_path / str(10**9), "train/entropy")


def test_flat_adam_equals_torchs_adamw():
    ours, theirs = (torch.nn.Parameter(torch.arange(6.0).view(2, 3)) for _ in range(2))
    flat, stock = FlatAdam([ours], weight_decay=0.1), torch.optim.AdamW([theirs], 0.05, weight_decay=0.1)
    for _ in range(5):
        flat.step(ours.sin().sum(), 0.05)
        stock.zero_grad()
        theirs.sin().sum().backward()
        stock.step()
    torch.testing.assert_close(ours, theirs)


def test_normalised_values_keep_their_units_where_returns_are_large(tmp_path):
    overrides = (
        "env.id=toy_envs:Cue-v0 env.kwargs.reward_scale=1000 algo.gamma=0 algo.n_steps=32 algo.normalize_value=true"
    )
    train(tmp_path, f"{overrides} algo.learning_rate=0.01 total_timesteps=2560")
    actor = rlfb.load_policy(tmp_path).actor
    assert actor.value_as_return(actor(torch.tensor([[1.0]]))[1]).item() == pytest.approx(1000, rel=0.1)


def test_multi_step_targets_stop_at_an_episodes_end(tmp_path):
    with assembled(tmp_path, "env.id=toy_envs:Clock-v0 n_envs=1 algo=dqn algo.n_steps=3 algo.gamma=0.5") as algo:
        algo.run(10, lambda: None)
        sample = algo.replay_buffer.sample(200)
    found = torch.cat([sample.observations, sample.next_observations, sample.rewards, sample.discounts], 1).unique(
        dim=0
    )
    assert found.tolist() == [
        [0, 3, 1.75, 1 / 8],
        [1, 4, 1.75, 1 / 8],
        [2, 5, 1.75, 1 / 8],
        [3, 5, 1.5, 1 / 4],
        [4, 5, 1, 1 / 2],
    ]


def test_schedules_run_once_over_all_rounds(tmp_path):
    train(
        tmp_path,
        f"env.id=CartPole-v1 reward=preference {FEW_LABELS} algo.n_steps=8 total_timesteps=640",
    )
    rates = metrics(tmp_path, "train/learning_rate")
    assert len(rates) > 5
    assert list(rates.values()) == pytest.approx([0.001 * (1 - (step - 64) / 640) for step in rates])


def test_distributions_equal_torchs():
    torch.manual_seed(0)
    p, q = (torch.randn(4, 5).log_softmax(-1) for _ in range(2))
    cases = [
        (Categoricals([p]), Categoricals([q]), *(torch.distributions.Categorical(logits=x) for x in (p, q))),
        (
            Gaussian(p, q[0]),
            Gaussian(q, p[0]),
            *(
                torch.distributions.Independent(torch.distributions.Normal(a, b[0].exp()), 1)
                for a, b in ((p, q), (q, p))
            ),
        ),
    ]
    for ours, other, reference, other_reference in cases:
        actions = ours.sample()
        torch.testing.assert_close(ours.log_prob(actions), reference.log_prob(actions.squeeze(1)))
        torch.testing.assert_close(ours.entropy(), reference.entropy())
        torch.testing.assert_close(ours.kl(other), torch.distributions.kl_divergence(reference, other_reference))
    draws = Categoricals([torch.tensor([0.0, 0.2, 0.0, 0.8]).log().expand(10000, 4)]).sample()
    assert draws.ravel().bincount().tolist() == pytest.approx([0, 2000, 0, 8000], rel=0.06)


@pytest.mark.parametrize("env", ["env.kwargs.continuous=true", "env.kwargs.obs=dict"])
def test_cloning_copies_another_runs_policy_good_or_bad(tmp_path, env):
    for name, scale, expected in (("good", 1, 10), ("bad", -1, 0)):
        cue = f"env.id=toy_envs:Cue-v0 {env} algo.n_steps=32"
        train(
            tmp_path / name,
            f"{cue} algo=ppo algo.gamma=0 algo.learning_rate=3e-3 total_timesteps=2000 env.kwargs.reward_scale={scale}",
        )
        clone = train(
            tmp_path / f"{name}_clone", f"{cue} algo=bc algo.demonstrator={tmp_path / name} total_timesteps=512"
        )
        assert clone.final["true_return"] == expected
    with pytest.raises(rlfb.RlfbError, match=r"was trained on .* but this env has"):
        train(tmp_path / "other", f"env.id=CartPole-v1 algo=bc algo.demonstrator={tmp_path / 'good'}")
    assert not (tmp_path / "other").exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("algo", ["ppo", "sac", "td3", "dqn"])
def test_a_cuda_run_resumes_and_loads_on_the_cpu(tmp_path, algo):
    env = f"env.id=toy_envs:Spaces-v0 env.kwargs={{obs:dict,action:{'box' if algo in ('sac', 'td3') else 'discrete'}}}"
    train(
        tmp_path,
        f"{env} algo={algo} {SMALL[algo]} reward=preference {FEW_LABELS} reward.query=disagreement"
        " total_timesteps=256 device=cuda",
    )
    for steps, device in ((384, "cuda"), (512, "cpu"), (640, "cuda")):
        assert rlfb.train([f"resume={tmp_path}", f"total_timesteps={steps}", f"device={device}"]).env_steps == steps
    assert rlfb.load_policy(tmp_path).actor.device.type == "cpu"


@pytest.mark.parametrize(
    ("name", "env"), [("td3", "env.id=Pendulum-v1"), ("td3", "env=navigation"), ("dqn", "env.id=CartPole-v1")]
)
def test_td3_and_dqn_updates_equal_stock_sb3s_traced_or_not(tmp_path, monkeypatch, name, env):
    monkeypatch.setattr("rlfb.policies.tracing.CALLS_BEFORE_RECORDING", 2)
    settings = f"algo={name} algo.net_arch=[16] algo.learning_starts=999 algo.lr_schedule=constant algo.n_steps=3"
    with assembled(tmp_path, f"{env} {settings} n_envs=4 total_timesteps=400") as algo:
        algo.run(400, lambda: None)
        start, batch = deepcopy(algo.policy.state_dict()), algo.replay_buffer.sample(32)
        monkeypatch.setattr(algo.replay_buffer, "sample", lambda *_, **__: batch)
        outcomes = []
        for update in (type(algo).update, getattr(stable_baselines3, name.upper()).train):
            algo.policy.load_state_dict(start)
            algo._n_updates = 0
            for seed in range(10):
                torch.manual_seed(seed)
                update(algo, 1, 32)
            outcomes.append(deepcopy(algo.policy.state_dict()))
    assert not any(torch.equal(start[key], outcomes[0][key]) for key in start if "q_net_target" not in key)
    torch.testing.assert_close(*outcomes, atol=1e-5, rtol=0)


def test_whole_number_actions_are_rounded_except_for_a_policy_that_learned_otherwise():
    view = View(gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Box(-3, 3, (2,), int), normalize=False)
    snapshot = build_actor({"name": "td3", "net_arch": [4], "activation": "relu"}, view).snapshot()
    chosen = np.float32([[2.9, -0.6]])
    assert restore_actor(snapshot).view.to_env(chosen).tolist() == [[3, -1]]
    del snapshot["rounds_actions"]
    assert restore_actor(restore_actor(snapshot).snapshot()).view.to_env(chosen).tolist() == [[2, 0]]
