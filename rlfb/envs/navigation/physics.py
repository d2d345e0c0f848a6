"""Driving, sensing and scoring, compiled over a batch of rooms.

It is one file because numba's cache does not notice a change in a function that is called from another file.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from rlfb.envs.navigation.scene import ROBOT_RADIUS, ROOM_X, ROOM_Y

MAX_SPEED, MAX_TURN = 1.0, 3.14
WHEEL_SEPARATION = 0.23
LIDAR_BLIND = 0.05
MAX_JERK = (2 * MAX_SPEED) ** 2 + (4 * MAX_TURN) ** 2
GOAL, COLLISION, TIMEOUT = range(3)
X, Y, YAW, SPEED, YAW_RATE, FORWARD, TURN = range(7)
"""Columns of a track: the pose after a step, the measured velocities, and the action that led there."""


class Rules(NamedTuple):
    """The settings that a step reads; see `conf/env/navigation.yaml`."""

    max_episode_steps: float
    step_seconds: float
    max_wheel_speed: float
    positive_turns_right: float
    person_radius: float
    goal_radius: float
    goal_reward: float
    collision_reward: float
    timeout_reward: float
    step_reward: float
    revisit_reward: float
    revisit_steps: float
    revisit_cell: float
    jerk_reward: float


@register_jitable
def _drive(before: np.ndarray, after: np.ndarray, rules: Rules) -> None:
    """Follow for one step the arc that the wheels give, each within its limit."""
    spin = after[TURN] * WHEEL_SEPARATION / 2 * (1 if rules.positive_turns_right else -1)
    left = min(max(after[FORWARD] + spin, -rules.max_wheel_speed), rules.max_wheel_speed)
    right = min(max(after[FORWARD] - spin, -rules.max_wheel_speed), rules.max_wheel_speed)
    after[SPEED], after[YAW_RATE] = (left + right) / 2, (right - left) / WHEEL_SEPARATION
    half_turn = after[YAW_RATE] * rules.step_seconds / 2
    chord = after[SPEED] * rules.step_seconds * (math.sin(half_turn) / half_turn if half_turn else 1.0)
    after[X] = before[X] + chord * math.cos(before[YAW] + half_turn)
    after[Y] = before[Y] + chord * math.sin(before[YAW] + half_turn)
    after[YAW] = before[YAW] + 2 * half_turn


@register_jitable
def _touches(x: float, y: float, person: np.ndarray, person_radius: float, boxes: np.ndarray) -> bool:
    gap = min(ROOM_X - abs(x), ROOM_Y - abs(y), math.hypot(x - person[0], y - person[1]) - person_radius)
    for box in boxes:
        gap = min(gap, math.hypot(max(abs(x - box[0]) - box[2], 0), max(abs(y - box[1]) - box[3], 0)))
    return gap <= ROBOT_RADIUS


@register_jitable
def _revisits(track: np.ndarray, t: int, rules: Rules) -> bool:
    size = rules.revisit_cell
    cell_x, cell_y = math.floor(track[t, X] / size), math.floor(track[t, Y] / size)
    for then in range(t - int(rules.revisit_steps) - 1, 0, -1):
        x, y = track[then, X], track[then, Y]
        if abs(x - track[t, X]) <= size and math.floor(x / size) == cell_x and math.floor(y / size) == cell_y:
            return True
    return False


@njit(cache=True)
def move(
    rows: np.ndarray,
    actions: np.ndarray,
    tracks: np.ndarray,
    steps: np.ndarray,
    goals: np.ndarray,
    persons: np.ndarray,
    boxes: np.ndarray,
    ends: np.ndarray,
    rules: Rules,
) -> np.ndarray:
    """Take one step in these rooms, and return the task's rewards."""
    rewards = np.empty(len(rows))
    for i, row in enumerate(rows):
        if steps[row] >= rules.max_episode_steps:
            raise RuntimeError("The episode is over: reset the env.")
        steps[row] += 1
        track, t = tracks[row], steps[row]
        track[t, FORWARD] = min(max(actions[i, 0], 0.0), MAX_SPEED)
        track[t, TURN] = min(max(actions[i, 1], -MAX_TURN), MAX_TURN)
        _drive(track[t - 1], track[t], rules)
        x, y = track[t, X], track[t, Y]
        ends[row, GOAL] = math.hypot(x - goals[row, 0], y - goals[row, 1]) < rules.goal_radius
        ends[row, COLLISION] = _touches(x, y, persons[row], rules.person_radius, boxes[row])
        ends[row, TIMEOUT] = t == rules.max_episode_steps
        jerk = 0.0
        if t > 2:
            for column in (FORWARD, TURN):
                jerk += (track[t, column] - 2 * track[t - 1, column] + track[t - 2, column]) ** 2
        rewards[i] = (
            rules.step_reward
            + rules.goal_reward * ends[row, GOAL]
            + rules.collision_reward * ends[row, COLLISION]
            + rules.timeout_reward * ends[row, TIMEOUT]
            + rules.revisit_reward * _revisits(track, t, rules)
            + rules.jerk_reward * jerk / MAX_JERK
        )
    return rewards


@njit(cache=True, error_model="numpy", fastmath=True)
def _cast(
    pose: np.ndarray, person: np.ndarray, radius: float, boxes: np.ndarray, rays: np.ndarray, work: np.ndarray
) -> np.ndarray:
    """Each ray's distance to the nearest surface. Rays are the inner loops, in float32, so that they vectorise."""
    f, hits, per_x, per_y = np.float32, work[0], work[1], work[2]
    x, y, cos, sin = pose[X], pose[Y], f(math.cos(pose[YAW])), f(math.sin(pose[YAW]))
    east, west, north, south = f(ROOM_X - x), f(-ROOM_X - x), f(ROOM_Y - y), f(-ROOM_Y - y)
    to_x, to_y, radius_squared = f(person[0] - x), f(person[1] - y), f(radius**2)
    ahead, left = rays[0], rays[1]
    for i in range(len(hits)):
        dx, dy = cos * ahead[i] - sin * left[i], sin * ahead[i] + cos * left[i]
        per_x[i] = f(1) / (dx if abs(dx) > f(1e-12) else f(1e-12))
        per_y[i] = f(1) / (dy if abs(dy) > f(1e-12) else f(1e-12))
        wall = min(max(east * per_x[i], west * per_x[i]), max(north * per_y[i], south * per_y[i]))
        along, across = to_x * dx + to_y * dy, to_x * dy - to_y * dx
        inside = radius_squared - across * across
        entry = along - np.sqrt(max(inside, f(0)))
        hits[i] = min(wall, entry) if (inside >= 0) & (along > 0) else wall
    for box in boxes:
        west, east = f(box[0] - box[2] - x), f(box[0] + box[2] - x)
        south, north = f(box[1] - box[3] - y), f(box[1] + box[3] - y)
        for i in range(len(hits)):
            a, b, c, d = west * per_x[i], east * per_x[i], south * per_y[i], north * per_y[i]
            entry, leave = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
            hits[i] = min(hits[i], entry) if (entry <= leave) & (leave > 0) else hits[i]
    return hits


@njit(cache=True)
def sense(
    rows: np.ndarray,
    tracks: np.ndarray,
    steps: np.ndarray,
    goals: np.ndarray,
    persons: np.ndarray,
    boxes: np.ndarray,
    person_radius: float,
    rays: np.ndarray,
    n_bins: int,
    lidar_range: float,
) -> tuple[np.ndarray, np.ndarray]:
    """`task_obs` and `scan`. `rays` holds the rays' directions in the robot's frame: [2, n_rays]."""
    task_obs, scans = np.empty((len(rows), 6), np.float32), np.empty((len(rows), n_bins), np.float32)
    work, per_bin = np.empty((3, rays.shape[1]), np.float32), rays.shape[1] // n_bins
    for i, row in enumerate(rows):
        now = tracks[row, steps[row]]
        cos, sin = math.cos(now[YAW]), math.sin(now[YAW])
        for column, place in ((0, goals[row]), (2, persons[row])):
            dx, dy = place[0] - now[X], place[1] - now[Y]
            task_obs[i, column] = math.hypot(dx, dy)
            task_obs[i, column + 1] = math.atan2(cos * dy - sin * dx, cos * dx + sin * dy)
        task_obs[i, 4], task_obs[i, 5] = now[SPEED], now[YAW_RATE]
        hits = _cast(now, persons[row], person_radius, boxes[row], rays, work)
        for k in range(n_bins):
            least = np.float32(lidar_range)
            for ray in range(k * per_bin, (k + 1) * per_bin):
                least = min(least, hits[ray])
            scans[i, k] = min(max((float(least) - LIDAR_BLIND) / (lidar_range - LIDAR_BLIND), 0.0), 1.0)
    return task_obs, scans
