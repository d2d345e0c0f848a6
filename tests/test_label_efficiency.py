"""The published methods, piece by piece, against their authors' values."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import FEW_LABELS, SMALL_OFF_POLICY, assembled, history_of, metrics, resume, same_weights, train, weights
from hypothesis import given
from hypothesis import strategies as st
from test_preference_parts import VECTOR, model_of, query_of, random_queries
from test_runs import crash_at

import rlfb
from rlfb import registry
from rlfb.data.clips import Choice
from rlfb.data.history import SCORE
from rlfb.data.transitions import Transitions
from rlfb.policies.optimizer import FlatAdam
from rlfb.rewards.preference.crops import Crops
from rlfb.rewards.preference.fitting import Aids, Pairs, accuracy, fit, preference_logits
from rlfb.rewards.preference.loss import BradleyTerry, Lapse
from rlfb.rewards.preference.novelty import Novelty, neighbour_distances
from rlfb.rewards.preference.pseudo_labels import pseudo_label_loss
from rlfb.rewards.preference.queries import Candidates, Coverage, Entropy, entropy
from rlfb.training.launch import resolve

SMALL = f"env.id=Pendulum-v1 {FEW_LABELS} reward.hidden_sizes=[8] n_envs=4 total_timesteps=400 reward.last_round_at=0.8"
SMALL_SAC = f"{SMALL} {SMALL_OFF_POLICY} algo.train_freq=1"
NAVIGATION = "env=navigation env.max_episode_steps=15 algo=sac reward=preference"
SMALL_PPO = f"{SMALL} algo.n_steps=10 algo.n_epochs=1 algo.net_arch=[8]"


def teacher(name, episodes=(), **options):
    """One that has watched these episodes' rewards, under a limit of 4 steps."""
    context = SimpleNamespace(seed=0, n_envs=1, task=SimpleNamespace(max_episode_steps=4))
    made = registry.get("teacher", name).build(options, context)
    for rewards in episodes:
        for t, reward in enumerate(rewards):
            columns = {"action": 0, "env_reward": reward, "first": t == 0, "terminated": t == len(rewards) - 1}
            made.observe(Transitions({k: np.array([v]) for k, v in (columns | {"truncated": False}).items()}))
    return made


USUAL_IS_20 = [[900] * 4] + [[20, 20]] * 10  # the last ten return 40, and a clip is half of the limit
USUAL_IS_MINUS_20 = [[-10] * 4]


@pytest.mark.parametrize(
    ("name", "episodes", "first", "second", "expected"),
    [
        ("skip", USUAL_IS_20, [1, 1], [0, 1], Choice.SKIP),
        ("skip", USUAL_IS_20, [1, 1.1], [0, 1], Choice.FIRST),
        ("skip", USUAL_IS_MINUS_20, [-20, -19], [-20, -20], Choice.SKIP),
        ("skip", USUAL_IS_MINUS_20, [-20, -17], [-20, -20], Choice.FIRST),
        ("skip", [[0]], [-1, 0], [0, 0], Choice.SECOND),
        ("equal", USUAL_IS_20, [5, 1.9], [5, 0], Choice.TIE),
        ("equal", USUAL_IS_20, [5, 2], [5, 0], Choice.FIRST),
        ("equal", USUAL_IS_MINUS_20, [5, 1.9], [5, 0], Choice.TIE),
        ("myopic", [], [1.1, 0], [0, 1], Choice.SECOND),
        ("myopic", [], [1.12, 0], [0, 1], Choice.FIRST),
        ("myopic", [], [1, 0], [0, 1], Choice.SECOND),
        ("myopic", [], [1, 2], [1, 2], Choice.TIE),
    ],
)
def test_b_prefs_teachers(name, episodes, first, second, expected):
    watched, resumed = teacher(name, episodes), teacher(name)
    resumed.load_state_dict(watched.state_dict())
    assert watched.compare(query_of(first, second)) == resumed.compare(query_of(first, second)) == expected


def test_the_mistaken_teacher_swaps_a_tenth():
    answers = dict(teacher("mistake").answer(query_of([2], [0], i) for i in range(2000)))
    assert list(answers.values()).count(Choice.SECOND) / 2000 == pytest.approx(0.1, abs=0.02)


def test_a_teacher_can_judge_only_the_middle():
    assert teacher("oracle", unseen_ends=1).compare(query_of([9, 0, 0, 9], [0, 1, 0, 0])) == Choice.SECOND


def test_the_lapse_loss_is_bounded_and_lets_go_of_a_hopeless_label():
    logits = torch.tensor([[math.log(3), -1e6]], requires_grad=True)
    loss = Lapse(0.2)(logits, torch.ones(1, 2))
    loss.backward()
    assert loss.item() == pytest.approx(-(math.log(0.1 + 0.8 * 0.75) + math.log(0.1)) / 2)
    assert logits.grad[0, 0] < 0 == logits.grad[0, 1]


def test_entropy_is_the_members_mean_so_sure_members_that_differ_have_none():
    logits = np.array([[1e4, 0, math.log(3)], [-1e4, 0, math.log(3)]])
    np.testing.assert_allclose(entropy(logits), [0, math.log(2), 0.5623], atol=1e-4)
    assert Entropy()(2, lambda: logits).tolist() == [1, 2]


def test_coverage_keeps_away_from_labelled_pairs_and_from_its_own():
    states, logits = np.float32([[0], [10], [9], [5], [3], [1]]), np.array([[0, 9, 0, 9, 0, 9.0]])
    candidates = Candidates(lambda: logits, lambda: (states, np.float32([[0]])))
    assert Coverage()(2, candidates).tolist() == [1, 3]
    assert Coverage(among="entropy")(3, candidates).tolist() == [2, 4, 0]


@pytest.mark.parametrize(("name", "lengths"), [("qpa", (35, 45)), ("surf", (45, 55))])
def test_crops_share_a_length_but_not_a_start(name, lengths):
    reward = resolve(["env.id=Pendulum-v1", f"hyperparams={name}"]).config.reward
    crops, whole = Crops(*reward["crop_shares"], 100), torch.ones(3, 2, reward["fragment_length"])
    cut = crops.random(whole, np.random.default_rng(0))
    sizes, starts = cut.sum(-1), cut.argmax(-1)
    assert (sizes.min(), sizes.max()) == lengths and torch.equal(sizes[..., 0], sizes[..., 1])
    assert (starts[..., 0] != starts[..., 1]).any() and cut[..., 0].any() and cut[..., -1].any()
    assert crops.middle(whole)[0, 0].nonzero()[[0, -1], 0].tolist() == [5, reward["fragment_length"] - 6]


@given(st.integers(2, 30), st.floats(0.01, 0.99), st.integers(1, 4))
def test_a_crop_is_never_empty_and_spares_an_early_ending(n_steps, share, number):
    whole = torch.ones(2, 2, n_steps)
    whole[1, 0, -1] = 0
    cut = Crops(share, 1.0, number).random(whole, np.random.default_rng(0))
    assert cut.sum(-1).all() and (cut[:, 1] == whole[1]).all()
    rewards = torch.arange(3.0 * whole.numel()).view(3, -1)
    each = torch.cat([preference_logits(rewards, crop) for crop in cut], dim=1)
    assert torch.equal(preference_logits(rewards, cut), each)


def test_only_sure_verdicts_teach_but_all_pairs_count_in_the_mean():
    verdicts, logits = torch.tensor([[4.6, -4.6, 4.5, 0]]), torch.zeros(1, 4, requires_grad=True)
    loss = pseudo_label_loss(verdicts, logits, 0.99, BradleyTerry())
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2) / 2) and logits.grad.sign().tolist() == [[-1, 1, 0, 0]]
    assert pseudo_label_loss(verdicts / 2, logits, 0.99, BradleyTerry()) == 0


def test_novelty_is_the_distance_to_the_kth_neighbour_over_its_deviation():
    stored = np.float32([[0], [1], [3], [7]])
    assert neighbour_distances(stored, stored, 2).tolist() == [3, 2, 3, 6]
    history, novelty = history_of(*np.zeros((2, 30, 1), bool)), Novelty(spaces.Box(0, 99, (2,)), 5, 200)
    resumed = Novelty(spaces.Box(0, 99, (2,)), 5, 200)
    assert novelty.refresh(history)
    resumed.load_state_dict(novelty.state_dict())
    scores = resumed.score(history.at(*history.index(0)))
    assert not resumed.refresh(history)
    assert scores.std() == pytest.approx(1) and scores[0] / scores[15] == pytest.approx(5 / 3)


def fitted(net, worth, n_labels, aids, loss=None, n_wrong=0, space=VECTOR):
    """A model of labels on `worth(obs)`, how many updates it took, and its accuracy on other pairs."""
    model, queries = model_of(space, net, 4, ["obs"]), random_queries(space, n_labels + 200, length=1)
    wins = [worth(q.first.steps.obs[0]) > worth(q.second.steps.obs[0]) for q in queries]
    choices = [Choice.FIRST if won != (i < n_wrong) else Choice.SECOND for i, won in enumerate(wins)]
    pairs, rows = Pairs.of(model, zip(queries, choices, strict=True)), torch.arange(len(queries))
    model.net.calibrate(pairs.steps())
    optimizer = FlatAdam(model.parameters())
    fit(
        model,
        pairs.take(rows[:n_labels]),
        loss or BradleyTerry(),
        optimizer,
        0.02,
        64,
        1,
        np.random.default_rng(0),
        aids,
    )
    return int(optimizer.state_dict()["n_steps"]), accuracy(model, pairs.take(rows[n_labels:]))


def test_a_fit_takes_its_least_updates_unless_it_is_accurate_sooner():
    assert fitted("leaky_mlp", sum, 100, Aids(min_updates=60))[0] == 60
    n_updates, right = fitted("leaky_mlp", sum, 100, Aids(min_updates=60, stop_accuracy=0.97))
    assert n_updates < 60 and right > 0.9


def test_sparsity_and_squares_find_a_simple_reward_from_few_labels():
    def right(net, sparsity):
        aids = Aids(min_updates=100, sparsity=sparsity)
        return fitted(net, lambda obs: -(obs[0] ** 2), 40, aids, space=spaces.Box(-1, 1, (12,)))[1]

    assert right("quadratic", 2) > 0.8 > 0.7 > max(right("quadratic", 0), right("standard", 2))


def test_the_lapse_loss_gets_past_wrong_labels():
    right = [
        fitted("standard", sum, 120, Aids(min_updates=150, sparsity=2), loss, 18)[1] for loss in (Lapse(0.2), None)
    ]
    assert right[0] > max(0.9, right[1])


@pytest.mark.parametrize("overrides", [SMALL_SAC, f"{SMALL_SAC} algo=td3", f"{SMALL_PPO} algo=ppo"])
def test_pebble_explores_then_relabels_and_keeps_only_the_actor(tmp_path, overrides):
    with assembled(tmp_path, f"{overrides} hyperparams=pebble reward.updates_after_reset=7") as algo:
        reward, history, reset, resets = algo.feed.reward, algo.feed.history, algo.reset_critics, []

        def watched_reset(n_updates):
            before = {name: tensor.clone() for name, tensor in algo.agent.network.state_dict().items()}
            reset(n_updates)
            changed = {name for name, now in algo.agent.network.state_dict().items() if not now.equal(before[name])}
            assert changed == {name for name in before if "critic" in name or "value" in name}
            resets.append((algo._n_updates, history.at(*history.index(0, 10)).columns[SCORE]))

        algo.reset_critics = watched_reset
        algo.run(120, lambda: None)
        ((n_updates, novelties),) = resets
        assert n_updates > 0 and novelties.min() > 0
        if algo.replays:
            steps = history.at(*history.index(0))
            np.testing.assert_allclose(steps.columns[SCORE], reward.model.score(steps.columns), atol=1e-6)
            assert algo._n_updates == (120 - 40) // 4 + 7
            assert algo._optimizers["critic"].state_dict()["n_steps"] == algo._n_updates - n_updates


def test_pre_training_does_not_hide_that_there_were_no_labels(tmp_path):
    with pytest.raises(rlfb.RlfbError, match="no usable label"):
        train(tmp_path, f"{SMALL_SAC} hyperparams=pebble reward.teacher_kwargs.skip_below=1")


def test_runes_bonus_has_the_weight_of_the_time_of_the_update(tmp_path):
    with assembled(tmp_path, f"{SMALL_SAC} hyperparams=rune reward.uncertainty_decay=0.002") as algo:
        algo.run(400, lambda: None)
        sample, model = algo.replay_buffer.sample(50), algo.feed.reward.model
    members = model.predict(model.tensors({"obs": sample.observations.numpy(), "action": 2 * sample.actions.numpy()}))
    expected = members.mean(0) + 0.05 * 0.998**400 * members.std(0, correction=0)
    np.testing.assert_allclose(sample.rewards.ravel(), expected, atol=1e-5)


def test_qpa_replays_the_newest_steps_half_of_the_time(tmp_path):
    with assembled(tmp_path, f"{SMALL_SAC} hyperparams=qpa algo.recent_steps=40") as algo:
        algo.run(400, lambda: None)
        assert (algo.replay_buffer._places(5000) >= 360).mean() == pytest.approx(0.5 + 0.5 * 0.1, abs=0.03)


@pytest.mark.parametrize(
    "overrides",
    [
        f"{SMALL_SAC} hyperparams=surf reward.teacher=equal reward.pseudo_label_confidence=0.5",
        f"{SMALL_PPO} hyperparams=prefppo reward.teacher=skip reward.query=entropy",
        f"{SMALL_SAC} reward=preference reward.teacher=myopic reward.query=coverage",
    ],
)
def test_a_whole_run(tmp_path, overrides):
    assert train(tmp_path, overrides).labels["answered"] == 12
    assert len(metrics(tmp_path, "reward/loss")) == 3


@pytest.mark.parametrize(
    ("overrides", "crash"), [("hyperparams=rune reward.teacher=equal reward.teacher_kwargs.share=1", 120), ("", 330)]
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, overrides, crash):
    overrides = f"{SMALL_SAC.replace('env.id=Pendulum-v1', NAVIGATION)} {overrides} checkpoint.every=80"
    whole = train(tmp_path / "whole", overrides)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        crash_at(patch, crash)
        train(tmp_path / "broken", overrides)
    assert resume(tmp_path / "broken").labels == whole.labels
    assert same_weights(weights(whole.path), weights(tmp_path / "broken"))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env.id=CartPole-v1 algo=dqn reward.novelty_neighbour=5", "critics that can be reset"),
        ("env.id=toy_envs:Cue-v0 env.kwargs.obs=image reward.novelty_neighbour=5", "this env has images"),
        ("env.id=Pendulum-v1 hyperparams=qpa reward.uncertainty_bonus=1", "at least 2 reward models"),
        ("env.id=Pendulum-v1 reward.crop_shares=[0.9,0.5]", "shortest share first"),
    ],
)
def test_pieces_that_do_not_fit_are_refused(overrides, message):
    with pytest.raises(rlfb.ConfigError, match=message):
        resolve(["reward=preference", *overrides.split()])


def test_pebble_has_the_published_rounds_and_none_of_our_own_pieces():
    settings = next(
        c.settings for c in resolve(["env.id=Pendulum-v1", "hyperparams=pebble"]).chosen if c.at == "reward"
    )
    schedule = settings.plan(500_000, 1)
    assert [schedule.due(step) for step in (9_999, 10_000, 29_999, 30_000, 190_000)] == [0, 50, 50, 100, 500]
    assert Aids.of(settings) == Aids(stop_accuracy=0.97) and not (settings.refit or settings.min_candidates)
