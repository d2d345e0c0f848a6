import csv

import numpy as np
import pytest
import toy_cliff
from helpers import metrics, resume, train
from hypothesis import given
from hypothesis import strategies as st

from rlfb.data.drift import AGREEMENT, ANSWERED, COLUMNS, FITS, LEARNED, TRUE, find_drift
from rlfb.reports.comparison import compare
from rlfb.reports.runs import read_curves, read_runs
from rlfb.reports.spreadsheets import write_spreadsheets

TOTAL = 100_000
CLIFF = (
    "env.id=toy_cliff:Cliff-v0 algo.n_steps=32 algo.n_epochs=2 algo.batch_size=128 algo.lr_schedule=constant "
    "total_timesteps=10240 reward=preference reward.fragment_length=8 reward.epochs=5 reward.window=1000 "
    "reward.first_round_step=512 reward.initial_fraction=0.1 reward.schedule=constant reward.query=uniform "
    "reward.net=standard reward.ensemble_size=3 reward.hidden_sizes=[64,64] reward.squash=true reward.refit=false "
    "reward.loss=bradley_terry reward.sparsity=0 reward.min_updates=0 reward.anneal=false reward.weight_decay=0 "
    "reward.initial_epoch_multiplier=3 reward.batch_size=32 reward.learning_rate=1e-3"
)


def rising(t):
    return 1 / (1 + np.exp(-12 * (t - 0.3)))


def hump(t):
    return np.interp(t, [0, 0.3, 0.6, 1], [0, 1, 0.1, 0])


def dip(t):
    return np.interp(t, [0, 0.15, 0.25, 0.5, 0.7], [0.6, 0.6, 0, 0, 1])


def synthetic(seed, true, learned=None, agreement=np.ones_like, n_rounds=None, per_round=None, noise=None):
    """Curves with these trends over the share of the run, wandering noise, and a new scale and offset at each fit."""
    rng = np.random.default_rng(seed)
    n_points, noise = rng.choice([12, 25, 100, 400]), noise or rng.choice([0.02, 0.1, 0.3])
    n_rounds, per_round = n_rounds or rng.choice([1, 4, 10, 40]), per_round or rng.choice([1, 3, 30])
    t, rounds = np.linspace(0, 1, n_points + 1)[1:], np.linspace(0.02, 0.7, n_rounds)
    shared, own = (noise * np.convolve(rng.standard_t(5, n_points), [0.8, 0.4, 0.2])[:n_points] for _ in range(2))
    model = np.searchsorted(rounds, t, "right")
    scale, offset = np.exp(rng.normal(0, 0.5, n_rounds + 1))[model], rng.normal(0, 1, n_rounds + 1)[model]
    curves = {
        TRUE: [t, 900 * (true(t) + shared) - 1200],
        LEARNED: [t, (((learned or true)(t) + shared + own / 2) * scale + offset) * (model > 0)],
        FITS: [rounds, np.ones(n_rounds)],
        ANSWERED: [rounds, per_round * np.arange(1, n_rounds + 1)],
        AGREEMENT: [rounds[1:], rng.binomial(per_round, agreement(rounds[1:])) / per_round],
    }
    return {name: np.array([np.round(at * TOTAL), values]) for name, (at, values) in curves.items() if len(at)}


def without_truth(curves):
    return {name: curve for name, curve in curves.items() if name != TRUE}


def share_found(curves_of, n_seeds=50):
    return np.mean([find_drift(curves_of(seed), TOTAL) is not None for seed in range(n_seeds)])


def to_chance(t):
    return np.interp(t, [0, 0.3], [0.95, 0.5])


def harder(t):
    return np.interp(t, [0, 0.3], [0.95, 0.65])


def below_chance(t):
    return np.interp(t, [0.2, 0.4], [0.95, 0.3])


HEALTHY = {
    "learning": lambda seed: synthetic(seed, rising, agreement=to_chance),
    "stuck": lambda seed: synthetic(seed, np.zeros_like, agreement=lambda t: t * 0 + 0.5),
    "no true reward": lambda seed: without_truth(synthetic(seed, rising, agreement=harder)),
    "collapse under a sound model": lambda seed: synthetic(seed, hump, n_rounds=1),
    "better in spite of disagreement": lambda seed: synthetic(seed, rising, agreement=below_chance, noise=0.05),
}
HACKED = {
    "fixed model": lambda seed: synthetic(seed, hump, lambda t: t, n_rounds=1, noise=0.05),
    "wrong from the start": lambda seed: synthetic(seed, lambda t: -rising(t), rising, n_rounds=3, noise=0.05),
    "no true reward": lambda seed: without_truth(synthetic(seed, hump, lambda t: 5 * t, below_chance, 6, 30, 0.05)),
}


@pytest.mark.parametrize("kind", HEALTHY)
def test_healthy_runs_hardly_ever_warn(kind):
    assert share_found(HEALTHY[kind]) <= 0.02


@pytest.mark.parametrize("kind", HACKED)
def test_hacked_runs_do(kind):
    assert share_found(HACKED[kind]) >= 0.9


def test_a_jump_of_scale_at_a_fit_is_no_rise():
    steps = np.arange(1, 41) * TOTAL / 40
    true = hump(steps / TOTAL)
    curves = {TRUE: np.array([steps, true]), LEARNED: np.array([steps, true + 5 * (steps >= 40_000)])}
    assert find_drift(curves, TOTAL)
    assert not find_drift(curves | {FITS: np.array([[40_000], [0.1]])}, TOTAL)


def test_ties_are_not_counted_as_fresh_labels():
    steps, rounds = np.arange(1, 21) * TOTAL / 20, [10_000, 40_000, 70_000]
    curves = {LEARNED: [steps, steps], ANSWERED: [rounds, [20, 40, 60]], AGREEMENT: [rounds[1:], [1, 0]]}
    curves = {name: np.array(curve, float) for name, curve in curves.items()}
    assert find_drift(curves, TOTAL) == (AGREEMENT, 40_000, 70_000, 1, 0, False)
    assert not find_drift(curves | {"labels/tied": np.array([rounds, [0, 0, 17]])}, TOTAL)


def test_a_recovery_is_told():
    assert "has since recovered" in str(find_drift(synthetic(1, dip, lambda t: 3 * t, n_rounds=1, noise=0.01), TOTAL))
    assert not find_drift(HACKED["fixed model"](1), TOTAL).has_recovered


@given(st.integers(0, 999), st.sampled_from(list(HACKED)), st.sampled_from([1e-3, 64]), st.integers(-999, 999))
def test_a_finding_depends_neither_on_units_nor_on_what_came_later(seed, kind, scale, shift):
    curves = HACKED[kind](seed)
    if found := find_drift(curves, TOTAL):
        look = -(-found.env_steps // 5000) * 5000
        early = {name: curve[:, curve[0] <= look] for name, curve in curves.items()}
        assert find_drift(early, TOTAL, look)[:5] == found[:5]
        for name in {LEARNED, TRUE} & curves.keys():
            curves[name][1] = (curves[name][1] + shift) * scale
        assert find_drift(curves, TOTAL)[:3] == found[:3]


POINTS = st.dictionaries(st.integers(-2, 24), st.sampled_from([-1e9, -1, 0, 0.5, 1, 40]), min_size=1)


@pytest.mark.filterwarnings("error")
@given(st.dictionaries(st.sampled_from(COLUMNS), POINTS), st.integers(1, 30))
def test_any_curves_are_taken(columns, total):
    columns = {LEARNED: {step: step for step in range(20)}} | columns
    found = find_drift({name: np.array(sorted(points.items()), float).T for name, points in columns.items()}, total)
    assert found is None or (found.after < found.before and found.since <= found.env_steps)


def test_a_frozen_model_is_hacked_and_the_run_and_the_report_say_so(tmp_path, capsys):
    train(tmp_path / "frozen", f"{CLIFF} reward.n_queries=40 reward.n_rounds=1")
    during, summary = capsys.readouterr().out.split("Evaluating the trained policy")
    drift = find_drift(read_curves(tmp_path / "frozen" / "metrics.csv"), 10240)
    assert drift.metric == TRUE and during.count(str(drift)) == summary.count(str(drift)) == 1

    train(tmp_path / "fixed", f"{CLIFF.partition(' reward=')[0]} reward=fixed reward.path={tmp_path / 'frozen'}")
    assert capsys.readouterr().out.count("may be hacked") == 2
    resume(tmp_path / "fixed", "total_timesteps=10752")
    assert capsys.readouterr().out.count("may be hacked") == 1

    (comparison,) = compare(read_runs([tmp_path])[0])
    assert f"hacked in 1 of 1 runs of reward=preference: with seed 0, {drift}." in comparison.as_text()
    write_spreadsheets(tmp_path, [comparison])
    with (tmp_path / "runs.csv").open() as file:
        assert [row["drift_of"] for row in csv.DictReader(file)] == ["true return"] * 2


def test_without_a_true_reward_fresh_labels_tell(tmp_path, capsys):
    teacher = f"plugins=[{toy_cliff.__name__}] reward.teacher=likes_hilltops env.true_reward=false"
    train(tmp_path, f"{CLIFF} {teacher} reward.n_queries=90 reward.n_rounds=3 reward.last_round_at=0.95")
    assert capsys.readouterr().out.count("while agreement with fresh labels fell") == 2


def test_a_sound_model_from_one_label_a_round_raises_no_warning(tmp_path, capsys):
    job = CLIFF.replace("toy_cliff:Cliff", "toy_envs:Cue").replace("10240", "5120")
    train(tmp_path, f"{job} reward.n_queries=12 reward.n_rounds=12")
    assert metrics(tmp_path, TRUE)[5120] > 8 and "hacked" not in capsys.readouterr().out
