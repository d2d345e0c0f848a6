"""The look that all figures share, a report's own and those of envs."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlfb.data.groups import Group
from rlfb.data.text import printable

STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a $ in a name is a $
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "axes.axisbelow": True,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "rlfb",
}
WIDTH = 4.4


def short(label: str, width: int = 56) -> str:
    return textwrap.fill(printable(label), width, max_lines=2, placeholder="…")


def figure_with_legend(groups: Sequence[Group], height: float = 2.7) -> tuple[Figure, Axes]:
    """One plot, with room below it for the groups' names."""
    labels = [short(group.label) for group in groups]
    n_columns = max(min(52 // (max(map(len, labels)) + 6), 4), 1)
    n_lines = -(-sum(1 + label.count("\n") for label in labels) // n_columns)
    figure = Figure((WIDTH, height + 0.19 * n_lines), layout="constrained")
    handles = [Line2D([], [], color=group.colour) for group in groups]
    legend = figure.legend(handles, ["-"] * len(labels), loc="outside lower center", ncols=n_columns, frameon=False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # given to `legend`, one that starts with an underscore would be dropped
    return figure, figure.subplots()
