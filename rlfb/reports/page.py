"""Writing a report: one self-contained page, CSV files, and the figures for a paper."""

import base64
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import jinja2
import matplotlib

from rlfb import registry
from rlfb.data.files import replacing, write_text
from rlfb.data.plots import STYLE
from rlfb.data.search import StudyRecord
from rlfb.data.statistics import iqm
from rlfb.data.tables import write_table
from rlfb.data.text import number
from rlfb.errors import RlfbError
from rlfb.protocols import Panel
from rlfb.reports import efficiency, search
from rlfb.reports.comparison import Comparison, span
from rlfb.reports.curves import learning_curve, share_by_labels
from rlfb.reports.people import TABLE_NAMES, Verdicts
from rlfb.reports.runs import PLOTTED, REPORT_MARK, Found
from rlfb.reports.visits import visit_maps

PAGE, SHARES = "report.html", "share_by_labels.csv"
MAX_VIDEO_BYTES, MAX_ALL_VIDEO_BYTES = 2**23, 2**26
_METADATA = {"svg": {"Date": None, "Creator": None, "Type": None, "Format": None}, "pdf": {"CreationDate": None}}


class Embedded(NamedTuple):
    caption: str
    source: str | None


def _data_uri(path: Path, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


class _Writer:
    def __init__(self, out: Path) -> None:
        self.out, self.video_bytes = out, 0
        self.written: list[str] = []

    def figure(self, prefix: str, panel: Panel) -> Embedded:
        stem = prefix + re.sub(r"[^\w-]", "_", panel.name, flags=re.ASCII)[:80]
        stem += f"_{len(self.written)}" * (f"{stem}.svg" in self.written)
        for kind, metadata in _METADATA.items():
            with replacing(self.out / "figures" / f"{stem}.{kind}") as partial:
                panel.figure.savefig(partial, format=kind, metadata=metadata)
            panel.figure.set_layout_engine("none")  # laid out once, for both
            self.written.append(f"{stem}.{kind}")
        return Embedded(panel.caption, _data_uri(self.out / "figures" / f"{stem}.svg", "image/svg+xml"))

    def videos(self, comparison: Comparison) -> Iterator[Embedded]:
        for group in comparison.drawn:
            run = group.typical()
            path, caption = run.folder.videos / "after.mp4", f"{group.label}, seed {run.result.seed}"
            # A link in someone's run folder must not put another of this machine's files into a page that gets shared.
            if path.is_file() and path.resolve().is_relative_to(run.folder.path.resolve()):
                size = path.stat().st_size
                fits = size <= MAX_VIDEO_BYTES and self.video_bytes + size <= MAX_ALL_VIDEO_BYTES
                self.video_bytes += size * fits
                yield Embedded(caption, _data_uri(path, "video/mp4") if fits else None)

    def section(self, comparison: Comparison, prefix: str) -> dict[str, Any]:
        main = [f"eval/{metric}" for metric in comparison.key_metrics]
        logged = (name for g in comparison.drawn for run in g.runs for name in run.curves if name.startswith(PLOTTED))
        columns = dict.fromkeys([*main, *logged])
        shares = share_by_labels(comparison.label_curves)
        curves = {
            name: self.figure(prefix, panel) for name in columns if (panel := learning_curve(comparison.drawn, name))
        }
        notes, panels = list(comparison.notes()), []
        try:
            panels = [self.figure(prefix, panel) for panel in visit_maps(comparison.drawn)]
            env = registry.COMPONENTS["env"].get(comparison.result.env) if comparison.drawn else None
            if env and hasattr(env.factory, "panels"):
                panels += [self.figure(prefix, panel) for panel in env.factory.panels(comparison.drawn)]
        except Exception as error:  # from a damaged trace or a plugin: the rest of the report stands
            notes.append(f"The env's own figures are missing: {type(error).__name__}: {error}")
        return {
            "comparison": comparison,
            "notes": notes,
            "curves": [figure for name, figure in curves.items() if name in main],
            "more_curves": [figure for name, figure in curves.items() if name not in main],
            "shares": shares and self.figure(prefix, shares),
            "panels": panels,
            "videos": list(self.videos(comparison)),
        }

    def search(self, study: StudyRecord, prefix: str) -> dict[str, Any]:
        from rlfb.reports.search_figures import panels

        notes, figures = [*filter(None, [study.notice]), *search.notes(study)], []
        try:
            figures = [(is_slice, self.figure(prefix, panel)) for is_slice, panel in panels(study)]
        except (ValueError, KeyError, TypeError) as error:
            notes.append(f"The figures are missing, since the record is damaged: {type(error).__name__}: {error}")
        return {
            "title": search.title(study),
            "overview": search.overview(study),
            "notes": notes,
            "table": search.candidates_table(study),
            "files": [winner.hyperparams for winner in study.winners],
            "figures": [figure for is_slice, figure in figures if not is_slice],
            "slices": [figure for is_slice, figure in figures if is_slice],
        }


def _write_trials(path: Path, studies: Sequence[StudyRecord]) -> None:
    objectives = list(dict.fromkeys(name for study in studies for name in study.objectives))
    keys = list(dict.fromkeys(key for study in studies for trial in study.trials for key in trial.values))
    rows = [
        [study.name, trial.number, trial.state, trial.seconds, trial.error]
        + [dict(zip(study.objectives, trial.scores or (), strict=False)).get(name) for name in objectives]
        + [str(value) if isinstance(value := trial.values.get(key), list | dict) else value for key in keys]
        for study in studies
        for trial in study.trials
    ]
    if rows:
        write_table(path, ["study", "trial", "state", "seconds", "error", *objectives, *keys], rows)
    else:
        path.unlink(missing_ok=True)


def _write_verdicts(out: Path, verdicts: Sequence[Verdicts]) -> None:
    for name in TABLE_NAMES:
        if tables := [(one.title, table) for one in verdicts for table in one.tables if table.name == name]:
            rows = [[title, *row] for title, table in tables for row in table.rows]
            write_table(out / f"{name}.csv", ["source", *tables[0][1].header], rows)
        else:
            (out / f"{name}.csv").unlink(missing_ok=True)


def _write_tables(out: Path, comparisons: Sequence[Comparison]) -> None:
    estimates = [f"{name}{end}" for name in ("iqm", "mean", "p_improvement") for end in ("", "_low", "_high")]
    header = ["env", "group", "metric", "better", "n_runs", "n_unfinished", *estimates, "baseline"]
    rows: list[list[object]] = []
    for c in comparisons:
        for i, group in enumerate(c.scored):
            for metric, summaries in c.summaries.items():
                if s := summaries[i]:
                    about = [c.title, group.label, metric, "higher" if c.sign(metric) > 0 else "lower"]
                    versus = [*s.improvement, c.baseline.label] if s.improvement and c.baseline else [None] * 4
                    rows.append([*about, s.n_runs, len(group.unfinished), *s.iqm, *s.mean, *versus])
    write_table(out / "summary.csv", header, rows)

    metrics = list(dict.fromkeys(metric for c in comparisons for metric in c.metrics))
    fields = ["seed", "status", "env_steps", "wall_seconds", "teacher", "error"]
    rows = [
        [c.title, group.label, str(r.path), *(getattr(r, name) for name in fields), r.labels.get("answered")]
        + [(r.final or {}).get(metric) for metric in metrics]
        + ([drift.what, drift.env_steps, drift.has_recovered] if (drift := c.drifts.get(run)) else [None] * 3)
        for c in comparisons
        for group in c.groups
        for run, r in ((run, run.result) for run in group.all_runs)
    ]
    hacking = ["drift_of", "drift_step", "drift_recovered"]
    write_table(out / "runs.csv", ["env", "group", "folder", *fields, "labels", *metrics, *hacking], rows)


def _write_shares(path: Path, comparisons: Sequence[Comparison]) -> None:
    estimates = [f"{name}{end}" for name in ("share", "true_return") for end in ("", "_low", "_high")]
    about_reference = ["reference", "reference_n_runs", "reference_env_steps", "untrained_return", "reference_return"]
    rows: list[list[object]] = []
    for c in comparisons:
        for curve in c.label_curves:
            theirs: list[object] = [None] * len(about_reference)
            if reference := curve.reference:
                levels = iqm(efficiency.start_and_end(reference)).tolist()
                theirs = [reference.label, len(reference.runs), round(fmean(c.steps(reference))), *levels]
            for p in curve.points:
                ours = [p.group.label, p.n_labels, len(p.group.runs), round(fmean(c.steps(p.group)))]
                rows.append([c.title, curve.label, *ours, *(p.share or [None] * 3), *p.true_return, *theirs])
    if rows:
        write_table(
            path, ["env", "curve", "group", "labels", "n_runs", "env_steps", *estimates, *about_reference], rows
        )
    else:
        path.unlink(missing_ok=True)


def write_report(out: Path, title: str, comparisons: Sequence[Comparison], found: Found) -> Path:
    """Replaces an earlier report in `out`, and nothing else."""
    mark = out / REPORT_MARK
    ours = (PAGE, "summary.csv", "runs.csv", "trials.csv", SHARES, *(f"{name}.csv" for name in TABLE_NAMES), "figures")
    if not mark.is_file() and (taken := [name for name in ours if (out / name).exists()]):
        raise RlfbError(f"{out} has a {taken[0]} that rlfb did not write. Choose another --out.")
    if any((out / name).is_symlink() for name in (*ours, REPORT_MARK)):
        raise RlfbError(f"{out} has a link where the report would be written. Choose another --out.")
    (out / "figures").mkdir(parents=True, exist_ok=True)
    mark.touch()
    writer = _Writer(out)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        sections = [writer.section(c, f"{i + 1}_" * (len(comparisons) > 1)) for i, c in enumerate(comparisons)]
        searches = [writer.search(study, f"search{i + 1}_") for i, study in enumerate(found.studies)]
    for stale in set(mark.read_text("utf-8").split()) - set(writer.written):
        (out / "figures" / Path(stale).name).unlink(missing_ok=True)
    write_text(mark, "\n".join(writer.written))
    _write_tables(out, comparisons)
    _write_shares(out / SHARES, comparisons)
    _write_trials(out / "trials.csv", found.studies)
    _write_verdicts(out, found.verdicts)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("rlfb.reports"), autoescape=True, trim_blocks=True)
    templates.filters |= {"number": number, "span": span}
    content = {"title": title, "sections": sections, "searches": searches, "found": found}
    write_text(out / PAGE, templates.get_template(PAGE).render(content))
    return out / PAGE
