"""The tile task's figures in a report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlfb.data import statistics
from rlfb.data.groups import Group
from rlfb.data.plots import WIDTH, short
from rlfb.data.tables import read_table
from rlfb.envs.tiles.results import AGENT, YARDSTICKS
from rlfb.envs.tiles.simulator import SUFFIXES
from rlfb.protocols import Panel

_PLAYERS = {"random": ":", "heuristic": "-", "Bayesian": "--"}
_CAPTIONS = {
    "white_tiles": "White tiles uncovered; fewer is better.",
    "z": "z-scores against the heuristic, without the boards on which it always scores the same. The two sets' are not "
    "on one scale.",
}


def _yardsticks(group: Group, metric: str) -> list[dict[str, float]]:
    """For each test set, by player. The Bayesian one knows the group's own training boards."""
    found: dict[str, dict[str, float]] = {}
    for row in read_table(group.runs[0].folder.path / YARDSTICKS, ["test_set", "player", metric]):
        if row.cells["player"] != AGENT:
            found.setdefault(row.cells["test_set"], {})[row.cells["player"]] = float(row.cells[metric] or np.nan)
    return list(found.values())


def _draw_row(axes: Axes, y: int, group: Group, scores: np.ndarray, yardsticks: dict[str, float]) -> None:
    for player, style in _PLAYERS.items():
        axes.plot([yardsticks[player]] * 2, [y - 0.5, y + 0.5], style, color="#888888", linewidth=1, label=player)
    if len(scores):
        mean = statistics.estimate(statistics.mean, scores)
        axes.plot(scores, np.full(len(scores), y), ".", color=group.colour, alpha=0.5)
        axes.plot(mean.value, y, "o", color=group.colour)
        if mean.low is not None:
            axes.plot(np.array(mean[1:]), [y, y], color=group.colour, linewidth=1)


def _on_both_sets(groups: Sequence[Group], metric: str) -> Panel:
    figure = Figure((1.5 * WIDTH, 1.3 + 0.4 * len(groups)), layout="constrained")
    both = figure.subplots(1, 2, sharey=True, sharex=metric == "white_tiles")
    for y, group in enumerate(groups):
        for axes, suffix, yardsticks in zip(both, SUFFIXES, _yardsticks(group, metric), strict=True):
            _draw_row(axes, y, group, group.scores(metric + suffix), yardsticks)
    backend = groups[0].runs[0].result.env_backend
    main = "validation" if backend.endswith("validation") else "human-made" if backend == "files" else "generated"
    for axes, name in zip(both, (main, "control"), strict=True):
        axes.set(title=f"{name} boards", xlabel=metric.replace("_", " "), ylim=(len(groups) - 0.5, -0.5))
    both[0].set_yticks(range(len(groups)), [short(group.label, 38) for group in groups])
    figure.legend(both[0].lines[: len(_PLAYERS)], _PLAYERS, loc="outside lower center", ncols=3, frameon=False)
    return Panel(f"{metric}_by_test_set", f"{_CAPTIONS[metric]} Each run, and the mean with its interval.", figure)


def panels(groups: Sequence[Group]) -> list[Panel]:
    return [_on_both_sets(groups, metric) for metric in _CAPTIONS]
