"""Navigation's figures in a report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Rectangle

from rlfb.data import statistics
from rlfb.data.groups import Group
from rlfb.data.plots import figure_with_legend
from rlfb.envs.navigation.drawing import GOAL, OBSTACLE, PERSON
from rlfb.envs.navigation.scene import ROOM_X, ROOM_Y
from rlfb.protocols import Panel

N_SCENES, MOST_RUNS = 5, 10


def _scene_of(trace: dict[str, Any]) -> Any:
    return trace["path"][0], trace["goal"], trace["person"], trace["boxes"]


def _person_off_route(trace: dict[str, Any]) -> float:
    """How far the person stands from the straight way to the goal."""
    route = np.linspace(trace["path"][0][:2], trace["goal"], 50)
    return float(np.hypot(*(route - trace["person"]).T).min())


def _draw_scene(axes: Axes, scene: dict[str, Any], paths: list[tuple[Group, dict[str, Any]]]) -> None:
    axes.add_patch(Rectangle((-ROOM_X, -ROOM_Y), 2 * ROOM_X, 2 * ROOM_Y, fill=False, color=OBSTACLE, linewidth=2))
    for x, y, half_x, half_y in scene["boxes"]:
        axes.add_patch(Rectangle((x - half_x, y - half_y), 2 * half_x, 2 * half_y, color=OBSTACLE, linewidth=0))
    for name, colour in (("goal", GOAL), ("person", PERSON)):
        axes.add_patch(Circle(scene[name], scene[f"{name}_radius"], color=colour, linewidth=0))
        axes.annotate(name, scene[name], (0, 9), textcoords="offset points", ha="center", fontsize=8)
    points = [scene["goal"], scene["person"]]
    for group, trace in paths:
        path = np.array(trace["path"])[:, :2]
        axes.plot(*path.T, color=group.colour, linewidth=1.2, alpha=0.8)
        axes.plot(*path[-1], {"collision": "x", "timeout": "s"}.get(trace["end"], ""), color=group.colour)
        points += path.tolist()
    axes.plot(*scene["path"][0][:2], "ko", markersize=4)
    middle, reach = (np.min(points, 0) + np.max(points, 0)) / 2, np.ptp(points, axis=0).max() / 2 + 0.7
    axes.set(xlim=middle[0] + [-reach, reach], ylim=middle[1] + [-reach, reach], aspect="equal", xlabel="metres")
    axes.grid(False)


def _paths(groups: Sequence[Group]) -> list[Panel]:
    traces = [
        (group, trace) for group in groups for run in group.runs[:MOST_RUNS] for trace in run.folder.read_traces()
    ]
    scenes = groups[0].runs[0].folder.read_traces()
    found = []
    for number in sorted(sorted(range(len(scenes)), key=lambda i: _person_off_route(scenes[i]))[:N_SCENES]):
        paths = [(group, trace) for group, trace in traces if _scene_of(trace) == _scene_of(scenes[number])]
        figure, axes = figure_with_legend([group for group in groups if group in dict(paths)], 3.9)
        _draw_scene(axes, scenes[number], paths)
        caption = f"Paths in evaluation scene {number}, one line per run. A cross is a collision, a square a timeout."
        found.append(Panel(f"paths_{number}", caption, figure))
    return found


def _safety_against_efficiency(groups: Sequence[Group]) -> Panel:
    figure, axes = figure_with_legend(groups, 3.9)
    for group in groups:
        spl, distance = group.scores("spl"), group.scores("min_dist_human")
        x, y = (statistics.estimate(statistics.mean, scores) for scores in (spl, distance))
        axes.plot(spl, distance, ".", color=group.colour, alpha=0.5)
        axes.plot(x.value, y.value, "o", color=group.colour)
        if x.low is not None:
            axes.plot(np.array(x[1:]), [y.value] * 2, [x.value] * 2, np.array(y[1:]), color=group.colour, linewidth=1)
    axes.set(xlabel="efficiency: SPL", ylabel="safety: least distance to the person (m)")
    return Panel("safety_efficiency", "Safety against efficiency: each run, and the mean with its intervals.", figure)


def panels(groups: Sequence[Group]) -> list[Panel]:
    """Of the scenes that runs keep, those with the person nearest to the straight route."""
    return [_safety_against_efficiency(groups), *_paths(groups)]
