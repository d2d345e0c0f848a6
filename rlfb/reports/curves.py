"""Learning curves, over env steps and over labels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import EngFormatter, NullLocator, PercentFormatter

from rlfb.data.groups import Group
from rlfb.data.plots import figure_with_legend, short
from rlfb.data.statistics import mean_band
from rlfb.protocols import Panel
from rlfb.reports.efficiency import LabelCurve
from rlfb.reports.grouping import BASELINE_COLOUR, COLOURS

MOST_POINTS, MOST_TICKS = 120, 8


def on_common_steps(curves: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Steps, and values [runs, steps], over the range that all runs cover: no mean changes because a run ended."""
    steps = np.unique(np.concatenate([curve[0] for curve in curves]))
    steps = steps[(steps >= max(c[0, 0] for c in curves)) & (steps <= min(c[0, -1] for c in curves))]
    steps = np.linspace(steps[0], steps[-1], MOST_POINTS) if len(steps) > MOST_POINTS else steps
    return steps, np.stack([np.interp(steps, curve[0], curve[1]) for curve in curves])


def learning_curve(groups: Sequence[Group], column: str) -> Panel | None:
    if not (groups := [group for group in groups if any(column in run.curves for run in group.runs)]):
        return None
    figure, axes = figure_with_legend(groups)
    for group in groups:
        steps, values = on_common_steps([run.curves[column] for run in group.runs if column in run.curves])
        axes.plot(steps, values.mean(0), color=group.colour, linewidth=1.5, marker="o" * (len(steps) == 1))
        if (band := mean_band(values)) is not None:
            axes.fill_between(steps, band[0], band[1], color=group.colour, alpha=0.18, linewidth=0)
    name = column.removeprefix("eval/")
    axes.set(xlabel="env steps", ylabel=short(name, 30))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return Panel(f"curve_{name}", name, figure)


def share_by_labels(curves: Sequence[LabelCurve]) -> Panel | None:
    if not (curves := [curve for curve in curves if curve.points[0].share]):
        return None
    names = [Group(curve.label, [], colour=colour) for curve, colour in zip(curves, COLOURS, strict=False)]
    figure, axes = figure_with_legend(names)
    axes.axhline(1, color=BASELINE_COLOUR, linewidth=1, linestyle="--")
    axes.axhline(0, color=BASELINE_COLOUR, linewidth=0.6)
    for curve, name in zip(curves, names, strict=False):
        shares = [(point, point.share) for point in curve.points if point.share]
        axes.plot([p.n_labels for p, _ in shares], [s.value for _, s in shares], color=name.colour, linewidth=1.5)
        for point, (value, low, high) in shares:
            if low is not None and high is not None:
                axes.plot([point.n_labels] * 2, [low, high], "_-", color=name.colour, linewidth=1, alpha=0.6)
            face = "white" if point.has_other_steps else name.colour
            axes.plot(point.n_labels, value, "o", color=name.colour, markerfacecolor=face, markersize=5, zorder=3)
    points = [point for curve in curves[: len(names)] for point in curve.points]
    axes.set(xscale="log", xlabel="labels used", ylabel="true return, as a share")
    budgets = sorted({round(point.n_labels) for point in points})
    ticks = budgets[:1]
    for budget in budgets[1:]:  # far enough apart to be read
        ticks += [budget] * (budget / ticks[-1] >= (budgets[-1] / budgets[0]) ** (1 / MOST_TICKS))
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = "Dashed: the same algorithm on the true reward."
    caption += " Hollow: not the same number of env steps as that." * any(point.has_other_steps for point in points)
    caption += f" The first {len(names)} of {len(curves)} curves." * (len(names) < len(curves))
    return Panel("share_by_labels", caption, figure)
