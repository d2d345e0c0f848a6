"""OpenAI Baselines' policies and PPO options, and the curiosity work's published values."""

import bare
import numpy as np
import pytest
import stable_baselines3
import torch
from helpers import assembled, metrics, same_weights, train
from torch.nn import functional as F

import rlfb
from rlfb.algos.ppo_loss import clipped_value_loss
from rlfb.data.nested import flatten
from rlfb.policies.baselines import LayerNormLSTM
from rlfb.training.launch import resolve

RECALL = "env.id=toy_envs:Recall-v0"
PICTURES = "env.id=toy_envs:Spaces-v0 env.kwargs={obs:image,action:discrete}"
LSTM = "algo=recurrent_ppo algo.policy=lstm"
CLIPPED = "algo.clip_schedule=linear algo.clip_value=true"


def gain(weight):
    """Of an orthogonal matrix."""
    values = torch.linalg.svdvals(weight.detach().flatten(1))
    assert values.min() > 0.999 * values.max()
    return float(f"{values.mean():.3g}")


@pytest.mark.parametrize(
    ("overrides", "layers"),
    [
        ("algo.policy=cnn", [(32, 1.41), (64, 1.41), (64, 1.41), (512, 1.41), (3, 0.01), (1, 1)]),
        ("algo.policy=mlp", [*[(64, 1.41)] * 4, (3, 0.01), (1, 1)]),
        *[
            (policy, [(32, 1.41), (64, 1.41), (64, 1.41), (512, 1.41), (3, 1), (1, 1), (1024, 1), (1024, 1)])
            for policy in (
                "algo.policy=lnlstm",
                "algo.policy=lstm algo.lstm_form=baselines algo.net_arch=[] algo.lstm_hidden_size=256",
            )
        ],
    ],
)
def test_widths_and_gains_are_the_published_ones(tmp_path, overrides, layers):
    with assembled(tmp_path, f"{PICTURES} {overrides}") as algo:
        parameters = dict(algo.agent.named_parameters())
    assert [(len(weight), gain(weight)) for weight in parameters.values() if weight.ndim > 1] == layers
    assert not any(values.any() for name, values in parameters.items() if "bias" in name)


def test_the_mlp_reads_unscaled_pixels_and_exports_to_stock_sb3(tmp_path):
    pictures = PICTURES.replace("image", "small_image")
    bare.train(tmp_path, f"{pictures} algo.policy=mlp algo.n_steps=2 total_timesteps=16")
    obs = torch.randint(256, (5, 1, 9, 7), dtype=torch.uint8)
    ours, stock = rlfb.load_policy(tmp_path).actor, stable_baselines3.PPO.load(tmp_path / "policy.zip").policy
    assert torch.equal(ours.network.extract_features(obs), obs.flatten(1).float())
    torch.testing.assert_close(ours(obs)[1], stock.predict_values(obs)[:, 0])


def test_the_layer_norm_lstm_follows_its_equations_and_forgets_at_an_episodes_start():
    torch.manual_seed(0)
    lstm, x, start = LayerNormLSTM(3, 4), torch.randn(2, 5, 3), torch.randn(2, 2, 1, 4)
    torch.nn.init.normal_(lstm.bias)
    first = torch.tensor([[0, 0, 1, 0, 0], [1, 0, 0, 0, 1]]).bool()
    outputs, _, last_cell = lstm(x.flatten(0, 1), first, *start)
    for env in range(2):
        hidden, cell = start[:, env, 0]
        for t in range(5):
            hidden, cell = torch.zeros(2, 4) if first[env, t] else (hidden, cell)
            both = lstm.from_input.weight @ x[env, t], lstm.from_hidden.weight @ hidden
            i, f, u, o = (sum(F.layer_norm(part, [16]) for part in both) + lstm.bias).chunk(4)
            cell = f.sigmoid() * cell + i.sigmoid() * u.tanh()
            hidden = o.sigmoid() * F.layer_norm(cell, [4]).tanh()
            torch.testing.assert_close(outputs[5 * env + t], hidden)
        torch.testing.assert_close(last_cell[env, 0], cell)


def test_lnlstm_solves_a_task_that_needs_memory(tmp_path):
    short = "total_timesteps=2000 algo.n_steps=16 algo.batch_size=64 algo.learning_rate=0.01 eval.n_episodes=40"
    assert train(tmp_path, f"{RECALL} algo.policy=lnlstm algo.lstm_hidden_size=16 {short}").final["true_return"] == 1


@pytest.mark.parametrize(("form", "trains"), [("baselines", True), ("sb3", False)])
def test_only_in_baselines_form_does_the_critic_train_the_shared_lstm(tmp_path, form, trains):
    shared = f"{LSTM} algo.lstm_form={form} algo.shared_lstm=true algo.enable_critic_lstm=false"
    with bare.assembled(tmp_path, f"{RECALL} {shared}") as algo:
        agent = algo.agent
    agent(agent.encode_step(np.ones((1, 2), np.float32), np.ones(1, bool), None).inputs)[1].sum().backward()
    assert (agent.network.lstm_actor.weight_ih_l0.grad is not None) == trains


def test_a_value_is_held_back_only_on_its_way_towards_the_target():
    values = torch.tensor([0.05, 0.5, -0.5], requires_grad=True)
    loss = clipped_value_loss(values, torch.zeros(3), torch.ones(3), 0.1)
    assert loss.item() == pytest.approx((0.95**2 + 0.9**2 + 1.5**2) / 3)
    assert (torch.autograd.grad(loss, values)[0] != 0).tolist() == [True, False, True]


@pytest.mark.parametrize(("policy", "halves"), [("algo.policy=mlp", CLIPPED.split()), (LSTM, [])])
def test_a_traced_update_follows_the_falling_clip_range_and_the_old_values(tmp_path, monkeypatch, policy, halves):
    found, shared = [], f"env.id=toy_envs:Clock-v0 {policy} n_envs=2 algo.n_steps=10 algo.learning_rate=0.03"
    for calls, options in [(1, CLIPPED), (999, CLIPPED), *((999, option) for option in halves)]:
        monkeypatch.setattr("rlfb.policies.tracing.CALLS_BEFORE_RECORDING", calls)
        with bare.assembled(tmp_path, f"{shared} algo.n_epochs=4 {options}") as algo:
            algo.run(80, lambda: None)
        found.append(algo.agent.state_dict())
        assert bool(algo._learn._records) == (calls == 1)
    assert [same_weights(found[0], other) for other in found[1:]] == [True] + [False] * len(halves)


def test_a_time_limit_can_count_as_a_termination(tmp_path):
    with bare.assembled(
        tmp_path, "env.id=toy_envs:Clock-v0 n_envs=1 algo.n_steps=7 algo.bootstrap_time_limit=false"
    ) as algo:
        algo.run(7, lambda: None)
    assert algo.rollout.value_targets[4].item() == pytest.approx(1)


def test_a_huge_adam_epsilon_all_but_stops_learning(tmp_path):
    with bare.assembled(tmp_path, f"{RECALL} algo.n_steps=4 algo.adam_epsilon=1e6") as algo:
        before = algo.optimizer.flat.clone()
        algo.run(32, lambda: None)
    torch.testing.assert_close(algo.optimizer.flat, before, atol=1e-7, rtol=0)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"{RECALL} algo=ppo algo.policy=lnlstm", "has an LSTM.*algo=recurrent_ppo"),
        (f"{PICTURES} algo=recurrent_ppo algo.policy=cnn", "has no LSTM.*algo=ppo"),
        (f"{RECALL} algo.policy=cnn", "one image of at least 36 pixels"),
        (f"{PICTURES.replace('image', 'dict')} algo.policy=mlp", "reads one array"),
        (f"{RECALL} algo.policy=lnlstm algo.n_lstm_layers=2", "has one layer"),
        ("hyperparams=original env=doom_mywayhome reward=rnd", "has no values"),
        ("hyperparams=original env=doom_mywayhome reward=icm algo=dqn", "has no values"),
    ],
)
def test_what_cannot_work_is_refused(overrides, message):
    with pytest.raises(rlfb.ConfigError, match=message):
        resolve(overrides.split())


LAB, EC = "env=dmlab", "episodic_curiosity"
GOAL_AND = f"{LAB} reward=mix reward.weights.env=1 reward.weights"


@pytest.mark.parametrize(
    ("overrides", "entropy", "rate", "others"),
    [
        (LAB, 0.00109411, 1.9307e-4, {"algo.policy": "cnn", "algo.clip_schedule": "linear"}),
        (f"{LAB} algo.policy=lstm", 0.00109411, 1.9307e-4, {"algo.lstm_form": "baselines"}),
        (f"{GOAL_AND}.grid_oracle=1", 0.00661169, 2.5e-4, {"reward.grid_oracle.scale": 0.0524691}),
        (f"{GOAL_AND}.icm=1", 0.01, 2.5e-4, {"reward.icm.curiosity_loss_strength": 10}),
        (
            f"{GOAL_AND}.{EC}=1 reward.{EC}.training=offline",
            0.00205353,
            2.5e-4,
            {f"reward.{EC}.replacement": "random", f"reward.{EC}.warmup_steps": 2_500_000},
        ),
        (f"{LAB} env.scenario=noreward reward=none", 0.00109411, 1.9307e-4, {}),
        (f"{LAB} env.scenario=norewardnofire reward={EC}", 0.00205353, 2.5e-4, {"reward.replacement": "fifo"}),
        ("env=ant reward=none", 8e-6, 3e-4, {"algo.policy": "mlp", "algo.normalize_observations": False}),
        (f"env=ant reward={EC}", 2.23872e-5, 7.49894e-5, {"reward.memory_size": 1000, "algo.clip_range": 0.2}),
        ("env=atari env.id=PongNoFrameskip-v4", 0.01, 2.5e-4, {"env.episode_per_life": True, "reward.clip": 1}),
    ],
    ids=["ppo", "lstm", "oracle", "icm", "ec", "ppo_noreward", "eco_noreward", "ant_ppo", "ant_ec", "atari"],
)
def test_the_published_table(monkeypatch, overrides, entropy, rate, others):
    monkeypatch.setattr("rlfb.rewards.curiosity.settings.n_bytes", lambda _: 0)  # whatever this machine's memory
    monkeypatch.setattr("rlfb.envs.dmlab.settings.DMLabSettings.mismatches", lambda *_: ())  # and with no engine
    values = flatten(resolve(["hyperparams=original", *overrides.split()]).config.model_dump())
    wanted = {"algo.ent_coef": entropy, "algo.learning_rate": rate, "algo.batch_size": 768, "n_envs": 12} | others
    assert {key: values[key] for key in wanted} == wanted


def test_the_published_values_train_in_the_maze(tmp_path):
    short = "n_envs=1 algo.n_steps=4 total_timesteps=8 env.max_episode_steps=5 eval.n_envs=1 eval.n_episodes=1"
    train(tmp_path, f"hyperparams=original env=doom_mywayhome reward=icm {short}")
    assert list(metrics(tmp_path, "train/clip_range").values()) == pytest.approx([0.1, 0.05])
    assert metrics(tmp_path, "train/icm_loss")
