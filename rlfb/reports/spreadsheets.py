"""A report's CSV files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from rlfb.data.search import StudyRecord
from rlfb.data.statistics import iqm
from rlfb.data.tables import write_table
from rlfb.reports import efficiency
from rlfb.reports.comparison import Comparison
from rlfb.reports.people import TABLE_NAMES, Verdicts

_ALWAYS = ("summary", "runs")
FILE_NAMES = tuple(f"{name}.csv" for name in (*_ALWAYS, "trials", "share_by_labels", *TABLE_NAMES))
Rows = Iterator[Sequence[object]]
"""The header first."""


def _with_bounds(*names: str) -> list[str]:
    return [f"{name}{end}" for name in names for end in ("", "_low", "_high")]


def _summary(comparisons: Sequence[Comparison]) -> Rows:
    estimates = _with_bounds("iqm", "mean", "p_improvement")
    yield ["env", "group", "metric", "better", "n_runs", "n_unfinished", *estimates, "baseline"]
    for c in comparisons:
        for i, group in enumerate(c.scored):
            for metric, summaries in c.summaries.items():
                if s := summaries[i]:
                    about = [c.title, group.label, metric, "higher" if c.sign(metric) > 0 else "lower"]
                    versus = [*s.improvement, c.baseline.label] if s.improvement and c.baseline else [None] * 4
                    yield [*about, s.n_runs, len(group.unfinished), *s.iqm, *s.mean, *versus]


def _runs(comparisons: Sequence[Comparison]) -> Rows:
    metrics = list(dict.fromkeys(metric for c in comparisons for metric in c.metrics))
    fields = ["seed", "status", "env_steps", "wall_seconds", "teacher", "error"]
    yield ["env", "group", "folder", *fields, "labels", *metrics, "drift_of", "drift_step", "drift_recovered"]
    for c in comparisons:
        for group in c.groups:
            for run in group.all_runs:
                result, drift = run.result, c.drifts.get(run)
                facts = [*(getattr(result, name) for name in fields), result.labels.get("answered")]
                hacking = [drift.what, drift.env_steps, drift.has_recovered] if drift else [None] * 3
                yield [
                    c.title,
                    group.label,
                    str(result.path),
                    *facts,
                    *map((result.final or {}).get, metrics),
                    *hacking,
                ]


def _shares(comparisons: Sequence[Comparison]) -> Rows:
    of_reference = ["reference", "reference_n_runs", "reference_env_steps", "untrained_return", "reference_return"]
    yield [
        "env",
        "curve",
        "group",
        "labels",
        "n_runs",
        "env_steps",
        *_with_bounds("share", "true_return"),
        *of_reference,
    ]
    for c in comparisons:
        for curve in c.label_curves:
            theirs: list[object] = [None] * len(of_reference)
            if reference := curve.reference:
                levels = iqm(efficiency.start_and_end(reference)).tolist()
                theirs = [reference.label, len(reference.runs), round(fmean(c.steps(reference))), *levels]
            for p in curve.points:
                ours = [p.group.label, p.n_labels, len(p.group.runs), round(fmean(c.steps(p.group)))]
                yield [c.title, curve.label, *ours, *(p.share or [None] * 3), *p.true_return, *theirs]


def _trials(studies: Sequence[StudyRecord]) -> Rows:
    objectives = list(dict.fromkeys(name for study in studies for name in study.objectives))
    keys = list(dict.fromkeys(key for study in studies for trial in study.trials for key in trial.values))
    yield ["study", "trial", "state", "seconds", "error", *objectives, *keys]
    for study in studies:
        for trial in study.trials:
            scores = dict(zip(study.objectives, trial.scores or (), strict=False))
            values = [str(value) if isinstance(value, list | dict) else value for value in map(trial.values.get, keys)]
            yield [
                study.name,
                trial.number,
                trial.state,
                trial.seconds,
                trial.error,
                *map(scores.get, objectives),
                *values,
            ]


def _verdicts(verdicts: Sequence[Verdicts], name: str) -> Rows:
    tables = [(one.title, table) for one in verdicts for table in one.tables if table.name == name]
    yield ["source", *(tables[0][1].header if tables else ())]
    yield from ([title, *row] for title, table in tables for row in table.rows)


def write_spreadsheets(
    out: Path, comparisons: Sequence[Comparison], studies: Sequence[StudyRecord] = (), verdicts: Sequence[Verdicts] = ()
) -> None:
    """An earlier report's file goes if this one has no rows for it."""
    tables = {
        "summary": _summary(comparisons),
        "runs": _runs(comparisons),
        "share_by_labels": _shares(comparisons),
        "trials": _trials(studies),
        **{name: _verdicts(verdicts, name) for name in TABLE_NAMES},
    }
    for name, (header, *rows) in tables.items():
        if rows or name in _ALWAYS:
            write_table(out / f"{name}.csv", list(map(str, header)), rows)
        else:
            (out / f"{name}.csv").unlink(missing_ok=True)
