"""A search in words and tables."""

from collections import Counter
from collections.abc import Iterator

from rlfb.data import statistics
from rlfb.data.search import StudyRecord
from rlfb.data.text import aligned, number, printable
from rlfb.reports.comparison import with_interval

_STATES = ("complete", "pruned", "failed", "running")


def title(study: StudyRecord) -> str:
    return f"Search for {study.label}" if study.label else "Search"


def overview(study: StudyRecord) -> str:
    counts = Counter[str](trial.state for trial in study.trials)
    states = ", ".join(f"{counts[state]} {state}" for state in _STATES if counts[state]) or "none begun"
    goals = " and ".join(f"{way} {name}" for name, way in study.objectives.items())
    states = states.replace("running", "running or stopped")
    return f"The study {study.name} is to {goals}. Of {study.n_trials} trials: {states}."


def shown(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else "null" if value is None else str(value)


def candidates_table(study: StudyRecord) -> list[list[str]]:
    """A column for each candidate: its scores, then its values."""
    candidates = study.candidates
    trials = [study.trial(candidate.trial) for candidate in candidates]
    rows = [["", *(c.name + " *" * bool(c.hyperparams) for c in candidates)]]
    for i, name in enumerate(study.objectives):
        if any(c.scores or c.errors for c in candidates):
            means = [statistics.estimate(statistics.mean, c.runs[:, i]) if c.scores else None for c in candidates]
            rows.append([f"{name}, fresh seeds", *(with_interval(mean) if mean else "-" for mean in means)])
        rows.append([f"{name}, in the search", *(number(t.scores[i]) if t.scores else t.state for t in trials)])
    for key in dict.fromkeys(key for trial in trials for key in trial.values):
        rows.append([key, *(shown(trial.values.get(key, "-")) for trial in trials)])
    return rows if candidates else []


def notes(study: StudyRecord) -> Iterator[str]:
    seeds = sorted({seed for c in study.candidates for seed in (*c.scores, *c.errors)})
    defaults = next((c for c in study.candidates if c.trial == 0 and c.scores), None)
    if not study.winners:
        yield "There is no winner yet." if study.complete else "No trial has completed."
    elif not seeds:
        yield "* is the best in the search. It was not run on fresh seeds, so its score is partly luck."
    elif len(study.objectives) > 1:
        yield f"* is unbeaten on the fresh seeds {', '.join(map(str, seeds))}."
    else:
        winner, name = study.winners[0], next(iter(study.objectives))
        told = f"{name} {number(winner.runs.mean())} on the fresh seeds {', '.join(map(str, seeds))}"
        if winner is defaults:
            yield f"* No trial beat the defaults, which have {told}."
        else:
            yield f"* The winner is {winner.name}, with {told}."
            if defaults and (study.signs * winner.runs).min() <= (study.signs * defaults.runs).max():
                yield "Its runs overlap with those of the defaults, so the gain may be noise."
    for candidate in study.candidates:
        for seed, error in list(candidate.errors.items())[:1]:
            yield f"{candidate.name.capitalize()} cannot win, since it failed with seed {seed}: {error}"
    for cause, n in Counter(trial.error for trial in study.trials if trial.state == "failed").most_common(5):
        yield f"{n} failed: {cause}"


def as_text(study: StudyRecord) -> str:
    table = [aligned(rows)] if (rows := candidates_table(study)) else []
    return "\n".join(
        [printable(f"{study.label}: " * bool(study.label) + overview(study)), *table, *map(printable, notes(study))]
    )
