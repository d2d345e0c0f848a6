"""What labels buy: true return against labels used, as a share of the same algorithm's on the true reward."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rlfb.data import statistics
from rlfb.data.drift import ANSWERED
from rlfb.data.groups import Group, Run
from rlfb.data.statistics import FEWEST_RUNS, Estimate
from rlfb.reports.grouping import SCORING, differing_keys, setting_name, shown, split, value_of

RETURN = "true_return"
_FOLLOW_THE_BUDGET = ("total_timesteps", "n_rounds")
"""A curve may vary in these, unless they tell apart two points with the same label budget."""
_KEPT_OVERRIDES = ("experiment", "plugins", "n_envs", "env.", "algo.", *SCORING)


class Point(NamedTuple):
    group: Group
    """Those runs of one of the report's groups that have the same label budget."""
    n_labels: float
    true_return: Estimate
    share: Estimate | None
    has_other_steps: bool
    """Than the reference."""


class LabelCurve(NamedTuple):
    label: str
    points: list[Point]
    reference: Group | None
    note: str | None
    """Why it has no shares."""


def labels_used(run: Run) -> int:
    """Those that taught a fixed model are left out: the run did not learn from them."""
    is_fixed = run.result.reward_model is not None and ANSWERED not in run.curves
    return 0 if is_fixed else run.result.labels.get("answered", 0) + run.result.labels.get("seeded", 0)


def start_and_end(reference: Group) -> np.ndarray:
    """Each run's true return before and after training: [2, runs]."""
    return np.array([[(run.result.initial or {}).get(RETURN), run.score(RETURN)] for run in reference.runs], float).T


def _budget(run: Run) -> tuple[str, ...]:
    return tuple(shown(value) for key, value in run.config.items() if key.endswith("n_queries"))


def _values(group: Group, key: str) -> str:
    return " / ".join(sorted({shown(value_of(run, key)) for run in group.runs}))


def _parts(points: list[Group], key: str) -> list[list[Group]]:
    return split(points, lambda point: _values(point, key))


def _join(points: list[Group], names: list[str]) -> Iterator[tuple[list[str], list[Group]]]:
    """Split into curves on the first setting that differs, other than the budget, and so on within each part."""
    rivals = [same for same in split(points, lambda point: _budget(point.runs[0])) if len(same) > 1]
    for key in differing_keys([run for point in points for run in point.runs]):
        among = rivals if key.endswith(_FOLLOW_THE_BUDGET) else [points]
        if key != "condition" and not key.endswith("n_queries") and any(len(_parts(some, key)) > 1 for some in among):
            for part in _parts(points, key):
                yield from _join(part, [*names, setting_name(key, _values(part[0], key))])
            return
    if not rivals:
        yield names, points
    # What is left is names: two people's conditions, say, each perhaps with its budget in its name.
    elif len(parts := split(points, lambda point: re.sub(r"\d+", "", point.label))) > 1:
        for part in parts:
            yield from _join(part, names)
    else:
        yield from ((names, [point]) for point in points)


def _other_task(runs: Sequence[Run]) -> list[str]:
    """The settings by which their returns measure different things."""
    return [key for key in differing_keys(runs) if key.startswith("env.") or key in SCORING]


def _has_other_steps(*groups: Group) -> bool:
    steps = [run.result.env_steps for group in groups for run in group.runs]
    return max(steps) > 1.01 * min(steps)


def _nearest(points: Sequence[Group], candidates: Sequence[Group]) -> Group | None:
    """By steps, then by settings. Of equally near ones the best, which flatters the labels least."""
    runs = [run for point in points for run in point.runs]

    def distance(group: Group) -> tuple[int, int, float]:
        n_keys = sum(key.startswith(("algo.", "n_envs")) for key in differing_keys([runs[0], group.runs[0]]))
        n_unequal = sum(_has_other_steps(point, group) for point in points)
        return n_unequal, n_keys, -float(statistics.iqm(group.scores(RETURN)))

    fitting = [
        group
        for group in candidates
        if len({run.result.algo for run in [*runs, *group.runs]}) == 1 and not _other_task([*runs, *group.runs])
    ]
    return min(fitting, key=distance, default=None)


def _what_to_run(run: Run, candidates: Sequence[Group]) -> str:
    overrides = run.folder.about().get("overrides")
    typed = [str(word) for word in overrides] if isinstance(overrides, list) else []
    kept = {
        word.lstrip("+~").partition("=")[0]: word for word in typed if word.lstrip("+~").startswith(_KEPT_OVERRIDES)
    }
    alike = [group.runs[0] for group in candidates if group.runs[0].result.algo == run.result.algo]
    unlike = _other_task([run, alike[0]]) if alike else []
    kept = {key: f"++{key}={json.dumps(run.config[key])}" for key in unlike if key in run.config} | kept
    words = [f"env={run.result.env}", f"algo={run.result.algo}", "reward=env", *kept.values()]
    words += [f"total_timesteps={run.config.get('total_timesteps', run.result.env_steps)}", "seed=0,1,2,3,4"]
    return (
        f"it needs runs of {run.result.algo} on the env's own reward"
        + f", with the same {', '.join(unlike)}" * bool(unlike)
        + f". Run this, and add its folder to `rlfb report`: rlfb train -m {shlex.join(words)}"
    )


def _conditions(groups: Iterable[Group]) -> str:
    return " / ".join(dict.fromkeys(filter(None, (group.runs[0].result.condition for group in groups))))


def _curve(names: list[str], groups: list[Group], candidates: Sequence[Group]) -> LabelCurve:
    sized = sorted(((float(np.mean([*map(labels_used, g.runs)])), g) for g in groups), key=lambda pair: pair[0])
    first, reference = sized[0][1].runs[0], _nearest(groups, candidates)
    points = []
    for n_labels, group in sized:
        scores = group.scores(RETURN)
        share = statistics.share_of_gain(scores, *start_and_end(reference)) if reference else None
        has_other_steps = reference is not None and _has_other_steps(group, reference)
        points.append(Point(group, n_labels, statistics.estimate(statistics.iqm, scores), share, has_other_steps))
    note = None
    if reference is None:
        note = _what_to_run(first, candidates)
    elif points[0].share is None:
        note = f"its reference, {reference.label}, is no better after training than before. Train that for longer."
    label = ", ".join(filter(None, [_conditions(g for _, g in sized), *names])) or f"reward={first.result.reward}"
    return LabelCurve(label, points, reference, note)


def label_curves(groups: Sequence[Group]) -> list[LabelCurve]:
    """From the groups on one env. One curve joins those that differ only in their label budget."""
    points, candidates = [], []
    for group in groups:
        runs = [run for run in group.runs if np.isfinite(run.score(RETURN))]
        points += [Group(group.label, part) for part in split(filter(labels_used, runs), _budget)]
        on_truth = [r for r in runs if r.result.reward == "env" and (r.result.initial or {}).get(RETURN) is not None]
        # `--by` can pool algorithms, which a reference must not.
        candidates += [Group(group.label, part) for part in split(on_truth, lambda run: run.result.algo)]
    found = [line for alike in split(points, lambda point: point.runs[0].result.simulated) for line in _join(alike, [])]
    # Where conditions tell the curves apart, the settings in which they differ would only lengthen their names.
    is_named = len({_conditions(joined) for _, joined in found} - {""}) == len(found)
    return [_curve([] if is_named else names, joined, candidates) for names, joined in found]


def notes(curves: Sequence[LabelCurve]) -> Iterator[str]:
    for same in split([curve for curve in curves if curve.note], lambda curve: curve.note):
        yield f"There is no share of the true reward's return for {'; '.join(c.label for c in same)}: {same[0].note}"
    shares = [(curve, point) for curve in curves for point in curve.points if point.share]
    if unequal := dict.fromkeys(curve.label for curve, point in shares if point.has_other_steps):
        yield f"Shares are of a reference with another number of env steps in: {'; '.join(unequal)}."
    if unsure := dict.fromkeys(
        curve.reference.label
        for curve, point in shares
        if curve.reference and point.share and point.share.low is None and len(point.group.runs) >= FEWEST_RUNS
    ):
        yield (
            f"Shares of {'; '.join(unsure)} have no intervals: "
            f"that needs {FEWEST_RUNS} runs of the reference, which clearly learn."
        )
