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


def run_command(overrides: Sequence[str]) -> Measured:
    """Run `experiments/run.py` as a user would, in a folder that is deleted afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        start, memory = time.perf_counter(), []
        command = [sys.executable, str(RUN), *overrides, f"hydra.run.dir='{folder}'"]
        process = psutil.Popen(
            command, stdout=subprocess.DEVNULL, env=os.environ | {"WANDB_DATA_DIR": folder}, cwd=Path(__file__).parent
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                memory.append(sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]) / 1e9)
                process.wait(0.5)
        seconds = time.perf_counter() - start
        result = json.loads(Path(folder, "result.json").read_text())
    if result["status"] != "completed":
        raise RuntimeError(f"{' '.join(overrides)}: {result['error']}")
    return Measured(result, seconds, memory)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, each row as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
