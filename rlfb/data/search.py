"""`search.json`: what a search has tried and found, so that a report needs neither its storage nor its code."""

import json
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from rlfb.data.files import write_text
from rlfb.data.guarded import read_json, reading
from rlfb.errors import check_version

FILE_NAME, FORMAT_VERSION = "search.json", 1
Direction = Literal["maximize", "minimize"]


def unbeaten(gains: np.ndarray) -> list[int]:
    """The rows that no other beats in one column without losing in another."""
    return [i for i, own in enumerate(gains) if not ((gains >= own).all(1) & (gains > own).any(1)).any()]


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class TrialRecord(_Record):
    number: int
    state: Literal["running", "complete", "pruned", "failed"]
    values: dict[str, Any]
    """By config key."""
    params: dict[str, Any]
    """By the names of the study's `distributions`."""
    scores: list[float] | None
    """One for each objective, if it is complete."""
    curve: dict[int, float]
    """What it has reported, by env step."""
    error: str | None
    seconds: float
    """That its runs have held a slot."""


class Candidate(_Record):
    """A trial's values, on seeds that the search has not used."""

    trial: int
    folder: str
    """Of its runs, in the sweep folder."""
    scores: dict[int, list[float]] = {}
    """By seed."""
    errors: dict[int, str] = {}
    hyperparams: str | None = None
    """Its file in the sweep folder, if it has won."""

    @property
    def name(self) -> str:
        return f"trial {self.trial}" if self.trial else "defaults"

    @property
    def runs(self) -> np.ndarray:
        """[runs, objectives]"""
        return np.array(list(self.scores.values()))


class StudyRecord(_Record):
    name: str
    label: str
    """What tells it from the sweep's other studies, such as a condition."""
    notice: str | None
    objectives: dict[str, Direction] = Field(min_length=1)
    n_trials: int
    seeds: list[int]
    distributions: dict[str, str]
    """As Optuna's JSON."""
    trials: list[TrialRecord]
    candidates: list[Candidate]

    @model_validator(mode="after")
    def _is_whole(self) -> StudyRecord:
        scores = [t.scores for t in self.complete] + [s for c in self.candidates for s in c.scores.values()]
        if any(score is None or len(score) != len(self.objectives) for score in scores):
            raise ValueError("it needs one score for each objective")
        if {c.trial for c in self.candidates} - {t.number for t in self.trials}:
            raise ValueError("a candidate is not among its trials")
        return self

    @property
    def complete(self) -> list[TrialRecord]:
        return [trial for trial in self.trials if trial.state == "complete"]

    @property
    def winners(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.hyperparams]

    @property
    def signs(self) -> np.ndarray:
        return np.array([1 if direction == "maximize" else -1 for direction in self.objectives.values()])

    def trial(self, number: int) -> TrialRecord:
        return next(trial for trial in self.trials if trial.number == number)

    def front(self) -> list[TrialRecord]:
        """The unbeaten trials, from the best in the first objective down."""
        trials = sorted(self.complete, key=lambda trial: tuple(-self.signs * trial.scores))
        gains = self.signs * np.reshape([trial.scores for trial in trials], (-1, len(self.signs)))
        return [trials[i] for i in unbeaten(gains)]


def write_search(folder: Path, studies: list[StudyRecord]) -> None:
    content = {"format_version": FORMAT_VERSION, "studies": [study.model_dump(mode="json") for study in studies]}
    write_text(folder / FILE_NAME, json.dumps(content) + "\n")


def read_search(folder: Path) -> list[StudyRecord]:
    with reading(path := folder / FILE_NAME):
        content = read_json(path)
        check_version(path, content.get("format_version"), FORMAT_VERSION)
        return [StudyRecord.model_validate(study) for study in content["studies"]]
