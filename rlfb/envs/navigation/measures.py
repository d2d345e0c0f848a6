"""The study's measures of one episode."""

import numpy as np

from rlfb.envs.navigation.physics import COLLISION, GOAL, TIMEOUT, YAW, YAW_RATE, X, Y
from rlfb.protocols import Metrics

LEAST_TURN_RATE = 0.1
"""Slower turns are left out of `turning_points`."""


def measure(track: np.ndarray, goal: np.ndarray, person: np.ndarray, ends: np.ndarray, step_seconds: float) -> Metrics:
    """`track` has a row for the start and one for each step."""
    places, n_steps = track[:, [X, Y]], len(track) - 1
    length, straight = np.hypot(*np.diff(places, axis=0).T).sum(), np.hypot(*(goal - places[0]))
    forward = (goal - places[0]) / (straight or 1)
    along, across = (places - places[0]) @ forward, np.abs((places - places[0]) @ [-forward[1], forward[0]])
    turns = np.sign(track[np.abs(track[:, YAW_RATE]) >= LEAST_TURN_RATE, YAW_RATE])
    measures = {
        "success_rate": ends[GOAL],
        "collision_rate": ends[COLLISION],
        "timeout_rate": ends[TIMEOUT],
        "spl": ends[GOAL] * (straight / length if length > straight else 1),
        "min_dist_human": np.hypot(*(places - person).T).min(),
        "length": length,
        "time": n_steps * step_seconds,
        "steps": n_steps,
        "speed_average": length / (max(n_steps, 1) * step_seconds),
        "angle_accumulation": np.abs((np.diff(track[:, YAW]) + np.pi) % (2 * np.pi) - np.pi).sum(),
        "area_under_path": (across[1:] + across[:-1]) / 2 @ np.abs(np.diff(along)),
        "turning_points": np.count_nonzero(np.diff(turns)),
    }
    return {name: float(value) for name, value in measures.items()}
