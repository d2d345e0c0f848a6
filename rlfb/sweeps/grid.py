"""One job for each combination of the swept values."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig

from rlfb.config.hydra_private import combinations, outcome_of
from rlfb.data.folder import Result
from rlfb.errors import ConfigError, RlfbError
from rlfb.training.launch import check_job


class Grid:
    """Making one checks every job. It is refused only if they all are."""

    def __init__(self, overrides: list[Override], compose: Callable[[list[str]], DictConfig]) -> None:
        self.jobs = combinations(overrides)
        self.outcomes: dict[int, Any] = {}
        verdicts: dict[tuple[str, ...], ConfigError | None] = {}
        for number, lines in enumerate(self.jobs):
            # Composing is slow, and jobs that differ only in a valid seed are all refused or none.
            key = tuple(
                line for line in lines if not (line.startswith("seed=") and line[5:].isdigit() and len(line) < 15)
            )
            if key not in verdicts:
                verdicts[key] = _refusal(compose, lines)
            self.outcomes |= {number: verdicts[key]} if verdicts[key] else {}
        if len(self.outcomes) == len(self.jobs):
            raise ConfigError(*dict.fromkeys(problem for error in self.outcomes.values() for problem in error.args))

    def run(self, launcher: Launcher, folder: Path, numbers_folders: bool) -> None:
        """Raises if any job did not complete."""
        accepted = {number: list(lines) for number, lines in enumerate(self.jobs) if number not in self.outcomes}
        for number, lines in enumerate(self.jobs):
            refusal = f"\n  refused: {self.outcomes[number]}" if number in self.outcomes else ""
            print(f"[job {number}] {' '.join(lines)}{refusal}", flush=True)
        batch = [lines + [f"hydra.sweep.subdir={number}"] * numbers_folders for number, lines in accepted.items()]
        try:
            self.outcomes |= dict(zip(accepted, map(outcome_of, launcher.launch(batch, 0)), strict=True))
        except Exception as error:  # submitit's, about a job that left no result, or could not be submitted
            raise RlfbError(
                f"{error}\nThe other jobs go on. To collect or finish them, repeat this with hydra.sweep.dir={folder}."
            ) from error

        shared, failures = set.intersection(*map(set, self.jobs)), []
        print(f"Sweep in {folder}:")
        for number, lines in enumerate(self.jobs):
            outcome = self.outcomes[number]
            told = outcome.one_line() if isinstance(outcome, Result) else f"failed: {outcome}"
            print(f"  job {number}", *(line for line in lines if line not in shared), f"- {told}", flush=True)
            failures += [f"Job {number} {told}"] * (not isinstance(outcome, Result) or outcome.status != "completed")
        if failures:
            raise RlfbError(f"Not every job completed. {failures[0]}")


def _refusal(compose: Callable[[list[str]], DictConfig], lines: Sequence[str]) -> ConfigError | None:
    try:
        check_job(compose(list(lines)))
    except ConfigError as error:
        return error
    return None
