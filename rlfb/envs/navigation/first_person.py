"""The room from the robot. Heights exist only in this picture."""

from typing import Any

import numpy as np
from PIL import ImageColor

from rlfb.envs.navigation.drawing import FLOOR, GOAL, OBSTACLE, PERSON, ROBOT
from rlfb.envs.navigation.scene import ROOM_X, ROOM_Y

WIDTH, HEIGHT, FOCAL_PIXELS, HORIZON = 480, 320, 240, 130
"""90 degrees across."""
EYE, WALL, BOX, PILLAR = 0.9, 2.6, 0.6, 2.0
_BODY = ((0.0, 0.85, 0.85, "#39465e"), (0.85, 1.45, 1.2, PERSON), (1.45, 1.7, 0.65, "#d9a77f"))
"""Cylinders: from and to what height, the share of the person's radius, and the colour."""
_ACROSS = ((np.arange(WIDTH) + 0.5 - WIDTH / 2) / FOCAL_PIXELS).astype(np.float32)
_RISE = ((HORIZON - np.arange(HEIGHT) - 0.5) / FOCAL_PIXELS).astype(np.float32)[:, None]


def _rgb(colour: str) -> np.ndarray:
    return np.array(ImageColor.getrgb(colour), np.float32)


def _through_box(eye: np.ndarray, rays: np.ndarray, box: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Depths at which each column's ray enters and leaves the box, and the axis that it meets."""
    ends = (np.array(box[:2]) - eye + np.array([[[-1]], [[1]]]) * box[2:]) / rays
    return ends.min(0).max(1), ends.max(0).min(1), ends.min(0).argmax(1)


def first_person(trace: dict[str, Any]) -> np.ndarray:
    """Each column is one ray in the floor's plane; a depth is along the heading."""
    *position, yaw = trace["path"][-1]
    eye, cos, sin = np.array(position), np.cos(yaw), np.sin(yaw)
    rays = np.column_stack([cos + _ACROSS * sin, sin - _ACROSS * cos])
    rays[rays == 0] = 1e-9
    picture = np.full((HEIGHT, WIDTH, 3), 235, np.uint8)
    depths = np.full((HEIGHT, WIDTH), np.inf, np.float32)

    spots = eye + (-EYE / _RISE[HORIZON:])[:, :, None] * rays
    tiles = np.floor(2 * spots).sum(2).astype(int) % 2
    tiles[((spots - trace["goal"]) ** 2).sum(2) < trace["goal_radius"] ** 2] = 2
    picture[HORIZON:] = np.array([_rgb(FLOOR), _rgb(FLOOR) - 16, _rgb(GOAL)], np.uint8)[tiles]

    def solid(near: np.ndarray, far: np.ndarray, low: float, high: float, colour: str, light: np.ndarray) -> None:
        if not len(columns := np.flatnonzero((near <= far) & (near > 0))):
            return
        part = slice(columns[0], columns[-1] + 1)
        bounds = (low - EYE) / _RISE, (high - EYE) / _RISE
        enters = np.maximum(near[part], np.minimum(*bounds))
        is_seen = (enters <= np.minimum(far[part], np.maximum(*bounds))) & (enters < depths[:, part])
        shades = np.where(enters > near[part], 1.15, light[part])[is_seen]
        picture[:, part][is_seen] = np.minimum(shades[:, None] * _rgb(colour), 255)
        depths[:, part][is_seen] = enters[is_seen]

    def cylinder(centre: Any, radius: float, low: float, high: float, colour: str) -> None:
        to_centre, lengths = np.array(centre) - eye, (rays**2).sum(1)
        middle = rays @ to_centre / lengths
        squared = middle**2 - (to_centre @ to_centre - radius**2) / lengths
        half = np.sqrt(np.maximum(squared, 0))
        light = 0.7 + 0.3 * half * np.sqrt(lengths) / radius
        solid(np.where(squared > 0, middle - half, -1), middle + half, low, high, colour, light)

    to_walls = (np.sign(rays) * [ROOM_X, ROOM_Y] - eye) / rays
    solid(to_walls.min(1), to_walls.min(1), 0, WALL, "#d5d9e0", 1 - 0.1 * to_walls.argmin(1))
    for box in trace["boxes"]:
        near, far, axis = _through_box(eye, rays, box)
        solid(near, far, 0, BOX if max(box[2:]) > 0.3 else PILLAR, OBSTACLE, 1 - 0.18 * axis)
    cylinder(trace["goal"], 0.03, 0, 1.2, ROBOT["goal"])
    for low, high, share, colour in _BODY:
        cylinder(trace["person"], share * trace["person_radius"], low, high, colour)
    if trace["end"]:
        picture[:6] = picture[-6:] = picture[:, :6] = picture[:, -6:] = _rgb(ROBOT[trace["end"]])
    return picture
