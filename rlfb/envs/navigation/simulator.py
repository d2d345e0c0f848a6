"""A batch of rooms with one robot each."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from rlfb.envs.navigation import physics
from rlfb.envs.navigation.measures import measure
from rlfb.envs.navigation.physics import COLLISION, GOAL, LIDAR_BLIND, MAX_SPEED, MAX_TURN, TIMEOUT, Rules
from rlfb.envs.navigation.scene import ROOM_X, ROOM_Y, draw_scene
from rlfb.protocols import Envs, Metrics, Step
from rlfb.registry import Settings

Count = Annotated[int, Field(ge=0, le=64)]


class NavigationSettings(Settings):
    max_episode_steps: Annotated[int, Field(ge=1, le=10_000)]
    step_seconds: Annotated[float, Field(gt=0, le=0.5)]
    """In a longer step the robot could pass through a pillar."""
    max_wheel_speed: PositiveFloat
    positive_turns_right: bool
    person_radius: Annotated[float, Field(gt=0, le=0.6)]
    goal_radius: PositiveFloat
    n_boxes: Count
    n_pillars: Count
    n_rays: Annotated[int, Field(ge=1, le=2**16)]
    n_bins: PositiveInt
    lidar_range: Annotated[float, Field(gt=LIDAR_BLIND, le=1000)]
    goal_reward: float
    collision_reward: float
    timeout_reward: float
    step_reward: float
    revisit_reward: float
    revisit_steps: NonNegativeInt
    revisit_cell: Annotated[float, Field(ge=1e-6)]
    jerk_reward: float

    def conflicts(self, at: str) -> Iterator[str]:
        if self.n_rays % self.n_bins:
            yield f"{at}.n_rays={self.n_rays} must be a multiple of {at}.n_bins={self.n_bins}."

    def observation_space(self) -> spaces.Dict:
        far, spin = 2 * np.hypot(ROOM_X + 1, ROOM_Y + 1), MAX_TURN + 0.01
        low, high = np.array([[0, -np.pi, 0, -np.pi, 0, -spin], [far, np.pi, far, np.pi, MAX_SPEED, spin]], np.float32)
        return spaces.Dict([("task_obs", spaces.Box(low, high)), ("scan", spaces.Box(0, 1, (self.n_bins,)))])


def action_space() -> spaces.Box:
    return spaces.Box(*np.array([[0, -MAX_TURN], [MAX_SPEED, MAX_TURN]], np.float32))


class NavigationEnvs(Envs):
    _STATE = ("tracks", "steps", "goals", "persons", "boxes", "ends")

    def __init__(self, settings: NavigationSettings, n_envs: int) -> None:
        self.settings = settings
        self._rules = Rules(*(float(getattr(settings, name)) for name in Rules._fields))
        angles = np.linspace(-np.pi, np.pi, settings.n_rays, endpoint=False)
        self._rays = np.array([np.cos(angles), np.sin(angles)], np.float32)
        self.tracks = np.zeros((n_envs, settings.max_episode_steps + 1, physics.TURN + 1))
        self.steps, self.ends = np.zeros(n_envs, np.int64), np.zeros((n_envs, 3), bool)
        self.goals, self.persons = np.zeros((2, n_envs, 2))
        self.boxes = np.zeros((n_envs, settings.n_boxes + settings.n_pillars, 4))

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> dict[str, np.ndarray]:
        self.steps[rows], self.ends[rows] = 0, False
        for row, seed in zip(rows.tolist(), seeds.tolist(), strict=True):
            scene = self.tracks[row, 0], self.goals[row], self.persons[row], self.boxes[row]
            draw_scene(seed, self.settings.n_boxes, self.settings.person_radius, *scene)
        return self.observe(rows)

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        settings, scenes = self.settings, (self.tracks, self.steps, self.goals, self.persons, self.boxes)
        lidar = self._rays, settings.n_bins, settings.lidar_range
        task_obs, scan = physics.sense(rows, *scenes, settings.person_radius, *lidar)
        return {"task_obs": task_obs, "scan": scan}

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        scenes = self.tracks, self.steps, self.goals, self.persons, self.boxes
        rewards = physics.move(rows, np.ascontiguousarray(actions, float), *scenes, self.ends, self._rules)
        ends = self.ends[rows]
        return Step(self.observe(rows), rewards, ends[:, GOAL] | ends[:, COLLISION], ends[:, TIMEOUT])

    def sense(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.tracks[rows, self.steps[rows], :2]

    def track(self, row: int) -> np.ndarray:
        return self.tracks[row, : self.steps[row] + 1]

    def metrics(self, row: int) -> Metrics:
        return measure(self.track(row), self.goals[row], self.persons[row], self.ends[row], self.settings.step_seconds)

    def trace(self, row: int) -> dict[str, Any]:
        arrays = {"path": self.track(row)[:, :3], "goal": self.goals[row], "person": self.persons[row]}
        return {name: values.round(3).tolist() for name, values in (arrays | {"boxes": self.boxes[row]}).items()} | {
            "goal_radius": self.settings.goal_radius,
            "person_radius": self.settings.person_radius,
            "end": ["goal", "collision", "timeout"][self.ends[row].argmax()] if self.ends[row].any() else None,
        }

    def render(self, row: int) -> np.ndarray:
        from rlfb.envs.navigation.drawing import top_down

        scan = self.observe(np.array([row]))["scan"][0]
        return top_down(self.trace(row), LIDAR_BLIND + scan * (self.settings.lidar_range - LIDAR_BLIND))

    def render_view(self, row: int, view: str) -> np.ndarray:
        from rlfb.envs.navigation.first_person import first_person

        return first_person(self.trace(row)) if view == "first_person" else self.render(row)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._STATE}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self._STATE:
            getattr(self, name)[:] = state[name]
