"""What the benchmarks share: timing a real command, and printing a table."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

RUN = Path(__file__).parents[1] / "run.py"
REPORT_SEEDS = [0, 1, 2]
"""The defaults were tuned on seeds from 100 up, with eval.seed=1."""

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")


class Measured(NamedTuple):
    result: dict[str, Any]
    seconds: float
    memory_gb: list[float]
    """Resident memory of the command and its children, twice a second."""
    cpu_seconds: float


def watch(arguments: Sequence[str], scratch: Path, with_children: bool = True) -> tuple[float, list[float]]:
    """Run `experiments/run.py` as a user would. Returns its seconds and its memory."""
    start, memory = time.perf_counter(), []
    process = psutil.Popen(
        [sys.executable, str(RUN), *arguments],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"WANDB_DATA_DIR": str(scratch / ".wandb")},
        cwd=Path(__file__).parent,
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            measured = [process, *process.children(recursive=True)] if with_children else [process]
            memory.append(sum(p.memory_info().rss for p in measured) / 1e9)
            process.wait(0.5)
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments)} ended with exit code {process.returncode}")
    return time.perf_counter() - start, memory


def run_command(overrides: Sequence[str], keep: Path | None = None) -> Measured:
    """One run, by default in a folder that is deleted afterwards."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, before = keep or Path(scratch), sum(os.times()[2:4])
        seconds, memory = watch([*overrides, f"hydra.run.dir='{folder}'"], folder)
        return Measured(
            json.loads((folder / "result.json").read_text()), seconds, memory, sum(os.times()[2:4]) - before
        )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, each row as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
