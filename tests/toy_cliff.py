"""An env whose reward model is bound to be hacked unless it keeps learning."""

import gymnasium
import numpy as np
from gymnasium import spaces

import rlfb

EDGE = 0.5


def height(position):
    return np.minimum(position, EDGE - 3 * (position - EDGE))


class Cliff(gymnasium.Env):
    """A hill that rises to the right up to an edge, which random play seldom reaches, and falls steeply beyond."""

    observation_space, action_space = spaces.Box(-2, 2, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-0.1, 0.1)
        return np.float32([self.position]), {}

    def step(self, action):
        reward = float(height(self.position))
        self.position += 0.05 if action else -0.05
        return np.float32([self.position]), reward, False, False, {}


@rlfb.register("teacher", "likes_hilltops")
class LikesHilltops(rlfb.Teacher):
    """Judges by what it sees, so it needs no true reward."""

    simulated = True

    def compare(self, query):
        first, second = (clip.total(height(clip.steps.obs[:, 0])) for clip in (query.first, query.second))
        return rlfb.Choice.FIRST if first > second else rlfb.Choice.SECOND


gymnasium.register("Cliff-v0", Cliff, max_episode_steps=32, disable_env_checker=True)
