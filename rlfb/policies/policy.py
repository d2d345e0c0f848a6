"""A trained policy as users call it."""

from typing import Any

import numpy as np

from rlfb.data.spaces import as_batch
from rlfb.policies.actor import Actor, State


class Policy:
    """Takes the env's raw observations and returns its actions, with Stable-Baselines3's `predict` signature."""

    def __init__(self, actor: Actor, deterministic: bool) -> None:
        self.actor, self.deterministic = actor, deterministic
        self.observation_space, self.action_space = actor.view.env_observation_space, actor.view.env_action_space

    def predict(
        self, observation: Any, state: State = None, episode_start: Any = None, deterministic: bool | None = None
    ) -> tuple[np.ndarray, State]:
        """Act on one observation or a batch. Pass `state` back in, and set `episode_start` after a reset.

        By default it samples, or does not, as the run's evaluation did.
        """
        batch, size = as_batch(observation, self.observation_space, "The observation")
        first = np.broadcast_to(False if episode_start is None else episode_start, size or 1).astype(bool)
        actions, state = self.actor.act(
            batch, first, state, self.deterministic if deterministic is None else deterministic
        )
        return actions if size else actions[0], state
