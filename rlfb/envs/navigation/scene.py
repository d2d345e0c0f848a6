"""The room and what stands in it. A box is (centre x, centre y, half-size x, half-size y)."""

import math

import numpy as np
from numba import njit
from numba.extending import register_jitable

ROOM_X, ROOM_Y = 3.9, 5.4
"""The inner faces of the walls are at plus and minus these."""
ROBOT_RADIUS = 0.176

# Half-sizes, then the least distance from the start and goal, the person, and other obstacles.
_BOX = (0.4, 0.8, 1.5, 1.446, 1.0)
_PILLAR = (0.15, 0.15, 0.85, 0.75, 0.675)


@njit(cache=True)
def draw_scene(
    seed: int,
    n_boxes: int,
    person_radius: float,
    pose: np.ndarray,
    goal: np.ndarray,
    person: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """Fill the arrays in. Rows of `boxes` after the first `n_boxes` become pillars."""
    # ruff: noqa: NPY002  (inside compiled code this is numba's own generator, not NumPy's global one)
    np.random.seed(seed)
    radius, angle = math.sqrt(np.random.uniform(0.5**2, 3.0**2)), np.random.uniform(0, 2 * math.pi)
    pose[0], pose[1], pose[2] = radius * math.cos(angle), radius * math.sin(angle), np.random.uniform(0, 2 * math.pi)
    goal[0], goal[1] = -pose[0], -pose[1]
    for _ in range(200):
        x, y = person[0], person[1] = np.random.normal(), np.random.normal()
        is_clear = _distance(x, y, goal) >= 1 and _distance(x, y, pose) > ROBOT_RADIUS + person_radius
        if is_clear and abs(x) < ROOM_X and abs(y) < ROOM_Y:
            break
    for i in range(len(boxes)):
        short, long, from_ends, from_person, from_others = _BOX if i < n_boxes else _PILLAR
        boxes[i, 2], boxes[i, 3] = (short, long) if np.random.random() < 0.5 else (long, short)
        for _ in range(100):
            x, y = boxes[i, 0], boxes[i, 1] = np.random.uniform(-5, 5), np.random.uniform(-5, 5)
            is_clear = min(_distance(x, y, pose), _distance(x, y, goal)) >= from_ends
            for other in range(i):
                is_clear &= _distance(x, y, boxes[other]) >= from_others
            if is_clear and abs(x) < ROOM_X and _distance(x, y, person) >= from_person:
                break


@register_jitable
def _distance(x: float, y: float, point: np.ndarray) -> float:
    return math.hypot(x - point[0], y - point[1])
