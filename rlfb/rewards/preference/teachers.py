"""Who answers the queries. Simulated teachers read the env's own reward, never a learned one."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from rlfb.data.clips import Choice, Clip, Query
from rlfb.data.labels import LabelStore
from rlfb.protocols import TRUE_REWARD, RunContext
from rlfb.registry import Settings

__all__ = ["Choice", "Noisy", "Oracle", "Shuffled", "Teacher"]


Stage = Literal["first", "between", "last"]
"""Of a round: `first` until there is a reward model, and `last` once every query has been asked."""


class Lesson(NamedTuple):
    """What the labels so far have done."""

    env_steps: int
    episode: Clip
    """The agent's latest."""
    rewards: np.ndarray
    """The learned ones, for its steps."""
    heldout: list[dict[str, float]]
    """For each fit after the first: the `labels` that the model had, and its `accuracy` on the `new` ones."""
    doubts: dict[int, float]
    """The queries whose answers the model disagrees with most, with the chance that it gives those answers."""


class Teacher:
    """Override `compare`, or `answer` to see a whole round at once."""

    simulated = False
    """Stored with each label. Other teachers' answers are written one by one, as they come."""
    watches = False
    """Whether clips must hold what it takes to film them. Such a teacher is also shown each `Lesson`."""

    def serve(self, store: LabelStore, n_queries: int, stage: Stage, name: str) -> None:
        """Get answers to the first so many queries into the store."""
        answered = store.choices()
        answers = self.answer(store.query(i) for i in range(n_queries) if i not in answered)
        for group in [answers] if self.simulated else ([answer] for answer in answers):
            store.answer(group, name, self.simulated)

    def begin(self, store: LabelStore, n_queries: int) -> None:
        """Before the first step; `n_queries` is the whole run's."""

    def show(self, store: LabelStore, lesson: Lesson) -> None:
        pass

    def close(self) -> None:
        pass

    def compare(self, query: Query) -> Choice | None:
        """The answer, or None for "not yet": the query is then offered again later."""
        raise NotImplementedError

    def answer(self, queries: Iterable[Query]) -> Iterator[tuple[int, Choice]]:
        """Yield the id and the answer of any of these open queries."""
        for query in queries:
            if (choice := self.compare(query)) is not None:
                yield query.id, choice


class OracleSettings(Settings):
    tie_margin: NonNegativeFloat = 0.0
    """Returns at most this far apart are a tie."""
    skip_below: float | None = None
    """A pair is skipped when both returns are below this."""
    mistake: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The chance of swapping a strict preference."""


class Oracle(Teacher):
    needs = (TRUE_REWARD,)
    simulated = True

    def __init__(self, context: RunContext, settings: OracleSettings) -> None:
        self.seed, self.settings = context.seed, settings

    def chance_of_first(self, difference: float) -> float:
        return float(difference > 0)

    def compare(self, query: Query) -> Choice:
        settings = self.settings
        first, second = (clip.total(clip.steps.env_reward) for clip in (query.first, query.second))
        if settings.skip_below is not None and max(first, second) < settings.skip_below:
            return Choice.SKIP
        if abs(first - second) <= settings.tie_margin:
            return Choice.TIE
        draw, slip = np.random.default_rng([self.seed, 2, query.id]).random(2)
        prefers_first = (draw < self.chance_of_first(first - second)) != (slip < settings.mistake)
        return Choice.FIRST if prefers_first else Choice.SECOND


class NoisySettings(OracleSettings):
    beta: PositiveFloat = 1.0


class Noisy(Oracle):
    """Prefers the first clip with probability sigmoid(beta * difference of true returns)."""

    def __init__(self, context: RunContext, settings: NoisySettings) -> None:
        super().__init__(context, settings)
        self.beta = settings.beta

    def chance_of_first(self, difference: float) -> float:
        return (1 + math.tanh(self.beta * difference / 2)) / 2


class Shuffled(Oracle):
    def answer(self, queries: Iterable[Query]) -> Iterator[tuple[int, Choice]]:
        answers = dict(super().answer(queries))
        order = np.random.default_rng([self.seed, 3, *list(answers)[:1]]).permutation(list(answers)).tolist()
        return zip(order, answers.values(), strict=True)
