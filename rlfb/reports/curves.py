"""Learning curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import EngFormatter

from rlfb.data.groups import Group
from rlfb.data.plots import figure_with_legend, short
from rlfb.data.statistics import mean_band
from rlfb.protocols import Panel

MOST_POINTS = 120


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
