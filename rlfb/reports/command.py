"""`rlfb report`, and the table with which a sweep ends."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rlfb.data.files import default_place
from rlfb.data.text import printable
from rlfb.errors import RlfbError
from rlfb.reports import search
from rlfb.reports.comparison import compare
from rlfb.reports.runs import read_runs


def print_comparison(folder: Path) -> None:
    if folder.is_dir() and (runs := read_runs([folder])[0]):
        print("", *(comparison.as_text() for comparison in compare(runs)), sep="\n")
        print(f"For the full comparison: rlfb report {shlex.quote(str(folder))}", flush=True)


def report(roots: Sequence[Path], out: Path | None, by: Sequence[str], baseline: str | None, to_wandb: bool) -> None:
    runs, skipped, studies, verdicts = found = read_runs(roots)
    for reason in skipped:
        print(printable(f"Skipped: {reason}"))
    if not (runs or studies or verdicts):
        raise RlfbError(f"There is no run to report on in {', '.join(map(str, roots))}.")
    comparisons = compare(runs, by, baseline)
    print(
        *map(search.as_text, studies),
        *(v.as_text() for v in verdicts),
        *(c.as_text() for c in comparisons),
        sep="\n\n",
        flush=True,
    )

    from rlfb.reports import page, wandb_report

    title = ", ".join(root.resolve().name for root in roots[:3]) + f" and {len(roots) - 3} more" * (len(roots) > 3)
    out = out or default_place(roots[0] / "report", roots[0])
    print(f"Report: {page.write_report(out, title, comparisons, found)}", flush=True)
    if to_wandb:
        if advice := wandb_report.sync_advice(runs):
            print(advice, flush=True)
        print(f"W&B report: {wandb_report.publish(title, comparisons)}")
