"""Stored comparisons from any source, as offline fitting reads them."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from rlfb.data.clips import Choice, Query
from rlfb.data.guarded import reading
from rlfb.data.labels import CONDITION_NAME, Answer, LabelStore
from rlfb.data.spaces import from_json
from rlfb.data.transitions import is_obs_column
from rlfb.errors import RlfbError

SHARE_OF_FIRST = {Choice.FIRST: 1.0, Choice.SECOND: 0.0, Choice.TIE: 0.5}


class Label(NamedTuple):
    query: Callable[[], Query]
    """Clips are read when needed, since all of them together may not fit in memory."""
    choice: Choice
    participant: str | None
    pair: tuple[str, ...]
    """The sorted digests of its clips, so the same in every source and on either side."""
    is_swapped: bool
    """Whether the first clip is the second of `pair`."""

    @classmethod
    def of(cls, query: Callable[[], Query], choice: Choice, participant: str | None = None) -> Label:
        digests = []
        for clip in query()[1:]:
            names = sorted(name for name in clip.arrays if is_obs_column(name) or name == "action")
            digests.append(hashlib.sha256(b"".join(clip.arrays[name].tobytes() for name in names)).hexdigest())
        return cls(query, choice, participant, tuple(sorted(digests)), digests[0] > digests[1])

    def vote(self, share_of_first: float | None = None) -> float:
        """1 for the first clip of `pair` and 0 for the second: this label's own answer, or another to its query."""
        share = SHARE_OF_FIRST[self.choice] if share_of_first is None else share_of_first
        return 1 - share if self.is_swapped else share


class LabelSet(NamedTuple):
    spaces: dict[str, Any]
    """`observation_space` and `action_space`, as JSON."""
    labels: list[Label]
    """Without skips."""
    teachers: set[str]


def spaces_of(store: LabelStore) -> dict[str, Any]:
    with reading(f"the label store {store.path}"):
        both = {key: store.about()[key] for key in ("observation_space", "action_space")}
        for space in both.values():
            from_json(space)
    return both


def usable(store: LabelStore, answers: Iterable[Answer]) -> list[Answer]:
    practice = set(store.practice())
    return sorted((a for a in answers if a.choice != Choice.SKIP and a.query not in practice), key=lambda a: a.query)


def read_store(store: LabelStore) -> dict[str, LabelSet]:
    """By condition."""
    sets: dict[str, LabelSet] = {}
    blank = cache(lambda number: Label.of(partial(store.query, number), Choice.TIE))
    for answer in usable(store, store.answers()):
        if answer.condition and not re.fullmatch(CONDITION_NAME, answer.condition):
            raise RlfbError(f"{store.path} is damaged: {answer.condition!r} cannot be a condition's name.")
        if (found := sets.get(answer.condition)) is None:
            found = sets[answer.condition] = LabelSet(spaces_of(store), [], set())
        found.labels.append(blank(answer.query)._replace(choice=answer.choice, participant=answer.participant or None))
        found.teachers.add(answer.taught_by)
    return sets


def tally(votes: Iterable[tuple[Hashable, float]]) -> dict[Hashable, float]:
    """Each key's share of votes for the first clip. Ties are left out."""
    by_key = defaultdict(list)
    for key, vote in votes:
        if vote != 0.5:
            by_key[key].append(vote)
    return {key: sum(values) / len(values) for key, values in by_key.items()}


def agreement(one: Mapping[Hashable, float], other: Mapping[Hashable, float]) -> tuple[float | None, int]:
    """The chance that a vote from each agrees, averaged over the keys that both tallies have; and their number."""
    p, q = np.array([(one[key], other[key]) for key in one if key in other]).reshape(-1, 2).T
    return float(np.mean(p * q + (1 - p) * (1 - q))) if len(p) else None, len(p)
