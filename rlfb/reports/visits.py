"""Maps of the cells that each group's agents visit, for envs that give a position."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from rlfb.data.groups import Group
from rlfb.data.plots import WIDTH, short
from rlfb.protocols import Panel

MOST_COLUMNS = 3
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def shares(traces: Sequence[dict[str, Any]]) -> dict[tuple[int, int], float]:
    """Of the episodes, those that visit each cell, seen from above."""
    counts = Counter(cell for trace in traces for cell in {(int(x), int(y)) for x, y, *_ in trace["cells"]})
    return {cell: count / len(traces) for cell, count in counts.items()}


def _draw(axes: Axes, traces: Sequence[dict[str, Any]]) -> PolyCollection:
    visited = shares(traces)
    squares: Any = (np.array(list(visited))[:, None] + _CORNERS) * traces[0]["cell_size"]
    cells = PolyCollection(squares, array=list(visited.values()), cmap="viridis_r", clim=(0, 1), antialiased=False)
    axes.add_collection(cells)
    walls: Any = np.reshape(traces[0].get("walls", []), (-1, 2, 2))
    axes.add_collection(LineCollection(walls, colors="black", linewidths=0.8))
    axes.autoscale()
    axes.set_aspect("equal")
    axes.grid(False)
    return cells


def visit_maps(groups: Sequence[Group]) -> list[Panel]:
    kept = {group: [t for run in group.runs for t in run.folder.read_traces() if "cells" in t] for group in groups}
    if not (kept := {group: traces for group, traces in kept.items() if traces}):
        return []
    n_columns = min(len(kept), MOST_COLUMNS)
    n_rows = math.ceil(len(kept) / n_columns)
    figure = Figure((WIDTH * (0.3 + 0.6 * n_columns), 2.8 * n_rows), layout="constrained")
    grid = figure.subplots(n_rows, n_columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, (group, traces) in zip(grid, kept.items(), strict=False):
        cells = _draw(axes, traces)
        axes.set_title(f"{short(group.label, 34)}\n{len(traces)} episodes", fontsize=9)
    for axes in grid[len(kept) :]:
        axes.remove()
    figure.colorbar(cells, ax=grid[: len(kept)], label="share of episodes", shrink=0.8)
    return [Panel("visits", "The cells that the trained agents visit, in each run's first final episodes.", figure)]
