"""Who answers the queries. Simulated teachers read the env's own reward, never a learned one."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from rlfb.data.clips import Choice, Query
from rlfb.protocols import TRUE_REWARD, RunContext
from rlfb.registry import Settings

__all__ = ["Choice", "Noisy", "Oracle", "Shuffled", "Teacher"]


class Teacher:
    """Override `compare`, or `answer` to see a whole round at once."""

    simulated = False
    """Stored with each label. Other teachers' answers are written one by one, as they come."""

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
