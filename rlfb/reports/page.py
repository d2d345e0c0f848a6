"""Writing a report: one self-contained page, beside its CSV files and the figures for a paper."""

import base64
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from rlfb import registry
from rlfb.data.files import write_text
from rlfb.data.search import StudyRecord
from rlfb.data.text import number
from rlfb.errors import RlfbError
from rlfb.protocols import Panel
from rlfb.reports import search
from rlfb.reports.comparison import Comparison, span
from rlfb.reports.curves import learning_curve, share_by_labels
from rlfb.reports.figures import save, styled
from rlfb.reports.runs import PLOTTED, REPORT_MARK, Found
from rlfb.reports.spreadsheets import FILE_NAMES, write_spreadsheets
from rlfb.reports.visits import visit_maps

PAGE = "report.html"
MAX_VIDEO_BYTES, MAX_ALL_VIDEO_BYTES = 2**23, 2**26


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
        self.written += save(panel.figure, self.out / "figures", stem)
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


def write_report(out: Path, title: str, comparisons: Sequence[Comparison], found: Found) -> Path:
    """Replaces an earlier report in `out`, and nothing else."""
    mark = out / REPORT_MARK
    ours = (PAGE, *FILE_NAMES, "figures")
    if not mark.is_file() and (taken := [name for name in ours if (out / name).exists()]):
        raise RlfbError(f"{out} has a {taken[0]} that rlfb did not write. Choose another --out.")
    if any((out / name).is_symlink() for name in (*ours, REPORT_MARK)):
        raise RlfbError(f"{out} has a link where the report would be written. Choose another --out.")
    (out / "figures").mkdir(parents=True, exist_ok=True)
    mark.touch()
    writer = _Writer(out)
    with styled():
        sections = [writer.section(c, f"{i + 1}_" * (len(comparisons) > 1)) for i, c in enumerate(comparisons)]
        searches = [writer.search(study, f"search{i + 1}_") for i, study in enumerate(found.studies)]
    for stale in set(mark.read_text("utf-8").split()) - set(writer.written):
        (out / "figures" / Path(stale).name).unlink(missing_ok=True)
    write_text(mark, "\n".join(writer.written))
    write_spreadsheets(out, comparisons, found.studies, found.verdicts)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("rlfb.reports"), autoescape=True, trim_blocks=True)
    templates.filters |= {"number": number, "span": span}
    content = {"title": title, "sections": sections, "searches": searches, "found": found}
    write_text(out / PAGE, templates.get_template(PAGE).render(content))
    return out / PAGE
