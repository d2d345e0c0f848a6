"""Running the best trials again on fresh seeds, and writing down the winner. These runs are not trials."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import yaml

from rlfb.data.files import write_text
from rlfb.data.search import Candidate, StudyRecord, TrialRecord, unbeaten
from rlfb.data.text import number, printable
from rlfb.sweeps.slots import Step, Work
from rlfb.sweeps.study import Study

FRESH_SEEDS_FROM = 1000


def fresh_seeds(study: Study) -> list[int]:
    first = (max(study.seeds) // FRESH_SEEDS_FROM + 1) * FRESH_SEEDS_FROM
    return [(first + i) % 2**32 for i in range(study.settings.confirm_seeds)]


def _best(record: StudyRecord, n: int) -> list[TrialRecord]:
    """Distinct trials other than the defaults: the top ones, the quicker learner first, or some along the front."""
    if len(record.objectives) == 1:
        ranked = sorted(
            record.complete,
            key=lambda t: tuple(-record.signs[0] * np.array([*(t.scores or ()), np.mean([*t.curve.values()] or [0])])),
        )
    else:
        ranked = record.front()
    distinct: list[TrialRecord] = []
    for trial in ranked:
        if all(trial.values != other.values for other in [record.trial(0), *distinct]):
            distinct.append(trial)
    if len(record.objectives) == 1 or len(distinct) <= n:
        return distinct[:n]
    return [distinct[round(at)] for at in np.linspace(0, len(distinct) - 1, n)]


def confirmations(study: Study) -> Iterator[Work]:
    record = study.record()
    if not (record.complete and study.settings.confirm_trials):
        return
    trials = [record.trial(0), *_best(record, study.settings.confirm_trials)]
    study.candidates = [_candidate(study, trial) for trial in trials]
    for seed in fresh_seeds(study):
        for trial, candidate in zip(trials, study.candidates, strict=True):
            yield _confirm(study, trial, candidate, seed)


def _candidate(study: Study, trial: TrialRecord) -> Candidate:
    return Candidate(trial=trial.number, folder=f"{study.slug}/confirm/trial_{trial.number}".lstrip("/"))


def _confirm(study: Study, trial: TrialRecord, candidate: Candidate, seed: int) -> Work:
    folder = study.root / candidate.folder / f"seed_{seed}"
    outcome = yield Step(partial(study.problem.run, trial.values, seed, folder, study.name, candidate.name, False))
    if isinstance(scores := study.scores_of(outcome), str):
        candidate.errors[seed], told = scores, f"failed: {scores}"
    else:
        candidate.scores[seed], told = scores, ", ".join(map(number, scores))
        candidate.scores = dict(sorted(candidate.scores.items()))
    print(
        printable(f"[confirm] {study.problem.label} {candidate.name}, seed {seed}: {told}".replace("  ", " ")),
        flush=True,
    )


def crown(study: Study) -> None:
    """Write the winner's `hyperparams` file; with several objectives, that of each candidate that no other beats."""
    record = study.record()
    if not study.settings.confirm_trials:
        trials = record.front() if len(record.objectives) > 1 else record.front()[:1]
        study.candidates = winners = [_candidate(study, trial) for trial in trials]
    else:
        sound = [candidate for candidate in study.candidates if candidate.scores and not candidate.errors]
        gains = np.array([record.signs * candidate.runs.mean(0) for candidate in sound])
        winners = [sound[i] for i in unbeaten(gains)]
        winners = winners[:1] if len(record.objectives) == 1 else winners  # in a tie, the defaults stay
    for winner in winners:
        stem = "best" if len(record.objectives) == 1 else f"trial_{winner.trial}"
        winner.hyperparams = f"hyperparams/{stem}{f'_{study.slug}' * bool(study.slug)}.yaml"
        path, content = study.root / winner.hyperparams, study.problem.export(record.trial(winner.trial).values)
        path.parent.mkdir(exist_ok=True)
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True).replace("${", "\\${")
        write_text(path, f"# From trial {winner.trial} of the study {printable(study.name)}.\n{text}")
