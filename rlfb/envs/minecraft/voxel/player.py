"""A scripted player with general habits, from which the start policy is cloned."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlfb.data.spaces import Obs
from rlfb.envs.minecraft.voxel.physics import PITCH
from rlfb.envs.minecraft.voxel.render import CAVE_SIGHT, FIELD_OF_VIEW, TREE_SIGHT, WATER_SIGHT
from rlfb.envs.minecraft.voxel.simulator import VoxelEnvs
from rlfb.policies.vpt.actions import from_minerl

HABITS = CAVES, TREES, WATER, WANDER, IDLE = CAVE_SIGHT, TREE_SIGHT, WATER_SIGHT, 3, 4
HABIT_SHARES = (0.25, 0.2, 0.15, 0.3, 0.1)
MEAN_HABIT_STEPS, MEAN_STEPS_IN_A_CAVE = 25, 8


class ScriptedPlayer:
    """Every few seconds it picks a habit: walk to a cave, a tree or water that it can see, wander, or idle.

    It steers only by what is in the picture or right in front of it, so a policy that sees pixels can copy it.
    """

    def __init__(self, envs: VoxelEnvs, rng: np.random.Generator, shares: Sequence[float] = HABIT_SHARES) -> None:
        self.envs, self.rng, self.shares = envs, rng, shares
        self.rows = np.arange(envs.n_envs)
        self.habit = np.zeros(envs.n_envs, np.int64)
        self.drift = np.zeros(envs.n_envs)

    def _chance(self, probability: float | np.ndarray) -> np.ndarray:
        return self.rng.random(len(self.rows)) < probability

    def __call__(self, obs: Obs, first: np.ndarray) -> np.ndarray:
        envs, rng, n = self.envs, self.rng, len(self.rows)
        inside = envs.inside(self.rows)
        switch = first | self._chance(1 / np.where(inside, MEAN_STEPS_IN_A_CAVE, MEAN_HABIT_STEPS))
        self.habit = np.where(switch, rng.choice(HABITS, n, p=self.shares), self.habit)
        self.drift = np.where(switch | self._chance(0.12), rng.normal(0, 12, n), self.drift)

        share, bearing, distance = envs.sight(self.rows, np.minimum(self.habit, WATER))
        seeking = (self.habit <= WATER) & (share > 0.002) & ((self.habit == CAVES) | (distance > 2.5))
        resting = (self.habit == IDLE) | ((self.habit == CAVES) & inside)
        facing_wall = (envs.obstacles == 2) & ~resting
        # Whoever is in a cave for any other reason turns round until the way out is in view.
        leaving = (
            (self.habit != CAVES) & ~resting & (envs.depth(self.rows) > 0) & (envs.sight(self.rows, CAVES)[0] > 0.9)
        )

        yaw = np.where(seeking, 0.7 * bearing * FIELD_OF_VIEW / 2, self.drift) + rng.normal(0, 2, n)
        yaw = np.where(leaving | (facing_wall & ~seeking), np.copysign(40, self.drift), yaw)
        pitch = 0.5 * (5 - envs.poses[:, PITCH]) + self._chance(0.05) * rng.normal(0, 10, n)
        camera = np.stack([pitch, yaw], axis=1) / envs.settings.ticks_per_step
        sidestep = self._chance(np.where(facing_wall, 0.5, 0.04))
        return from_minerl(
            {
                "camera": camera * ~(resting & self._chance(0.7))[:, None],
                "forward": ~resting & ~leaving,
                "back": resting & self._chance(0.03),
                "left": sidestep & (yaw < 0),
                "right": sidestep & (yaw >= 0),
                "jump": ~resting & ((envs.obstacles == 1) | self._chance(0.05)),
                "sprint": ~resting & self._chance(0.6),
                "ESC": resting & self._chance(0.004),
            }
        )

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state, "habit": self.habit, "drift": self.drift}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state, self.habit, self.drift = state["rng"], state["habit"], state["drift"]
