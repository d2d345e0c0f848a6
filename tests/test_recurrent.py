from copy import deepcopy

import gymnasium
import numpy as np
import pytest
import sb3_contrib
import torch
from helpers import FEW_LABELS, FINDCAVE, assembled, metrics, resume, same_weights, train, weights
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from test_runs import crash_at

import rlfb
from rlfb.algos.ppo import Rollout
from rlfb.algos.sequences import Sequences
from rlfb.policies.lstm import run_lstm
from rlfb.training.launch import resolve

SMALL = "algo=recurrent_ppo algo.lstm_hidden_size=8 algo.net_arch=[8] algo.n_steps=10 algo.n_epochs=2 n_envs=3"
RECALL = "env.id=toy_envs:Recall-v0"
TILES = f"env=tiles {SMALL} env.grounding=auto env.max_episode_steps=7 env.max_test_steps=9"
DEEP = f"{FINDCAVE} algo.n_epochs=1 algo.sequence_length=4 algo.learning_rate=3e-4"
TRANSFORMER, ENCODER = "algo.trainable=[net.recurrent_layer.blocks.1,pi_head]", "algo.trainable=[net.img_process]"


@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 7), st.integers(1, 2), st.floats(0, 1))
def test_one_lstm_call_equals_a_loop_that_resets_at_each_episode(seed, size, length, n_layers, chance):
    torch.manual_seed(seed)
    lstm, first = torch.nn.LSTM(3, 4, n_layers), torch.rand(size, length) < chance
    x, state = (5 * torch.randn(size * length, 3)).requires_grad_(), torch.randn(2, size, n_layers, 4)
    output, (hidden, cell) = RecurrentActorCriticPolicy._process_sequence(
        x, tuple(state.transpose(1, 2)), first.float(), lstm
    )
    both = run_lstm(lstm, x, first, *state), (output, hidden.transpose(0, 1), cell.transpose(0, 1))
    torch.testing.assert_close(*both)
    losses = (sum(part.sin().sum() for part in parts) for parts in both)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, [x, *lstm.parameters()]) for loss in losses), atol=1e-4, rtol=0
    )


@given(st.integers(1, 70), st.integers(1, 3), st.integers(1, 70))
def test_sequences_cover_every_step_and_stay_in_one_env(n_steps, n_envs, longest):
    sequences = Sequences(n_steps, n_envs, longest, torch.device("cpu"))
    rows = sequences.shuffled().reshape(-1, sequences.length)
    assert sequences.length <= longest and (np.diff(rows) == n_envs).all()
    assert set(rows.ravel()) == set(range(n_steps * n_envs))
    assert np.bincount(rows.ravel()).max() <= 2 and (n_steps % longest or rows.size == n_steps * n_envs)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("toy_envs:Recall-v0", "algo.n_lstm_layers=2"),
        ("toy_envs:Swing-v0", "algo.enable_critic_lstm=false algo.shared_lstm=true"),
        ("rlfb/Tiles-v0", "algo.enable_critic_lstm=false algo.policy=board_lstm"),
    ],
)
def test_loss_and_gradients_equal_stock_recurrent_ppos_on_its_own_rollout(tmp_path, monkeypatch, env, options):
    settings = {"n_steps": 30, "batch_size": 90, "n_epochs": 1, "ent_coef": 0.1, "max_grad_norm": 1e6}
    overrides = " ".join(f"algo.{key}={value}" for key, value in settings.items())
    with assembled(tmp_path, f"env.id={env} {SMALL} {overrides} {options} algo.sequence_length=null") as algo:
        assert isinstance(algo, sb3_contrib.RecurrentPPO)
    envs = make_vec_env(lambda: gymnasium.make(env), 3)
    stock = sb3_contrib.RecurrentPPO(
        "MlpLstmPolicy", envs, policy_kwargs=dict(algo.agent.options), device="cpu", seed=0, **settings
    )
    stock.learn(90)  # so that the next rollout opens in mid-episode
    stock.set_logger(Logger(None, []))
    callback, buffer = CallbackList([]), stock.rollout_buffer
    callback.init_callback(stock)
    stock.collect_rollouts(envs, callback, buffer, 30)
    with torch.no_grad():  # so that ratios differ from 1, and some are clipped
        for parameter in stock.policy.parameters():
            parameter += 0.5 * torch.randn_like(parameter)
    algo.agent.network.load_state_dict(stock.policy.state_dict())

    first = torch.tensor(buffer.episode_starts).bool()
    lstms = ["pi", "vf"][: 1 + stock.policy.enable_critic_lstm]
    state = [
        torch.tensor(np.stack([getattr(buffer, f"{kind}_states_{lstm}")[0] for lstm in lstms])).permute(2, 0, 1, 3)
        for kind in ("hidden", "cell")
    ]
    assert first[1:].any(0).all() and not first[0].all()
    for t in range(30):
        algo.sequences.record(t, first[t], state, state)
    names = "observations", "actions", "log_probs", "advantages", "returns"
    rollout = Rollout(*(torch.tensor(getattr(buffer, name)).flatten(0, 1) for name in names))
    if isinstance(envs.action_space, gymnasium.spaces.Discrete):
        rollout = rollout._replace(actions=rollout.actions.long())
    rows = torch.from_numpy(algo.sequences.shuffled())
    gradient, report = algo.gradient(rows, *rollout.take(rows), *algo.sequences.context(rows), report=True)

    monkeypatch.setattr(np.random, "randint", lambda _: 0)  # stock would cut one sequence at a random step
    stock.train()
    logged = stock.logger.name_to_value
    theirs = [logged[f"train/{name}"] for name in ("approx_kl", "clip_fraction", "policy_gradient_loss", "value_loss")]
    assert report.tolist() == pytest.approx([*theirs, -logged["train/entropy_loss"]], rel=1e-4)
    assert logged["train/clip_fraction"] > 0
    torch.testing.assert_close(
        gradient, torch.cat([p.grad.ravel() for p in stock.policy.parameters()]), rtol=1e-3, atol=1e-5
    )


def test_memory_solves_a_task_that_feed_forward_ppo_cannot_and_exports_to_sb3_contrib(tmp_path):
    shared = f"{RECALL} total_timesteps=4000 algo.n_steps=16 algo.batch_size=64 algo.n_epochs=4 algo.net_arch=[16]"
    shared += " algo.learning_rate=0.01 eval.n_episodes=100"
    assert train(tmp_path / "ppo", f"{shared} algo=ppo").final["true_return"] < 0.65
    assert train(tmp_path, f"{shared} algo=recurrent_ppo algo.lstm_hidden_size=16").final["true_return"] == 1
    for policy in (sb3_contrib.RecurrentPPO.load(tmp_path / "policy.zip"), rlfb.load_policy(tmp_path)):
        state = None
        for side in (0, 1, 0):
            for t, obs in enumerate(np.float32([[2 * side - 1, 0], [0, 0], [0, 0], [0, 1]])):
                action, state = policy.predict(obs, state, np.array([t == 0]), deterministic=True)
            assert action == side


def test_tracing_changes_no_number_however_many_episodes_start(tmp_path, monkeypatch):
    found = []
    for calls in (1, 10**9):
        monkeypatch.setattr("rlfb.policies.tracing.CALLS_BEFORE_RECORDING", calls)
        with assembled(tmp_path, f"{RECALL} {SMALL} algo.batch_size=10 algo.enable_critic_lstm=false") as algo:
            algo.run(240, lambda: None)
        found.append(algo.agent.state_dict())
        assert (len(algo._learn._records) > 2) == (calls == 1)
    assert same_weights(*found)


@pytest.mark.parametrize(("obs", "action"), [("dict", "box"), ("image", "multi_discrete"), ("discrete", "discrete")])
def test_any_space_trains_under_a_learned_reward(tmp_path, obs, action):
    env = f"env.id=toy_envs:Spaces-v0 env.kwargs={{obs:{obs},action:{action}}}"
    train(tmp_path, f"{env} {SMALL} reward=preference {FEW_LABELS} total_timesteps=90")
    before, after = weights(tmp_path, "initial"), weights(tmp_path)
    assert not any(torch.equal(before[key], after[key]) for key in before if "lstm" in key)


@pytest.mark.parametrize(
    "overrides",
    [
        f"{TILES} algo.sequence_length=4 algo.normalize_observations=true algo.kl_coef=0.1",
        f"{DEEP} {TRANSFORMER}",
        f"{DEEP} {ENCODER}",
    ],
    ids=["lstm", "transformer", "encoder"],
)
def test_ratios_are_one_before_every_update_and_the_start_policy_keeps_its_own_memory(tmp_path, overrides):
    with assembled(tmp_path, overrides) as algo:
        start, train_really, seen, ratios, divergences = deepcopy(algo.agent), algo.train, [], [], []
        n_envs, advance = algo.n_envs, algo.recorder.advance
        algo.recorder.advance = lambda *step: (
            seen.append((algo.recorder.viewed, algo.recorder.first)),
            advance(*step),
        )[1]

        def check_then_train():
            rows = torch.from_numpy(algo.sequences.shuffled())
            batch = algo.rollout.take(rows)
            first, *memory = algo.sequences.context(rows)
            distribution, _ = algo.agent(algo.agent.replay(batch.inputs, first, memory).inputs)
            ratios.append((distribution.log_prob(batch.actions) - batch.log_probs).exp())
            divergences.append(algo._start.distribution(rows, None).kl(distribution).mean().item())
            train_really()

        algo.train = check_then_train
        algo.run(3 * algo.n_steps * n_envs, lambda: None)
    torch.testing.assert_close(torch.cat(ratios), torch.ones_like(torch.cat(ratios)), atol=1e-4, rtol=0)
    assert abs(divergences[0]) < 1e-6 < divergences[-1]
    state = None
    for viewed, first in seen:
        inputs, _, state = start.encode_step(viewed, first, state)
    kept = algo._start.distribution(torch.arange(-n_envs, 0), None)
    torch.testing.assert_close(kept.logps, start(inputs)[0].logps, atol=1e-4, rtol=0)


def test_only_the_named_deep_layers_train_and_the_penalty_holds_them(tmp_path):
    divergence = {}
    for kl_coef in (0, 30):
        train(run := tmp_path / str(kl_coef), f"{DEEP} {ENCODER} total_timesteps=160 algo.kl_coef={kl_coef}")
        divergence[kl_coef] = list(metrics(run, "train/kl_to_start").values())[-1]
    assert divergence[30] < divergence[0] / 2
    before, after = weights(run, "initial"), weights(run)
    for key in before:
        assert torch.equal(before[key], after[key]) != key.startswith(("net.img_process.", "value_head.normalizer."))


def test_a_frozen_encoder_runs_once_per_frame_and_still_serves_a_reward_head(tmp_path):
    with assembled(tmp_path, f"{DEEP} {TRANSFORMER} reward=preference {FEW_LABELS} total_timesteps=64") as algo:
        before, with_gradients = deepcopy(algo.agent.state_dict()), []
        algo.agent.net.img_process.register_forward_hook(lambda *_: with_gradients.append(torch.is_grad_enabled()))
        algo.run(64, lambda: None)
    moved = {key for key, value in algo.agent.state_dict().items() if not torch.equal(value, before[key])}
    assert {key.split(".")[3] for key in moved if key.startswith("net.")} == {"1"}
    assert with_gradients and not any(with_gradients)


@pytest.mark.parametrize("overrides", [f"{TILES} algo.kl_coef=0.1", f"{DEEP} {TRANSFORMER}"], ids=["lstm", "vpt"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, overrides):
    overrides += " total_timesteps=120 checkpoint.every=60"
    whole = train(tmp_path / "whole", overrides)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        crash_at(patch, 90)
        train(tmp_path / "broken", overrides)
    resumed = resume(tmp_path / "broken")
    assert same_weights(weights(whole.path), weights(resumed.path))
    assert resumed.final == whole.final


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"{RECALL} algo=ppo algo.policy=lstm", "has an LSTM.*algo=recurrent_ppo"),
        (f"{RECALL} algo=recurrent_ppo algo.policy=standard", "has no LSTM"),
        (f"{RECALL} algo=recurrent_ppo algo.policy=board_lstm", r"reads \(33,\) numbers"),
        (f"{RECALL} algo=recurrent_ppo algo.shared_lstm=true", "enable_critic_lstm=false"),
        (f"{RECALL} algo=recurrent_ppo algo.aux_coef=1", "needs an env with grounding targets"),
        (f"{FINDCAVE} algo.sequence_length=4", "has no effect"),
        (f"{FINDCAVE} {ENCODER} reward=preference", "reward.net=features needs a policy with a frozen"),
        (f"{FINDCAVE} algo.trainable=[net] reward=preference", "reward.net=features needs a policy with a frozen"),
    ],
)
def test_what_cannot_work_is_refused(overrides, message):
    with pytest.raises(rlfb.ConfigError, match=message):
        resolve(overrides.split())


def test_a_block_that_the_model_lacks_is_refused(tmp_path):
    with pytest.raises(rlfb.ConfigError, match=r"this model has no net\.recurrent_layer\.blocks\.7"):
        train(tmp_path, f"{FINDCAVE} algo.trainable=[net.recurrent_layer.blocks.7]")
