"""Who answers the queries. Simulated teachers read the env's own reward, never a learned one."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from rlfb.data.clips import Choice, Clip, Query
from rlfb.data.labels import LabelStore
from rlfb.data.transitions import Transitions
from rlfb.protocols import TRUE_REWARD, RunContext
from rlfb.registry import Settings
from rlfb.rewards.preference.recent_returns import RecentReturns

__all__ = ["Choice", "Equal", "Mistake", "Myopic", "Noisy", "Oracle", "Shuffled", "Skip", "Teacher"]

Share = Annotated[float, Field(ge=0, le=1)]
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

    def observe(self, step: Transitions) -> None:
        """See one new transition per env."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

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
    mistake: Share = 0.0
    """The chance of swapping a strict preference."""
    unseen_ends: NonNegativeInt = 0
    """So many steps at each end of a clip are not judged."""


class Oracle(Teacher):
    needs = (TRUE_REWARD,)
    simulated = True

    def __init__(self, context: RunContext, settings: OracleSettings) -> None:
        self.seed, self.settings = context.seed, settings

    def skips(self, best_return: float, n_steps: int) -> bool:
        return self.settings.skip_below is not None and best_return < self.settings.skip_below

    def ties(self, gap: float, n_steps: int) -> bool:
        return gap <= self.settings.tie_margin

    def worth(self, rewards: np.ndarray) -> float:
        return float(rewards.sum())

    def chance_of_first(self, difference: float) -> float:
        return float(difference > 0)

    def _judged(self, clip: Clip) -> np.ndarray:
        rewards = clip.padded("env_reward").astype(float) * clip.weights
        margin = min(self.settings.unseen_ends, (len(rewards) - 1) // 2)
        return rewards[margin : len(rewards) - margin]

    def compare(self, query: Query) -> Choice:
        first, second = self._judged(query.first), self._judged(query.second)
        if self.skips(max(first.sum(), second.sum()), len(first)):
            return Choice.SKIP
        gap = self.worth(first) - self.worth(second)
        if not gap or self.ties(abs(first.sum() - second.sum()), len(first)):
            return Choice.TIE
        draw, slip = np.random.default_rng([self.seed, 2, query.id]).random(2)
        prefers_first = (draw < self.chance_of_first(gap)) != (slip < self.settings.mistake)
        return Choice.FIRST if prefers_first else Choice.SECOND


class MistakeSettings(OracleSettings):
    mistake: Share = 0.1


class Mistake(Oracle):
    def __init__(self, context: RunContext, settings: MistakeSettings) -> None:
        super().__init__(context, settings)


class MyopicSettings(OracleSettings):
    gamma: Annotated[float, Field(gt=0, le=1)] = 0.9


class Myopic(Oracle):
    """Step t of H counts gamma^(H - t): it remembers the end of a clip best."""

    def __init__(self, context: RunContext, settings: MyopicSettings) -> None:
        super().__init__(context, settings)
        self.gamma = settings.gamma

    def ties(self, gap: float, n_steps: int) -> bool:
        """Equal returns can still end differently."""
        return self.settings.tie_margin > 0 and super().ties(gap, n_steps)

    def worth(self, rewards: np.ndarray) -> float:
        return float(rewards[::-1] @ self.gamma ** np.arange(len(rewards)))


class RelativeSettings(OracleSettings):
    share: Share = 0.1
    """Of a usual clip's return."""


class _Relative(Oracle):
    """Judges by what a clip of the agent's latest episodes usually earns."""

    def __init__(self, context: RunContext, settings: RelativeSettings) -> None:
        super().__init__(context, settings)
        self.share, self.recent = settings.share, RecentReturns(context.n_envs, context.task.max_episode_steps)

    def observe(self, step: Transitions) -> None:
        self.recent.add(step)

    def state_dict(self) -> dict[str, Any]:
        return self.recent.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.recent.load_state_dict(state)


class Skip(_Relative):
    def skips(self, best_return: float, n_steps: int) -> bool:
        """At or below `share` of a positive usual return, or as far below a negative one."""
        usual = self.recent.per_step() * n_steps
        is_poor = usual != 0 and best_return <= usual - (1 - self.share) * abs(usual)
        return is_poor or super().skips(best_return, n_steps)


class Equal(_Relative):
    def ties(self, gap: float, n_steps: int) -> bool:
        return gap < self.share * abs(self.recent.per_step()) * n_steps or super().ties(gap, n_steps)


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
    """No pair keeps its own answer, however small the round. One that is alone gets a coin's."""

    def answer(self, queries: Iterable[Query]) -> Iterator[tuple[int, Choice]]:
        answers = dict(super().answer(queries))
        rng = np.random.default_rng([self.seed, 3, *list(answers)[:1]])
        order = rng.permutation(list(answers)).tolist()
        coin = Choice.FIRST if rng.random() < 0.5 else Choice.SECOND
        given = [answers[number] for number in order[1:] + order[:1]] if len(order) != 1 else [coin]
        return zip(order, given, strict=True)
