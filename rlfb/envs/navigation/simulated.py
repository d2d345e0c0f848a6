"""Stand-ins for the study's people: a driver whose episodes vary, and tastes that judge them."""

from typing import Any

import numpy as np

from rlfb.data.spaces import Obs
from rlfb.data.transitions import Transitions
from rlfb.envs.navigation.physics import MAX_TURN


class Driver:
    """Heads for the goal. Each episode draws how much room it gives the person, its speed, and how much it wobbles."""

    def __init__(self, n_envs: int, positive_turns_right: bool, rng: np.random.Generator) -> None:
        self._rng, self._sign = rng, -1 if positive_turns_right else 1
        self._habits = np.zeros((n_envs, 3))

    def __call__(self, obs: Obs, first: np.ndarray) -> np.ndarray:
        self._habits[first] = self._rng.uniform([0.2, 0.2, 0], [2, 1, 1.3], (first.sum(), 3))
        (room, speed, wobble), scan = self._habits.T, obs["scan"]
        _, to_goal, person_distance, to_person, _, _ = obs["task_obs"].T
        bearings = (np.arange(scan.shape[1]) + 0.5) * 2 * np.pi / scan.shape[1] - np.pi
        from_obstacles = (np.maximum(1 - scan / 0.1, 0) * np.exp(1j * bearings)).mean(1)
        from_person = np.maximum(1 - person_distance / room, 0) * np.exp(1j * to_person)
        heading = np.angle(np.exp(1j * to_goal) - 3 * from_person - 15 * from_obstacles)
        noise = self._rng.normal(0, wobble**2 * np.array([[0.3], [1.5]]))
        forward = (speed * np.maximum(np.cos(heading), 0) + noise[0]).clip(0, 1)
        turn = (self._sign * 2 * heading + noise[1]).clip(-MAX_TURN, MAX_TURN)
        return np.column_stack([forward, turn]).astype(np.float32)

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self._rng.bit_generator.state, "habits": self._habits}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state, self._habits = state["rng"], state["habits"]


class Taste:
    """Likes approaching the goal; dislikes being within `room` of the person, and turning."""

    def __init__(self, room: float, crowding: float, turning: float) -> None:
        self.room, self.crowding, self.turning = room, crowding, turning

    def __call__(self, steps: Transitions) -> np.ndarray:
        before, after = steps.obs["task_obs"], steps.next_obs["task_obs"]
        approach = 10 * (before[:, 0] - after[:, 0])
        return (
            approach - self.crowding * np.maximum(1 - after[:, 2] / self.room, 0) - self.turning * np.abs(after[:, 5])
        )


TASTES = {"roomy": Taste(1.8, 10, 0), "direct": Taste(0.6, 2, 0), "smooth": Taste(1.0, 5, 1)}
