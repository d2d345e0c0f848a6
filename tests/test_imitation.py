"""GAIL, AIRL, recording and algo.init."""

import math
import shlex

import demonstration_files as files
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import (
    FEW_LABELS,
    FINDCAVE,
    QUICK,
    SMALL_OFF_POLICY,
    assembled,
    metrics,
    resume,
    same_weights,
    train,
    weights,
)
from hypothesis import given
from hypothesis import strategies as st

import rlfb
from rlfb.cli import main
from rlfb.data.demonstrations import Recorded, read_demonstrations, write_demonstrations
from rlfb.data.transitions import Transitions, obs_columns
from rlfb.registry import Component
from rlfb.rewards.adversarial import formulas
from rlfb.rewards.adversarial.nets import DIEngineNet
from rlfb.rewards.preference.nets import NetContext
from rlfb.training.launch import resolve

CUE = "env.id=toy_envs:Cue-v0"
QUICK_ROUNDS = "reward.first_round_step=40 reward.batch_size=32 reward.hidden_sizes=[16] reward.learning_rate=0.01"
OFF_POLICY = f"{SMALL_OFF_POLICY} algo.learning_rate=0.01 algo.gamma=0.5 algo.n_steps=1 algo.train_freq=1"


def demonstrations(path, env_id, choose, n_episodes=10, **kwargs):
    env, made = gymnasium.make(env_id, **kwargs), []
    for seed in range(n_episodes):
        seen, actions, terminated, truncated = [obs_columns("obs", env.reset(seed=seed)[0])], [], False, False
        while not (terminated or truncated):
            actions.append(choose(env.unwrapped))
            obs, _, terminated, truncated, _ = env.step(actions[-1])
            seen.append(obs_columns("obs", obs))
        columns = {name: np.array([obs[name] for obs in seen]) for name in seen[0]}
        made.append(Recorded(columns, np.array(actions), terminated, np.zeros(len(actions))))
    write_demonstrations(path, made, env.observation_space, env.action_space)
    return path


def cue_expert(folder, is_right=True, **kwargs):
    def choose(env):
        side = env.side if is_right else 1 - env.side
        return np.float32([3 * side - 1.5]) if kwargs.get("continuous") else side

    path = demonstrations(folder / "demos.npz", "toy_envs:Cue-v0", choose, **kwargs)
    return f"{CUE} " + " ".join(f"env.kwargs.{k}={v}" for k, v in kwargs.items()) + f" reward.demonstrations={path}"


def test_the_formulas_on_numbers_known_by_hand():
    zero, sure = torch.zeros(3), torch.tensor([100.0], requires_grad=True)
    assert formulas.discriminator_loss(zero, zero, 0).item() == pytest.approx(2 * math.log(2))
    assert formulas.reward_of(sure, "softplus", 1e-8).item() == pytest.approx(18.42, abs=0.01)
    formulas.discriminator_loss(zero, sure, 0).backward()
    assert sure.grad.item() == 1  # a confident mistake still teaches
    slopes = torch.tensor([3.0, 4.0])
    penalty = formulas.gradient_penalty(lambda x: x @ slopes, [torch.randn(5, 2)], [torch.tensor([1.0, 2.0])])
    assert penalty.item() == 9 + 64
    assert [formulas.absorbing_logit(*rates, -2, 1) for rates in ((0, 0), (0, 0.1), (0.1, 0))] == [0, -2, 1]


@given(st.floats(-30, 30), st.floats(0.01, 5))
def test_every_reward_rises_with_the_likeness_to_the_expert(logit, more):
    logits = torch.tensor([logit, logit + more], dtype=torch.float64)
    softplus, log_d, both = (formulas.reward_of(logits, output, 0) for output in ("softplus", "log_d", "logit"))
    assert softplus[0] < softplus[1] and log_d[0] < log_d[1]
    torch.testing.assert_close(softplus + log_d, both)


def test_di_engines_discriminators_have_its_sizes():
    def sizes(space, n_actions):
        net = DIEngineNet(NetContext(space, spaces.Discrete(n_actions), ["obs", "action"], 1, [64], 0))
        inputs = net.prepare({"obs": np.stack([space.sample()] * 2), "action": np.array([0, 1])})
        assert net({name: torch.as_tensor(values) for name, values in inputs.items()}).shape == (1, 2)
        return [tuple(p.shape) for name, p in net.named_parameters() if "weight" in name]

    assert sizes(spaces.Box(-1, 1, (4,)), 2) == [(64, 5), (1, 64)]
    convolutions = [(16, 4, 7, 7), (16, 16, 5, 5), (16, 16, 3, 3), (16, 16, 3, 3)]
    assert sizes(spaces.Box(0, 255, (4, 84, 84), np.uint8), 6) == [*convolutions, (64, 784), (1, 70)]


@pytest.mark.parametrize(
    ("overrides", "kwargs", "is_right"),
    [
        (f"reward=gail algo=sac {OFF_POLICY}", {"continuous": True}, True),
        (f"reward=gail algo=td3 {OFF_POLICY} algo.action_noise=0.5", {"continuous": True}, False),
        (f"reward=gail algo=dqn {OFF_POLICY} reward.net=di_engine", {}, False),
        ("reward=gail algo=ppo algo.n_steps=16 reward.n_updates=10 algo.gamma=0.5", {"obs": "dict"}, True),
        ("reward=airl algo=ppo algo.n_steps=16 reward.n_updates=10 algo.gamma=0.5", {}, False),
    ],
)
def test_the_agent_does_what_the_expert_does_whatever_the_env_pays(tmp_path, overrides, kwargs, is_right):
    env = cue_expert(tmp_path, is_right, **kwargs)
    result = train(tmp_path / "run", f"{env} {overrides} {QUICK_ROUNDS} total_timesteps=2400")
    assert result.final["true_return"] == 10 * is_right


def test_airls_reward_trains_a_new_agent(tmp_path):
    env = cue_expert(tmp_path, continuous=True)
    train(tmp_path / "airl", f"{env} reward=airl algo=sac {OFF_POLICY} {QUICK_ROUNDS} total_timesteps=1600")
    fixed = f"{CUE} env.kwargs.continuous=true reward=fixed reward.path={tmp_path}/airl {OFF_POLICY} seed=1"
    assert train(tmp_path / "fixed", f"{fixed} total_timesteps=1600").final["true_return"] == 10


def test_replayed_steps_get_the_present_reward_and_the_envs_stays_stored(tmp_path):
    overrides = f"{cue_expert(tmp_path, continuous=True)} reward=gail {QUICK_ROUNDS} {OFF_POLICY} total_timesteps=800"
    with assembled(tmp_path, overrides) as algo:
        algo.run(800, lambda: None)
        history, drawn = algo.feed.history, algo.replay_buffer.sample(64)
        columns = {"obs": drawn.observations.numpy(), "action": 2 * drawn.actions.numpy()}
        now = algo.feed.reward.score(Transitions(columns))
        np.testing.assert_allclose(drawn.rewards[:, 0], now, atol=1e-4)
        steps = history.at(*history.index(0))
        assert np.array_equal(steps.env_reward, (steps.action[:, 0] > 0) == (steps.obs[:, 0] > 0))
        assert not np.allclose(steps.columns["score"], algo.feed.reward.score(steps), atol=0.1)


def test_a_bad_expert_does_not_teach_balancing_but_a_constant_reward_does(tmp_path):
    path = demonstrations(tmp_path / "falls", "CartPole-v1", lambda env: 1)
    overrides = f"env.id=CartPole-v1 reward=gail reward.demonstrations={path} total_timesteps=6000 algo.n_steps=32"
    assert train(tmp_path / "gail", overrides).final["true_return"] < 12
    assert train(tmp_path / "control", f"{overrides} reward.output=constant").final["true_return"] > 60


def test_observations_alone_are_enough(tmp_path):
    steps = np.arange(11, dtype=np.float32)
    np.savez(tmp_path / "states.npz", obs=np.column_stack([np.minimum(steps, 0), steps * 0]) - [0.5, -0.05], indices=[])
    overrides = f"env.id=MountainCar-v0 reward.demonstrations={tmp_path}/states.npz {QUICK_ROUNDS} total_timesteps=256"
    with assembled(tmp_path, f"{overrides} reward=gail algo=dqn {SMALL_OFF_POLICY} algo.train_freq=1") as algo:
        algo.run(256, lambda: None)
        reward, history = algo.feed.reward, algo.feed.history
        assert reward.score(reward.expert.at(np.arange(10))).min() > reward.score(history.at(*history.index(0))).max()
    with pytest.raises(rlfb.ConfigError, match=r"states\.npz has no actions"):
        resolve([*overrides.split(), "reward=gail", "reward.inputs=[obs,action]"])


def test_n_step_rows_are_refused_where_next_observations_matter(tmp_path):
    both = gymnasium.make("Pendulum-v1").observation_space, files.ACTIONS
    overrides = [
        "env.id=Pendulum-v1",
        f"reward.demonstrations={files.di_engine(tmp_path, files.episodes(*both), n_step=3)}",
    ]
    assert resolve([*overrides, "reward=gail", "hyperparams=original"]).config.reward["n_updates"] == 100
    with pytest.raises(rlfb.ConfigError, match=r"expert_data\.pkl has no next observations, but those 3 steps on"):
        resolve([*overrides, "reward=airl"])
    with pytest.raises(rlfb.ConfigError, match="reward=airl needs a stochastic policy"):
        resolve([*overrides, "reward=airl", "algo=td3"])


def test_demonstrations_and_preferences_mix_and_resume_from_a_moved_file(tmp_path):
    env = cue_expert(tmp_path, continuous=True).replace("reward.", "reward.airl.")
    parts = QUICK_ROUNDS.replace("reward.", "reward.airl.") + " " + FEW_LABELS.replace("reward.", "reward.preference.")
    mix = "reward=mix reward.weights={airl:1,preference:0.5,env:0.1}"
    run = train(tmp_path / "run", f"{env} {mix} {parts} {OFF_POLICY} total_timesteps=400").path
    assert all(metrics(run, f"rollout/return_of_{name}") for name in ("airl", "preference", "env"))
    sizes = [
        rlfb.load_reward_model(path).model.spec["hidden_sizes"] for path in (run, run / "airl_reward_model.safetensors")
    ]
    assert sizes[0] != sizes[1] == [16]
    moved = (tmp_path / "demos.npz").rename(tmp_path / "moved.npz")
    assert resume(run, f"total_timesteps=480 reward.airl.demonstrations={moved}").env_steps == 480
    cue_expert(tmp_path, False, continuous=True)
    with pytest.raises(rlfb.RlfbError, match="does not hold the demonstrations that this run began with"):
        resume(run, f"total_timesteps=560 reward.airl.demonstrations={tmp_path}/demos.npz")


def test_a_bonus_that_depends_on_the_past_keeps_its_value_beside_gail(tmp_path, monkeypatch):
    class Novelty(rlfb.Reward):
        n_seen = 0

        def observe(self, step):
            self.n_seen += 1
            return {"novelty": np.full(len(step), 1 / self.n_seen, np.float32)}

        def score(self, batch):
            return batch.extra("novelty")

    monkeypatch.setitem(rlfb.registry.COMPONENTS["reward"], "novelty", Component("reward", "novelty", Novelty, ""))
    gail = f"{cue_expert(tmp_path, continuous=True)} {QUICK_ROUNDS}".replace("reward.", "reward.gail.")
    with assembled(tmp_path, f"{gail} reward=mix reward.weights={{gail:1,novelty:2}} {OFF_POLICY}") as algo:
        algo.run(160, lambda: None)
        old = algo.feed.history.at(np.array([0, 3]), np.zeros(2, int))
        imitation = algo.feed.reward.parts["gail"].score(old)
        np.testing.assert_allclose(algo.feed.current_scores(old) - imitation, [2, 0.5], atol=1e-5)


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path):
    room = "env=navigation env.max_episode_steps=20 n_envs=4 algo=sac algo.lr_schedule=constant " + SMALL_OFF_POLICY
    train(tmp_path / "expert", f"{room} total_timesteps=8")
    assert main(["record", str(tmp_path / "expert"), "--demonstrations", str(tmp_path / "demos")]) == 0
    overrides = f"{room} reward=gail reward.demonstrations={tmp_path}/demos {QUICK_ROUNDS}"
    train(tmp_path / "whole", f"{overrides} total_timesteps=240")
    train(tmp_path / "parts", f"{overrides} total_timesteps=120")
    resume(tmp_path / "parts", "total_timesteps=240")
    assert same_weights(weights(tmp_path / "whole"), weights(tmp_path / "parts"))


def test_the_command_that_is_offered_makes_demonstrations(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    env = ["env.id=toy_envs:Spaces-v0", "env.kwargs={obs:dict,action:multi_discrete}"]
    assert main(["train", *env, "reward=gail"]) == 2
    first, second = (shlex.split(part)[1:] for part in capsys.readouterr().err.splitlines()[-1].split("&&"))
    short = [*QUICK.split(), "total_timesteps=64", "algo.n_steps=8"]
    assert main([*first, *short]) == main(second) == 0
    assert main(second) == 2 and "exists already" in capsys.readouterr().err
    task = resolve([*env, "reward=gail", "reward.demonstrations=demos"]).task
    found = read_demonstrations("demos", task.observation_space, task.action_space)
    steps, policy = found.at(np.arange(len(found))), rlfb.load_policy("expert")
    assert found.n_episodes == 10 and steps.terminated.any() and steps.truncated.any()
    assert np.array_equal(policy.predict(steps.obs)[0], steps.action)
    evaluated = task.make(20).reset(np.arange(20), np.arange(20))["joints"]
    assert not np.isin(steps.obs["joints"], evaluated).any()


def test_demonstrations_are_not_of_held_out_test_boards(tmp_path):
    run = train(tmp_path / "run", "experiment=tiles n_envs=2 total_timesteps=1").path
    assert main(["record", str(run), "--demonstrations", str(tmp_path / "demos.npz"), "--episodes", "4"]) == 0
    task = resolve(["experiment=tiles"]).task
    found = read_demonstrations(tmp_path / "demos.npz", task.observation_space, task.action_space)
    assert len(found) <= 4 * task.max_episode_steps  # a test board has a longer limit


@pytest.fixture(scope="module")
def experts(tmp_path_factory):
    def trained(continuous):
        overrides = f"{CUE} env.kwargs.continuous={continuous} algo=ppo algo.n_steps=16 total_timesteps=1024"
        result = train(tmp_path_factory.mktemp("expert"), f"{overrides} algo.gamma=0")
        assert result.final["true_return"] == 10
        return result.path

    return {continuous: trained(continuous) for continuous in (False, True)}


def test_a_run_starts_from_the_weights_of_a_policy_like_its_own(tmp_path, experts):
    run = train(
        tmp_path, f"{CUE} env.kwargs.continuous=true algo=ppo algo.init={experts[True]} total_timesteps=1 seed=5"
    )
    assert same_weights(weights(run.path, "initial"), weights(experts[True]))
    assert run.initial["true_return"] == 10
    with pytest.raises(rlfb.RlfbError, match="was trained on Discrete"):
        train(tmp_path / "other", f"{CUE} env.kwargs.continuous=true algo.init={experts[False]}")


def test_a_start_policy_wins_over_a_presets_weights(tmp_path):
    short = f"{FINDCAVE} total_timesteps=32 eval.n_envs=4"
    first = train(tmp_path / "first", f"{short} algo.weights=null").path
    assert same_weights(
        weights(train(tmp_path / "second", f"{short} algo.init={first}").path, "initial"), weights(first)
    )
    with pytest.raises(rlfb.RlfbError, match="can only start from its like"):
        train(tmp_path / "third", f"{short} algo=recurrent_ppo algo.init={first}")


@pytest.mark.parametrize("algo", ["sac", "td3", "dqn", "ppo algo.net_arch=[8]"])
def test_a_run_clones_a_policy_unlike_its_own(tmp_path, experts, algo, monkeypatch):
    monkeypatch.setattr("rlfb.training.init_policy.STEPS", 400)
    monkeypatch.setattr("rlfb.training.init_policy.UPDATES", 200)
    continuous = algo != "dqn"
    overrides = f"{CUE} env.kwargs.continuous={continuous} algo={algo} algo.init={experts[continuous]}"
    with assembled(tmp_path, overrides) as started:
        actions = started.agent.act(np.float32([[-1], [1]]), np.ones(2, bool), None, True)[0]
    expected = rlfb.load_policy(experts[continuous]).predict(np.float32([[-1], [1]]))[0]
    np.testing.assert_allclose(actions, expected, atol=0.1)


def test_atari_is_preprocessed_trains_on_clipped_rewards_and_scores_raw_ones(tmp_path):
    small = (
        "env=atari env.id=ALE/Asterix-v5 env.max_episode_steps=80 n_envs=1 eval.n_episodes=1 eval.n_episodes_during=1"
    )
    dqn = f"algo=dqn {SMALL_OFF_POLICY} algo.learning_starts=150 total_timesteps=160"
    run = train(tmp_path / "run", f"{small} {dqn}").path
    assert rlfb.load_policy(run).observation_space == spaces.Box(0, 255, (4, 84, 84), np.uint8)
    raw, paid = (sum(metrics(run, f"rollout/{name}_return").values()) for name in ("true", "training"))
    assert raw == 50 * paid > 0
    assert main(["record", str(run), "--demonstrations", str(tmp_path / "demos.npz"), "--episodes", "1"]) == 0
    gail = f"reward=gail hyperparams=original reward.demonstrations={tmp_path}/demos.npz reward.n_updates=2"
    assert metrics(train(tmp_path / "gail", f"{small} {dqn} {gail}").path, "discriminator/loss")


@pytest.mark.parametrize(
    "task",
    [
        *(f"env.id={name}" for name in ("CartPole-v1", "LunarLander-v3", "BipedalWalker-v3", "Hopper-v5", "Ant-v5")),
        "env.id=Walker2d-v5 algo=td3",
    ],
)
def test_the_published_tasks_have_presets(tmp_path, task):
    if "Lander" in task or "Bipedal" in task:
        pytest.importorskip("Box2D", reason="needs `make box2d`")
    both = (env := resolve(task.split()).task).observation_space, env.action_space
    overrides = [
        *task.split(),
        "reward=gail",
        f"reward.demonstrations={files.our_npz(tmp_path, files.episodes(*both), both)}",
    ]
    original, ours = (resolve([*overrides, f"hyperparams={name}"]).config for name in ("original", "default"))
    assert (original.reward["net"], ours.reward["net"]) == ("di_engine", "standard")
    assert original.reward["hidden_sizes"] in ([64], [256]) and original.total_timesteps >= 10**6
