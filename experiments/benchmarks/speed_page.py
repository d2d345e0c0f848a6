"""Writing what `speed.py` has measured into docs/performance.md, between its marks."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import RUN
from speed_cases import CASES, CONTRIB, FULL, LOOPS, OURS, SB3, SBX, Case

PAGE = RUN.parents[1] / "docs" / "performance.md"
NAMES = {OURS: "rlfb", FULL: "rlfb with all its defaults", SB3: "SB3", SBX: "SBX", CONTRIB: "sb3-contrib"}
WARM_UP = 0.15
"""The share of a run that is not steady yet. JAX has compiled by then, and rlfb has traced."""

Runs = dict[str, list[dict[str, Any]]]


def runs_of(name: str, folder: Path) -> Runs:
    paths = {side: sorted(folder.glob(f"{name}.{side}.*.json")) for side in CASES[name].sides}
    return {side: [json.loads(path.read_text()) for path in found] for side, found in paths.items()}


def steady_rate(run: dict[str, Any], case: Case) -> float:
    (first, start, _), *_, (last, end, _) = (row for row in run["curve"] if row[0] >= WARM_UP * case.steps)
    return (last - first) / (end - start)


def verdict(ratios: np.ndarray, target: float, is_at_least: bool = False) -> str:
    spread = f" ({ratios.min():.2f} to {ratios.max():.2f})" * (len(ratios) > 1)
    missed = f", **missed** {target:g}x" * bool(np.median(ratios) < target)
    return "over " * is_at_least + f"{np.median(ratios):.2f}x{spread}{missed}"


def rates(case: Case, runs: Runs) -> Iterator[list[str]]:
    speeds = {side: np.array([steady_rate(run, case) for run in found]) for side, found in runs.items()}
    seconds = {side: np.median([run["seconds"] for run in found]) for side, found in runs.items()}
    work = f"{case.title}: {case.env.removeprefix('pictures:')} x {case.n_envs}, {case.steps:,} steps"
    for side in case.sides:
        is_peer = side in case.targets
        faster = verdict(speeds[OURS] / speeds[side], case.targets[side]) if is_peer else ""
        whole = f"{seconds[side] / seconds[FULL if case.with_defaults else OURS]:.1f}x" * is_peer
        yield [
            work * (side == OURS),
            NAMES[side],
            f"{np.median(speeds[side]):,.0f}",
            faster,
            f"{seconds[side]:.1f} s",
            whole,
        ]


def races(case: Case, runs: Runs) -> Iterator[list[str]]:
    outcomes = {side: np.array([case.reached(run["curve"]) for run in found]) for side, found in runs.items()}
    for side, outcome in outcomes.items():
        times = " / ".join("over " * (not reached) + f"{seconds:.1f}" for seconds, reached in outcome)
        ratios, is_at_least = outcome[:, 0] / outcomes[OURS][:, 0] * outcomes[OURS][:, 1], not outcome[:, 1].all()
        sooner = verdict(ratios, case.targets[side], is_at_least) if side != OURS else ""
        yield [f"{case.title}: {case.env} to {case.score:g}" * (side == OURS), NAMES[side], times, sooner]


def draw(measured: dict[str, Runs], path: Path) -> None:
    from matplotlib.figure import Figure

    names = [name for name in measured if CASES[name].has_curve]
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    for axes, name in zip(figure.subplots(2, 3).flat, names, strict=False):
        case = CASES[name]
        for side in case.sides[:2]:
            for number, run in enumerate(measured[name][side]):
                steps, _, returns = np.array([row for row in run["curve"] if np.isfinite(row[2])]).T
                colour, label = "#d55e00" if side == OURS else "#0072b2", None if number else NAMES[side]
                axes.plot(steps / 1000, returns, color=colour, label=label, linewidth=1.2)
        axes.set(title=f"{case.title}\n{case.env.removeprefix('pictures:')}", xlabel="thousand env steps")
        axes.set_ylabel("training return")
        axes.legend(frameon=False)
    figure.savefig(path, dpi=90)


def loops(folder: Path) -> Iterator[list[str]]:
    for name, (title, target) in LOOPS.items():
        if found := sorted(folder.glob(f"{name}.*.json")):
            steps, theirs, ours = np.array([json.loads(path.read_text()) for path in found]).T
            seconds = (f"{np.median(side):.1f} s" for side in (theirs, ours))
            yield [title, f"{np.median(steps):,.0f}", *seconds, verdict(theirs / ours, target)]


def write(folder: Path) -> None:
    measured = {name: runs for name in CASES if all((runs := runs_of(name, folder)).values())}
    cases = [(CASES[name], runs) for name, runs in measured.items()]
    tables = {
        "rates": [
            ["work", "library", "steps a second", "rlfb is faster by", "whole command", "rlfb's is shorter by"],
            *(row for case, runs in cases if case.score is None for row in rates(case, runs)),
        ],
        "races": [
            ["race", "library", "seconds", "rlfb is sooner by"],
            *(row for case, runs in cases if case.score is not None for row in races(case, runs)),
        ],
        "loops": [["loop", "env steps", "imitation", "rlfb", "faster by"], *loops(folder)],
    }
    page = PAGE.read_text(encoding="utf-8")
    for mark, (header, *rows) in tables.items():
        table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
        page = re.sub(f"(?<=<!-- {mark} -->\n).*?(?=<!-- end -->)", f"\n{table}\n", page, count=1, flags=re.DOTALL)
    PAGE.write_text(page, encoding="utf-8")
    draw(measured, PAGE.with_suffix(".png"))
