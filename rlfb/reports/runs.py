"""Finding run folders and reading them."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlfb.data import drift, labels, search
from rlfb.data.folder import RANKINGS, RunFolder
from rlfb.data.groups import Run
from rlfb.data.guarded import reading
from rlfb.data.nested import flatten
from rlfb.data.tables import Row, as_python_writes, read_records
from rlfb.errors import RlfbError
from rlfb.reports.people import Verdicts, read_verdicts

_SIGNS_OF_A_RUN = {"run.json", "result.json", "metrics.csv", "config.yaml"}
PLOTTED = ("eval/", drift.LEARNED, drift.TRUE, drift.AGREEMENT)
REPORT_MARK = ".rlfb-report"
"""A file that marks a folder as written by `rlfb report`."""


def _candidates(root: Path) -> Iterator[Path]:
    """Folders that look like runs, searches or studies, and those directly in `root` that hold none."""
    seen = set()
    empty = {path for path in root.iterdir() if path.is_dir() and not path.name.startswith(".")}
    for place, folders, files in os.walk(root, followlinks=True):
        path, is_run = Path(place), bool({*_SIGNS_OF_A_RUN, search.FILE_NAME, labels.FILE_NAME}.intersection(files))
        is_end = is_run or REPORT_MARK in files or path.resolve() in seen
        seen.add(path.resolve())
        folders[:] = [] if is_end else sorted((f for f in folders if f[0] != "."), key=lambda f: (len(f), f))
        empty -= {path, *path.parents} if is_end else set()
        if is_run:
            yield path
            if path == root:
                return
    yield from sorted(empty)


def read_curves(path: Path) -> dict[str, np.ndarray]:
    header, records = read_records(path, ["env_steps"])
    names = header if "env_steps" in header else [re.sub(r"[\s-]", "_", name.lower()) for name in header]
    curves = {}
    with reading(path):
        if short := [line for line, row in records if len(row) < len(names) or any(row[len(names) :])]:
            raise ValueError(f"line {short[0]} is cut short, or has too many cells")
        at = names.index("env_steps")
        steps = [Row(f"{path}, line {line}", {"env_steps": row[at]}).whole_number("env_steps") for line, row in records]
        for i, name in enumerate(names):
            if (name.startswith(PLOTTED) or name in drift.COLUMNS) and name != "eval/n_episodes":
                cells = {step: row[i] for step, (_, row) in zip(steps, records, strict=True) if row[i]}
                points = np.array([(step, float(as_python_writes(cells[step]))) for step in sorted(cells)])
                curves[name] = points[np.isfinite(points).all(1)].T if cells else points
    return {name: curve for name, curve in curves.items() if curve.size}


def read_run(path: Path) -> Run:
    folder = RunFolder(path)
    about, config, result = folder.about(), flatten(folder.read_config()), folder.read_result()
    if result.status == "completed" and not result.final:
        raise RlfbError(f"{path} says that it completed, but has no final evaluation.")
    overrides = about.get("overrides")
    typed = [str(o).lstrip("+~").partition("=")[0] for o in overrides] if isinstance(overrides, list) else []
    curves = read_curves(folder.metrics) if result.status == "completed" else {}
    return Run(result, str(about.get("id")), {str(key): value for key, value in config.items()}, typed, curves)


class Found(NamedTuple):
    runs: list[Run]
    skipped: list[str]
    """Why any other folders were."""
    studies: list[search.StudyRecord]
    verdicts: list[Verdicts]


def _confirmation_runs(folder: Path, studies: list[search.StudyRecord]) -> Iterator[tuple[Path, str]]:
    """With their roles. Trials were selected for luck, so only these compare: the winners, and in a lone study the
    defaults too."""
    for study in studies:
        for candidate in study.candidates:
            if candidate.hyperparams or (candidate.trial == 0 and len(studies) == 1):
                role = candidate.name if len(study.objectives) > 1 or not candidate.trial else "tuned"
                role = "tuned" if len(studies) > 1 and len(study.objectives) == 1 else role
                for seed in sorted({*candidate.scores, *candidate.errors}):
                    path = folder / candidate.folder / f"seed_{seed}"
                    if (path / "run.json").exists() and path.resolve().is_relative_to(folder.resolve()):
                        yield path, role


def read_runs(roots: Sequence[Path]) -> Found:
    """The runs and searches in and under these folders."""
    runs: dict[str, Run] = {}
    found, seen = Found([], [], [], []), set()

    def take(path: Path, role: str = "") -> None:
        if path.resolve() in seen:
            return
        seen.add(path.resolve())
        try:
            if (path / search.FILE_NAME).exists():
                found.studies.extend(studies := search.read_search(path))
                for inner in _confirmation_runs(path, studies):
                    take(*inner)
                return
            if (path / labels.FILE_NAME).exists() and not any((path / name).exists() for name in _SIGNS_OF_A_RUN):
                found.verdicts.append(read_verdicts(path / labels.FILE_NAME))
                return
            for ranking in sorted((path / RANKINGS).glob(f"*/{labels.FILE_NAME}")):
                take(ranking.parent)
            run = read_run(path)
        except RlfbError as error:
            found.skipped.append(str(error))
            return
        run.role = role
        key = json.dumps([run.id, run.result.seed, run.result.condition, run.result.final, run.config], default=str)
        if runs.setdefault(key, run) is not run:
            found.skipped.append(f"{path} is a copy of {runs[key].result.path}.")

    for root in roots:
        if not root.is_dir():
            raise RlfbError(f"{root} is not a folder.")
        for path in list(_candidates(root)) or [root]:
            take(path)
    return found._replace(runs=list(runs.values()))
