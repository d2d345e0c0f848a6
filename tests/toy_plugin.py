"""A user's own components."""

from typing import ClassVar

import numpy as np
import toy_envs
from gymnasium.wrappers import TimeLimit

import rlfb
from rlfb.algos.base import AlgoContext
from rlfb.algos.ppo import PPO, PPOSettings


@rlfb.register("env", "cue")
def cue(length: int = 6):
    """Repeat the cue."""
    return TimeLimit(toy_envs.Cue(), length)


@rlfb.register("reward", "press")
class Press(rlfb.Reward):
    search_space: ClassVar = {"button": "choice(0, 1)"}

    def __init__(self, button: int = 1):
        self.button = button

    def score(self, batch):
        return (batch.action == self.button).astype(float)


@rlfb.register("reward", "count")
class Count(rlfb.Reward):
    """Depends on the order of steps, so it is scored as it is observed."""

    n_seen = 0

    def observe(self, step):
        self.n_seen += 1
        return {"count": np.full(len(step), self.n_seen, np.float32)}

    def score(self, batch):
        return batch.extra("count")


@rlfb.register("reward", "misshapen")
class Misshapen(rlfb.Reward):
    def score(self, batch):
        return np.zeros((len(batch), 1))


@rlfb.register("teacher", "likes_ones")
class LikesOnes(rlfb.Teacher):
    """Stands in for a person: it never reads the env's reward, and lets its first queries wait."""

    def __init__(self, away_for: int = 0):
        self.away_for = away_for

    def compare(self, query):
        self.away_for -= 1
        if self.away_for >= 0:
            return None
        first, second = (clip.total(clip.steps.action) for clip in (query.first, query.second))
        return rlfb.Choice.TIE if first == second else rlfb.Choice.FIRST if first > second else rlfb.Choice.SECOND


@rlfb.register("query", "last")
class Last:
    oversampling = 2

    def __call__(self, n_queries, logits):
        return np.arange(logits().shape[1])[-n_queries:]


@rlfb.register("loss", "squared")
def squared():
    return lambda logits, targets: (logits.sigmoid() - targets).square().mean()


@rlfb.register("algo", "zero_loving_ppo")
class ZeroLovingPPO(PPO):
    def __init__(self, context: AlgoContext, settings: PPOSettings):
        super().__init__(context, settings)
        self.add_loss("ones", 10.0, lambda batch: -batch.distribution.logps[0][:, 0].mean())
