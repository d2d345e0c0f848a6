"""Who sees which pair next, and on which side."""

import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from rlfb.data.clips import Choice
from rlfb.data.identity import digest
from rlfb.data.labels import Answer, LabelStore

Side = Literal["left", "right", "equal", "skip"]
HOLD_SECONDS = 30


class Slot(NamedTuple):
    pair: int
    condition: str


def first_on_left(*about: object) -> bool:
    """A coin that always falls the same way for the same facts."""
    return bytes.fromhex(digest(about))[0] < 128


def balanced_order(n: int, row: int) -> list[int]:
    """A row of Williams's Latin square: over n rows, or 2n if n is odd, each item has every place, and follows
    every other item, equally often."""
    order = [(row + ((i + 1) // 2 if i % 2 else -(i // 2))) % n for i in range(n)]
    return order[::-1] if n % 2 and row // n % 2 else order


class Desk:
    """In a run, each pair is for one person. In a study or a ranking, everyone gets all of them."""

    def __init__(self, store: LabelStore) -> None:
        about = store.about()
        self.store, self._id, self.kind = store, about["id"], about.get("kind", "run")
        self.views: dict[str, str | None] = about["conditions"]
        """By condition; None if another front end presents it."""
        self.practice = store.practice()
        self._holds: dict[str, tuple[float, list[int]]] = {}

    def choices(self, slot: Slot, participant: str) -> dict[Side, Choice]:
        sides = [Choice.FIRST, Choice.SECOND][:: 1 if first_on_left(self._id, *slot, participant) else -1]
        return {"left": sides[0], "right": sides[1], "equal": Choice.TIE, "skip": Choice.SKIP}

    def _reserve(self, participant: str, count: int) -> list[Slot]:
        now = time.monotonic()
        self._holds = {name: hold for name, hold in self._holds.items() if hold[0] > now}
        own = self._holds.pop(participant, (now, []))[1]
        taken = {number for _, numbers in self._holds.values() for number in numbers}
        free = [n for n in self.store.open_queries(len(taken) + count + 100) if n not in taken]
        # What is on their screen stays first, unless they have just undone an earlier pair.
        numbers = list(dict.fromkeys([*(n for n in own if n in free), *free]))[:count]
        self._holds[participant] = now + HOLD_SECONDS, numbers
        return [Slot(number, "") for number in numbers]

    def plan(self, participant: str) -> Iterator[Slot]:
        """Of a study or a ranking: a block for each condition, which opens with the practice pairs."""
        number, conditions = self.store.enrol(participant), list(self.views)
        pairs = [pair for pair in range(len(self.store)) if pair not in self.practice]
        for block in balanced_order(len(conditions), number):
            if self.kind == "study":
                order = balanced_order(len(pairs), number + block * max(len(pairs) // len(conditions), 1))
            else:
                order = np.random.default_rng(number).permutation(len(pairs)).tolist()
            yield from (Slot(pair, conditions[block]) for pair in [*self.practice, *(pairs[i] for i in order)])

    def upcoming(self, participant: str, own: list[Answer], condition: str | None, count: int) -> list[Slot]:
        if self.kind == "run":
            return self._reserve(participant, count)
        done = {Slot(answer.query, answer.condition) for answer in own}
        return [s for s in self.plan(participant) if s not in done and condition in (None, s.condition)][:count]

    def record(self, slot: Slot, participant: str, side: Side, seconds: float | None, note: str) -> None:
        """A repeat changes nothing, so a front end can safely send an answer again."""
        choices = self.choices(slot, participant)
        earlier = self.store.answer_of(slot.pair, participant, slot.condition)
        if not earlier or earlier.choice != choices[side] or note not in ("", earlier.note):
            is_left, note = choices["left"] == Choice.FIRST, note or (earlier.note if earlier else "")
            answer = Answer(
                slot.pair, choices[side], "human", False, participant, slot.condition, seconds, is_left, note
            )
            self.store.put([answer])

    def undo(self, slot: Slot, participant: str) -> None:
        if not self.store.answer_of(slot.pair, participant, slot.condition):
            return
        self.store.withdraw(slot.pair, participant, slot.condition)
        held = self._holds.get(participant, (0, []))[1]
        self._holds[participant] = time.monotonic() + HOLD_SECONDS, [slot.pair, *held]
