"""What people said in a study or a ranking."""

import itertools
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlfb.data import ratings
from rlfb.data.clips import Choice
from rlfb.data.label_sets import SHARE_OF_FIRST, agreement, tally, usable
from rlfb.data.labels import Answer, LabelStore
from rlfb.data.statistics import Estimate
from rlfb.data.text import aligned, number, printable
from rlfb.errors import RlfbError

TABLE_NAMES = ("ratings", "win_rates", "conditions", "agreement")


class Table(NamedTuple):
    name: str
    caption: str
    header: list[str]
    rows: list[list[Any]]

    @property
    def cells(self) -> list[list[str]]:
        return [[number(c, 3) if c is None or isinstance(c, float) else str(c) for c in row] for row in self.rows]


class Verdicts(NamedTuple):
    title: str
    notes: list[str]
    tables: list[Table]

    def as_text(self) -> str:
        tables = [f"{table.caption}\n{aligned([table.header, *table.cells])}" for table in self.tables]
        return "\n".join([printable(self.title), *tables, *(printable(f"Note: {note}") for note in self.notes)])


def _votes(answers: list[Answer]) -> dict[Any, float]:
    return tally((answer.query, SHARE_OF_FIRST[answer.choice]) for answer in answers)


def _pooled(shares: list[tuple[float | None, int]]) -> list[Any]:
    n = sum(count for _, count in shares)
    return [sum((share or 0) * count for share, count in shares) / n if n else None, n]


def _study_tables(conditions: list[str], given: list[Answer]) -> Iterator[Table]:
    by_person: dict[str, dict[str, list[Answer]]] = {condition: defaultdict(list) for condition in conditions}
    for answer in given:
        by_person[answer.condition][answer.participant] += [answer] * (answer.choice != Choice.SKIP)
    votes = {c: {name: _votes(own) for name, own in people.items()} for c, people in by_person.items()}
    rows = []
    for condition, people in votes.items():
        own = [answer for answer in given if answer.condition == condition]
        seconds, choices = [a.seconds for a in own if a.seconds is not None], [a.choice for a in own]
        between = _pooled([agreement(*two) for two in itertools.combinations(people.values(), 2)])
        counts = len(people), len(own), choices.count(Choice.TIE), choices.count(Choice.SKIP)
        rows.append([condition or "-", *counts, float(np.median(seconds)) if seconds else None, *between])
    header = ["condition", "people", "answers", "equal", "can't tell", "median seconds", "agreement", "comparisons"]
    yield Table("conditions", "Agreement between people: how often two prefer the same clip of a pair.", header, rows)

    rows = []
    for (one, ours), (other, theirs) in itertools.combinations(votes.items(), 2):
        same = [agreement(ours[name], theirs[name]) for name in ours if name in theirs]
        others = [agreement(ours[a], theirs[b]) for a in ours for b in theirs if a != b]
        each = [share for share, _ in same if share is not None]
        rows.append([one, other, *_pooled(same), min(each, default=None), max(each, default=None), _pooled(others)[0]])
    if rows:
        header = ["condition", "and", "same person", "comparisons", "least", "most", "different people"]
        yield Table(
            "agreement", "Agreement between conditions, with the least and the most of any person.", header, rows
        )


def _ranking_tables(agents: list[str], all_players: list[list[int]], answers: list[Answer]) -> Iterator[Table]:
    by_pair = defaultdict(list)
    for answer in answers:
        by_pair[answer.query].append(SHARE_OF_FIRST[answer.choice])
    players, shares = np.array(all_players)[list(by_pair)], np.array([np.mean(votes) for votes in by_pair.values()])

    def record(agent: int, against: np.ndarray) -> list[Any]:
        own = np.where(players[:, 0] == agent, shares, 1 - shares)[(players == agent).any(1) & against]
        return [len(own), *(ratings.win_rate(own) if len(own) else Estimate(None, None, None))]  # type: ignore[arg-type]

    estimates = ratings.rating_estimates(players, shares, len(agents))
    order = sorted(range(len(agents)), key=lambda agent: -estimates[agent].value)
    rows = [[agents[i], *estimates[i], *record(i, np.array(True))] for i in order if i in players]
    header = ["agent", "rating", "rating low", "rating high", "pairs", "win rate", "win rate low", "win rate high"]
    yield Table("ratings", "Ratings, on the Elo scale, and win rates, with 95% intervals.", header, rows)
    rows = [[agents[i], agents[j], *record(i, (players == j).any(1))] for i, j in itertools.combinations(order, 2)]
    if len(rows) > 1:
        yield Table("win_rates", "Head to head.", ["agent", "against", *header[4:]], rows)


def read_verdicts(path: Path) -> Verdicts:
    with closing(LabelStore(path)) as store:
        try:
            about, practice, answers = store.about(), store.practice(), store.answers()
            if about.get("kind") not in ("study", "ranking"):
                raise RlfbError(f"{path.parent} is not a run folder, a study or a ranking.")
            given, counted = [answer for answer in answers if answer.query not in practice], usable(store, answers)
            n_open = len(store) - len(practice) - len({answer.query for answer in given})
            notes = [about.get("notice"), f"{n_open} pairs have no answer." * bool(n_open)]
            notes.append("Some of these answers are simulated." * any(answer.simulated for answer in given))
            tables = list(_study_tables(list(about["conditions"]), given))
            if about["kind"] == "ranking" and counted:
                tables = [*_ranking_tables(about["agents"], about["players"], counted), *tables]
                notes.append("Intervals are over episodes of these agents. They say nothing of other training seeds.")
        except (sqlite3.Error, KeyError, TypeError, ValueError, IndexError) as error:
            raise RlfbError(f"{path} is damaged: {error}") from error
    return Verdicts(f"The {about['kind']} {path.parent}", [note for note in notes if note], tables)
