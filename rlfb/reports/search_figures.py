"""A search's history, the importance of its parameters, slices through its space, and its front."""

import warnings
from collections.abc import Iterator

import numpy as np
import optuna
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from optuna.distributions import CategoricalDistribution, json_to_distribution

from rlfb.data.plots import WIDTH, short
from rlfb.data.search import StudyRecord, TrialRecord
from rlfb.protocols import Panel

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#a0a0a0"
FEWEST_FOR_IMPORTANCE, MOST_SLICES, MOST_CURVES = 8, 12, 200


def _figure(height: float = 2.9) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplots()


def _last_score(trial: TrialRecord, i: int) -> float | None:
    if trial.scores:
        return trial.scores[i]
    return trial.curve[max(trial.curve)] if trial.state == "pruned" and trial.curve else None


def _scatter(axes: Axes, study: StudyRecord, x_of: dict[int, float], i: int) -> None:
    """Complete trials are dots, pruned ones crosses at their last score, and the defaults a diamond."""
    kinds = {"pruned": ("x", GREY), "complete": ("o", BLUE), "defaults": ("D", ORANGE)}
    for kind, (marker, colour) in kinds.items():
        points = [
            (x_of[t.number], score)
            for t in study.trials
            if (t.state if t.number else "defaults") == kind
            and t.number in x_of
            and (score := _last_score(t, i)) is not None
        ]
        if points:
            x, y = np.transpose(points)
            axes.scatter(x, y, s=18, marker=marker, color=colour, label=kind)
    axes.set_ylabel(short(list(study.objectives)[i], 30))


def _legend(figure: Figure) -> None:
    figure.legend(loc="outside lower center", ncols=4, frameon=False, columnspacing=1, handletextpad=0.3)


def _history(study: StudyRecord, i: int, name: str) -> Panel:
    figure, axes = _figure()
    _scatter(axes, study, {trial.number: trial.number for trial in study.trials}, i)
    gains = study.signs[i] * np.array([trial.scores for trial in study.complete])[:, i]
    best = study.signs[i] * np.maximum.accumulate(gains)
    numbers = [*(trial.number for trial in study.complete), study.trials[-1].number]
    axes.step(numbers, [*best, best[-1]], where="post", color=BLUE, linewidth=1, label="best so far")
    axes.set_xlabel("trial")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(figure)
    return Panel(f"history_{name}", f"History of {name}", figure)


def _curves(study: StudyRecord) -> Panel:
    figure, axes = _figure()
    for trial in sorted(study.trials[:MOST_CURVES], key=lambda t: (t.number == 0, t.state == "complete")):
        colour = ORANGE if trial.number == 0 else BLUE if trial.state == "complete" else GREY
        if trial.curve:
            axes.plot(*np.transpose(sorted(trial.curve.items())), color=colour, linewidth=1, marker=".", markersize=3)
    axes.set(xlabel="env steps", ylabel=short(next(iter(study.objectives)), 30))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return Panel("trial_curves", "What the trials reported; grey ones were pruned or failed", figure)


def importances(study: StudyRecord, i: int) -> dict[str, float]:
    """By PED-ANOVA, which needs only an order: complete trials by score, then pruned ones by how far they got."""
    scored = [trial for trial in study.trials if trial.params and _last_score(trial, i) is not None]
    if len(scored) < FEWEST_FOR_IMPORTANCE or len({_last_score(trial, i) for trial in scored}) < 2:
        return {}
    scored.sort(key=lambda t: (bool(t.scores), not t.scores and max(t.curve), study.signs[i] * _last_score(t, i)))
    distributions = {name: json_to_distribution(text) for name, text in study.distributions.items()}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ranked = optuna.create_study(direction="maximize")
    for rank, trial in enumerate(scored):
        own = {name: distributions[name] for name in trial.params}
        ranked.add_trial(optuna.trial.create_trial(params=trial.params, distributions=own, value=rank))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        return optuna.importance.get_param_importances(ranked, evaluator=evaluator)


def _importance(shares: dict[str, float], name: str) -> Panel:
    shares = dict(list(shares.items())[:20])
    figure, axes = _figure(max(0.7 + 0.2 * len(shares), 2))
    axes.barh(range(len(shares)), list(shares.values()), color=BLUE, tick_label=[short(key, 34) for key in shares])
    axes.invert_yaxis()
    axes.set_xlabel("importance")
    return Panel(f"importance_{name}", f"How much each parameter sets the best quarter by {name} apart", figure)


def _slice(study: StudyRecord, parameter: str, i: int, name: str) -> Panel:
    (figure, axes), distribution = _figure(2.3), json_to_distribution(study.distributions[parameter])
    x_of = {t.number: distribution.to_internal_repr(t.params[parameter]) for t in study.trials if parameter in t.params}
    if isinstance(distribution, CategoricalDistribution):
        x_of = {number: x + 0.3 * (number * 0.618 % 1 - 0.5) for number, x in x_of.items()}
        axes.set_xticks(range(len(distribution.choices)), [short(str(c), 18) for c in distribution.choices])
    elif getattr(distribution, "log", False):
        axes.set_xscale("log")
        ticks = np.geomspace(distribution.low, distribution.high, 4)  # type: ignore[attr-defined]
        axes.set_xticks(ticks, [f"{tick:.0f}" if tick >= 10 else f"{tick:.2g}" for tick in ticks])
        axes.minorticks_off()
    _scatter(axes, study, x_of, i)
    axes.set_xlabel(short(parameter))
    return Panel(f"slice_{name}_{parameter}", f"{name} against {parameter}", figure)


def _front(study: StudyRecord, first: int, second: int) -> Panel:
    (figure, axes), names = _figure(3.2), list(study.objectives)
    _scatter(axes, study, {trial.number: trial.scores[first] for trial in study.complete if trial.scores}, second)
    front = np.array([trial.scores for trial in study.front()])[:, [first, second]]
    axes.plot(*front.T, "o-" if len(names) == 2 else "o", color="black", fillstyle="none", linewidth=0.8, label="front")
    for candidate in study.winners:
        if scores := study.trial(candidate.trial).scores:
            point = scores[first], scores[second]
            axes.annotate(str(candidate.trial), point, (5, 5), textcoords="offset points")
    axes.set_xlabel(short(names[first]))
    _legend(figure)
    return Panel(f"front_{names[first]}_{names[second]}", "The Pareto front, with the winners' numbers", figure)


def panels(study: StudyRecord) -> Iterator[tuple[bool, Panel]]:
    """Each with whether it is a slice."""
    if not study.complete:
        return
    for second in range(1, len(study.objectives)):
        yield False, _front(study, 0, second)
    for i, name in enumerate(study.objectives):
        yield False, _history(study, i, name)
        if shares := importances(study, i):
            yield False, _importance(shares, name)
        for parameter in list(dict.fromkeys([*shares, *study.distributions]))[:MOST_SLICES]:
            yield True, _slice(study, parameter, i, name)
    if any(trial.curve for trial in study.trials):
        yield False, _curves(study)
