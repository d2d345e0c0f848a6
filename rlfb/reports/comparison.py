"""The numbers of a report, and what a reader must know about them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rlfb.data import statistics
from rlfb.data.drift import Drift, find_drift
from rlfb.data.groups import Group, Run
from rlfb.data.statistics import ENOUGH_RUNS, FEWEST_RUNS, Estimate
from rlfb.data.text import aligned, number, printable
from rlfb.errors import ConfigError, suggest
from rlfb.reports import efficiency, grouping
from rlfb.reports.grouping import differing_keys, shown, value_of


class Summary(NamedTuple):
    n_runs: int
    iqm: Estimate
    mean: Estimate
    improvement: Estimate | None
    """Over the baseline, in the metric's own direction."""


def with_interval(estimate: Estimate) -> str:
    interval = "" if estimate.low is None else f" [{number(estimate.low)}, {number(estimate.high)}]"
    return number(estimate.value) + interval


def _percent(share: Estimate | None) -> str:
    interval = "" if share is None or share.low is None else f" [{share.low:.0%}, {share.high:.0%}]"
    return "-" if share is None else f"{share.value:.0%}{interval}"


def _some(items: Sequence[object], most: int = 6) -> str:
    return "; ".join(map(str, items[:most])) + f"; and {len(items) - most} more" * (len(items) > most)


def span(values: Sequence[int]) -> str:
    return "-" if not values else f"{min(values):,}" + f" to {max(values):,}" * (max(values) > min(values))


@dataclass
class Comparison:
    """The groups of runs on one env. Runs on different envs or backends are never compared."""

    groups: list[Group]
    baseline: Group | None

    def __post_init__(self) -> None:
        self.scored = [group for group in self.groups if group.runs]
        self.runs = [run for group in self.groups for run in group.all_runs]
        self.result = result = (self.scored[0].runs if self.scored else self.runs)[0].result
        self.title = f"{result.env_id or result.env} ({result.env_backend})"
        names = [result.headline, *result.key_metrics, *(name for run in self.runs for name in run.result.final or ())]
        self.metrics = [
            name
            for name in dict.fromkeys(names)
            if name != "n_episodes" and any(len(group.scores(name)) for group in self.scored)
        ]
        self.key_metrics = [m for m in self.metrics if m in (self.metrics[0], "true_return", *result.key_metrics)]
        for i, group in enumerate(sorted(self.groups, key=lambda g: g not in self.drawn or g is self.baseline)):
            group.colour = grouping.COLOURS[i % len(grouping.COLOURS)]
        if self.baseline and len(self.scored) > 1:
            self.baseline.colour = grouping.BASELINE_COLOUR

    def sign(self, metric: str) -> int:
        return -1 if metric in self.result.lower_is_better else 1

    @cached_property
    def summaries(self) -> dict[str, list[Summary | None]]:
        """By metric, one for each of `scored`."""
        return {metric: [self._summary(group, metric) for group in self.scored] for metric in self.metrics}

    def _summary(self, group: Group, metric: str) -> Summary | None:
        if not len(scores := group.scores(metric)):
            return None
        improvement, sign = None, self.sign(metric)
        if self.baseline and group is not self.baseline and len(theirs := self.baseline.scores(metric)):
            improvement = statistics.probability_of_improvement(sign * scores, sign * theirs)
        iqm, mean = (statistics.estimate(statistic, scores) for statistic in (statistics.iqm, statistics.mean))
        return Summary(len(scores), iqm, mean, improvement)

    @cached_property
    def drawn(self) -> list[Group]:
        """The groups in figures: all, or if there are too many, the baseline and the best."""
        if not self.metrics:
            return []
        summaries, sign = self.summaries[self.metrics[0]], self.sign(self.metrics[0])
        scores = {id(g): sign * s.iqm.value for g, s in zip(self.scored, summaries, strict=True) if s}
        ranked = sorted(self.scored, key=lambda g: (g is not self.baseline, -scores.get(id(g), -float("inf"))))
        return [group for group in self.scored if group in ranked[: len(grouping.COLOURS)]]

    @cached_property
    def differences(self) -> dict[str, list[str]]:
        """By setting, its values in each of `groups`."""
        return {
            key: [_some(list(dict.fromkeys(shown(value_of(run, key)) for run in g.all_runs))) for g in self.groups]
            for key in differing_keys(self.runs)
        }

    @cached_property
    def drifts(self) -> dict[Run, Drift]:
        """Of the completed runs whose reward seems to be hacked."""
        budgets = {run: run.config.get("total_timesteps") for group in self.scored for run in group.runs}
        return {
            run: drift
            for run, total in budgets.items()
            if isinstance(total, int) and total > 0 and (drift := find_drift(run.curves, total))
        }

    @cached_property
    def label_curves(self) -> list[efficiency.LabelCurve]:
        return efficiency.label_curves(self.scored)

    def label_table(self) -> list[list[object]]:
        """With its header; empty if no run has a share."""
        rows: list[list[object]] = [
            [
                curve.label,
                span([efficiency.labels_used(run) for run in point.group.runs]),
                len(point.group.runs),
                _percent(point.share),
                with_interval(point.true_return),
                span(self.steps(point.group)),
                f"{curve.reference.label} ({span(self.steps(curve.reference))} steps)" if curve.reference else "-",
            ]
            for curve in self.label_curves
            for point in curve.points
        ]
        has_share = any(point.share for curve in self.label_curves for point in curve.points)
        return [["", "labels", "runs", "share", "true_return", "env steps", "reference"], *rows] if has_share else []

    def _drift_notes(self) -> Iterator[str]:
        for group in self.scored:
            if runs := [run for run in group.runs if run in self.drifts]:
                cases = _some([f"with seed {run.result.seed}, {self.drifts[run]}" for run in runs], 3)
                yield f"The reward may be hacked in {len(runs)} of {len(group.runs)} runs of {group.label}: {cases}."

    def notes(self) -> Iterator[str]:
        yield from self._drift_notes()
        notices = (run.result.notice or "" for run in self.runs)
        yield from dict.fromkeys(line for notice in notices for line in notice.splitlines())
        if simulated := [g.label for g in self.groups if g.all_runs[0].result.simulated]:
            yield f"Simulated teachers stand in for people in: {_some(simulated)}. This says nothing about real people."
        if unfinished := [g for g in self.groups if g.unfinished]:
            counts = [f"{g.label}: {self.statuses(g)}" for g in unfinished]
            yield f"Runs that did not complete are left out, which can flatter a group. {_some(counts)}."
        if few := [f"{g.label} has {len(g.runs)}" for g in self.scored if len(g.runs) < FEWEST_RUNS]:
            yield f"Too few runs for an interval, which needs {FEWEST_RUNS}: {_some(few)}."
        if any(FEWEST_RUNS <= len(g.runs) < ENOUGH_RUNS for g in self.scored):
            yield f"With fewer than {ENOUGH_RUNS} runs in a group, bootstrap intervals come out too narrow."
        yield from self._budget_notes()
        models = [(g, {run.result.reward_model for run in g.runs}) for g in self.scored if len(g.runs) > 1]
        if shared := [g.label for g, files in models if len(files) == 1 and None not in files]:
            yield (
                f"All runs share one reward model within: {_some(shared)}. "
                "Their intervals show the noise of training, not differences between people."
            )
        for group in self.scored:
            if keys := [key for key in differing_keys(group.runs) if not key.endswith(grouping.BUDGETS)]:
                yield f"{group.label} pools runs whose settings differ: {_some(keys)}."
            elif len({run.result.seed for run in group.runs}) < len(group.runs):
                yield f"{group.label} repeats a seed, so its runs are not independent and its intervals too narrow."
        if len(self.drawn) < len(self.scored) and self.metrics:
            yield f"Figures show {len(self.drawn)} of the {len(self.scored)} groups: the baseline and the best."
        yield from efficiency.notes(self.label_curves)

    def _budget_notes(self) -> Iterator[str]:
        for what, budgets in (("env steps", self.steps), ("labels", self.labels)):
            by_group = [(g.label, budgets(g)) for g in self.scored if any(budgets(g))]
            values = [value for _, group_values in by_group for value in group_values]
            if values and max(values) > 1.01 * min(values):
                yield f"Unequal budgets of {what}: {_some([f'{label} has {span(v)}' for label, v in by_group])}."

    @staticmethod
    def steps(group: Group) -> list[int]:
        return [run.result.env_steps for run in group.runs]

    @staticmethod
    def labels(group: Group) -> list[int]:
        return [run.result.labels.get("answered", 0) for run in group.runs]

    @staticmethod
    def statuses(group: Group) -> str:
        counts = Counter(run.result.status.replace("running", "running or killed") for run in group.unfinished)
        return ", ".join(f"{n} {status}" for status, n in counts.items())

    def as_text(self) -> str:
        versus = [f"P(beats {self.baseline.label})"] if self.baseline and len(self.scored) > 1 and self.metrics else []
        rows: list[list[object]] = [["", "runs", *self.key_metrics, *versus]]
        for i, group in enumerate(self.scored):
            summaries = [self.summaries[metric][i] for metric in self.key_metrics]
            cells = [with_interval(s.iqm) if s else "-" for s in summaries[:1]]
            cells += [number(s.iqm.value if s else None) for s in summaries[1:]]
            if versus:
                cells.append(with_interval(s.improvement) if (s := summaries[0]) and s.improvement else "-")
            rows.append([group.label, len(group.runs), *cells])
        head = f"{self.title}: IQM over runs of the final evaluation, with 95% bootstrap intervals."
        lines = [printable(head), aligned(rows)]
        if table := self.label_table():
            lines += ["Share by labels used: 0% is the untrained policy, 100% the reference.", aligned(table)]
        return "\n".join([*lines, *(printable(f"Note: {note}") for note in self.notes())])


def compare(runs: list[Run], by: Sequence[str] = (), baseline: str | None = None) -> list[Comparison]:
    keys = grouping.full_keys(by, runs)
    by_env = grouping.split(runs, lambda run: (run.result.env, run.result.env_id, run.result.env_backend))
    grouped = [grouping.group_runs(part, keys) for part in by_env]
    comparisons = [Comparison(groups, grouping.find_baseline(groups, baseline)) for groups in grouped]
    if baseline is not None and not any(comparison.baseline for comparison in comparisons):
        labels = [group.label for comparison in comparisons for group in comparison.scored]
        raise ConfigError(
            f"--baseline {baseline}: no group with a completed run has that name. {suggest(baseline, labels)}"
        )
    return comparisons
