import sqlite3
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from imitation.algorithms import preference_comparisons as theirs
from imitation.data.types import Trajectory

from rlfb import RlfbError, registry
from rlfb.data.clips import Choice, Clip, Query
from rlfb.data.labels import LabelStore
from rlfb.data.spaces import to_json
from rlfb.rewards.preference.fitting import Pairs, accuracy, preference_logits
from rlfb.rewards.preference.loss import BradleyTerry
from rlfb.rewards.preference.model import RewardModel
from rlfb.rewards.preference.queries import Disagreement
from rlfb.rewards.preference.schedule import Schedule, round_sizes

VECTOR, PICTURE = spaces.Box(-1, 1, (3,)), spaces.Box(0, 255, (10, 12, 3), np.uint8)


def model_of(space, net="standard", n_members=1, inputs=("obs", "action")):
    torch.manual_seed(0)
    spec = {
        "observation_space": to_json(space),
        "action_space": to_json(spaces.Discrete(3)),
        "net": net,
        "net_kwargs": {},
    }
    options = {"inputs": list(inputs), "ensemble_size": n_members, "hidden_sizes": [8, 8], "squash": False}
    return RewardModel(spec | options | {"encoder": None})


def random_queries(space, n, length=5):
    space.seed(0)
    rng = np.random.default_rng(0)

    def clip():
        obs = np.stack([space.sample() for _ in range(length + 1)])
        return Clip({"obs": obs, "action": rng.integers(3, size=length), "weights": np.ones(length, np.float32)})

    return [Query(i, clip(), clip()) for i in range(n)]


def query_of(first, second, number=0):
    clips = (
        Clip({"action": np.zeros(len(r)), "env_reward": np.float32(r), "weights": np.ones(len(r), np.float32)})
        for r in (first, second)
    )
    return Query(number, *clips)


def teacher(name, **options):
    return registry.get("teacher", name).build(options, SimpleNamespace(seed=0))


@pytest.mark.parametrize(("space", "net"), [(VECTOR, "imitation_basic"), (PICTURE, "imitation_cnn")])
def test_loss_and_gradients_equal_imitations_on_the_same_net_and_pairs(space, net):
    model, queries = model_of(space, net), random_queries(space, 6)
    choices = [Choice.FIRST, Choice.SECOND, Choice.TIE] * 2
    pairs = Pairs.of(model, zip(queries, choices, strict=True))
    ours = BradleyTerry()(preference_logits(model(pairs.steps()), pairs.weights), pairs.targets[None])

    fragments = [[Trajectory(c.arrays["obs"], c.arrays["action"], None, False) for c in query[1:]] for query in queries]
    labels = np.float32([1, 0, 0.5] * 2)
    reference = theirs.CrossEntropyRewardLoss()(fragments, labels, theirs.PreferenceModel(model.net.members[0])).loss

    torch.testing.assert_close(ours, reference)
    gradients = [torch.autograd.grad(loss, list(model.parameters())) for loss in (ours, reference)]
    assert max(gradient.abs().max() for gradient in gradients[0]) > 1e-4
    torch.testing.assert_close(*gradients)


def test_a_hugely_wrong_pair_has_a_finite_loss_and_a_full_gradient():
    logits = torch.tensor([[-1e6]], requires_grad=True)
    loss = BradleyTerry()(logits, torch.ones(1, 1))
    loss.backward()
    assert (loss.item(), logits.grad.item()) == (1e6, -1)


def test_smoothing_puts_the_minimum_at_the_smoothed_target():
    logits = torch.tensor([[0.9]]).logit().requires_grad_()
    BradleyTerry(smoothing=0.1)(logits, torch.ones(1, 1)).backward()
    assert logits.grad.item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("space", [VECTOR, PICTURE])
def test_members_of_a_batched_ensemble_differ_and_share_no_weights(space):
    model = model_of(space, n_members=3)
    rewards = model(Pairs.of(model, [(random_queries(space, 1)[0], Choice.TIE)]).steps())
    assert not torch.allclose(rewards[0], rewards[1])
    for gradient in torch.autograd.grad(rewards[1].sum(), list(model.parameters())):
        assert [bool(part.any()) for part in gradient.chunk(3)] == [False, True, False]


def test_ties_stay_out_of_accuracy():
    model, queries = model_of(VECTOR), random_queries(VECTOR, 4)
    tied = Pairs.of(model, [(query, Choice.TIE) for query in queries])
    wins = (preference_logits(model(tied.steps()), tied.weights)[0] > 0).float()
    assert accuracy(model, tied) is None
    assert accuracy(model, tied._replace(targets=torch.tensor([wins[0], 1 - wins[1], 0.5, 0.5]))) == 0.5


def test_disagreement_is_about_outcomes_not_about_how_sure_everyone_is():
    logits = np.array([[0.0, 10, -2, 0.5], [0.0, 50, 2, -0.5]])
    assert Disagreement()(2, lambda: logits).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("first", "second", "options", "expected"),
    [
        ([1, 1], [3, 0], {}, Choice.SECOND),
        ([-1, -1], [-3, 0], {}, Choice.FIRST),
        ([1, 2], [2, 1], {}, Choice.TIE),
        ([1, 2], [2, 1.5], {"tie_margin": 0.5}, Choice.TIE),
        ([-5, -5], [-9, -9], {"skip_below": -8}, Choice.SKIP),
        ([-3, -3], [-9, -9], {"skip_below": -8}, Choice.FIRST),
        ([1, 1], [0, 0], {"mistake": 1}, Choice.SECOND),
        ([1, 1], [1, 1], {"mistake": 1}, Choice.TIE),
    ],
)
def test_the_oracle(first, second, options, expected):
    assert teacher("oracle", **options).compare(query_of(first, second)) == expected


def test_the_noisy_teacher_follows_the_sigmoid():
    answers = dict(teacher("noisy", beta=0.5).answer(query_of([2], [0], i) for i in range(2000)))
    assert list(answers.values()).count(Choice.FIRST) / 2000 == pytest.approx(0.731, abs=0.03)


def test_the_shuffled_teacher_keeps_the_answers_but_not_their_pairs():
    answers = dict(teacher("shuffled").answer(query_of([i % 2], [0.5], i) for i in range(400)))
    assert list(answers.values()).count(Choice.FIRST) == 200
    assert np.mean([(choice == Choice.FIRST) == i % 2 for i, choice in answers.items()]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("size", [1, 2])
def test_the_shuffled_teacher_tells_nothing_in_small_rounds_either(size):
    wins, control = np.random.default_rng(0).integers(2, size=400), teacher("shuffled")
    rounds = ([query_of([wins[i]], [0.5], i) for i in range(n, n + size)] for n in range(0, 400, size))
    is_right = [(choice == Choice.FIRST) == wins[i] for queries in rounds for i, choice in control.answer(queries)]
    assert np.mean(is_right) == pytest.approx(0.5, abs=0.1)


def test_the_original_scripts_rounds():
    assert round_sizes(10, 6, 0.1, "hyperbolic") == [1, 3, 2, 1, 2, 1]


@given(
    st.integers(1, 5000),
    st.integers(1, 50),
    st.floats(0.01, 1),
    st.sampled_from(["constant", "hyperbolic", "inverse_quadratic"]),
)
def test_a_schedule_asks_exactly_its_budget_and_never_takes_back(n_queries, n_rounds, fraction, shape):
    schedule = Schedule(round_sizes(n_queries, n_rounds, fraction, shape), 10, 90)
    due = [schedule.due(step) for step in range(100)]
    assert due == sorted(due)
    assert (due[9], due[10] > 0, due[90]) == (0, True, n_queries)


def test_the_label_store_keeps_clips_and_counts_an_answer_once(tmp_path):
    queries = random_queries(PICTURE, 3)
    store = LabelStore(tmp_path / "a b?.sqlite", {"note": "x"})
    store.ask([query[1:] for query in queries], 7)
    store.answer([(0, Choice.TIE), (1, Choice.SKIP), (0, Choice.FIRST)], "'; DROP TABLE answers; --", False)
    other = LabelStore(store.path)  # while the first is still open
    assert other.counts() == {"asked": 3, "answered": 2, "tied": 1, "skipped": 1}
    np.testing.assert_equal(other.query(2).second.arrays, queries[2].second.arrays)
    with pytest.raises(sqlite3.IntegrityError):
        store.answer([(3, Choice.TIE)], "nobody", False)


def test_a_round_that_fails_halfway_leaves_no_queries(tmp_path):
    def pairs():
        yield random_queries(VECTOR, 1)[0][1:]
        raise KeyboardInterrupt

    store = LabelStore(tmp_path / "labels.sqlite", {"note": "x"})
    with pytest.raises(KeyboardInterrupt):
        store.ask(pairs(), 0)
    assert len(store) == 0


def test_something_else_is_not_taken_for_a_label_store(tmp_path):
    (tmp_path / "notes.sqlite").write_text("not a database" * 100)
    for name in ("notes.sqlite", "missing.sqlite"):
        with pytest.raises(RlfbError, match=name):
            LabelStore(tmp_path / name)
