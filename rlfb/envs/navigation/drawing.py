"""The room from above, for videos."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from rlfb.envs.navigation.scene import ROBOT_RADIUS, ROOM_X, ROOM_Y

FLOOR, OBSTACLE, GOAL, PERSON, RAY = "#f7f6f2", "#8a8f98", "#9bd8a9", "#e8702a", "#cfe0f2"
ROBOT = {None: "#1f5fa8", "goal": "#1b7f3b", "collision": "#c62828", "timeout": "#555555"}
PIXELS_PER_METRE, WALL, SUPERSAMPLING = 36, 0.1, 2


def top_down(trace: dict[str, Any], ranges: np.ndarray) -> np.ndarray:
    """`ranges` are the lidar's bins in metres; each is drawn as a ray through its middle."""
    scale, corner = PIXELS_PER_METRE * SUPERSAMPLING, np.array([-ROOM_X - WALL, ROOM_Y + WALL])

    def pixels(points: Any) -> list[float]:
        return ((np.reshape(points, (-1, 2)) - corner) * [scale, -scale]).ravel().tolist()

    def around(x: float, y: float, half_x: float, half_y: float) -> list[float]:
        return pixels([x - half_x, y + half_y, x + half_x, y - half_y])

    def disc(x: float, y: float, radius: float, colour: str) -> None:
        draw.ellipse(around(x, y, radius, radius), colour)

    width, height = map(round, pixels(-corner))
    image = Image.new("RGB", (width, height), OBSTACLE)
    draw, path = ImageDraw.Draw(image), np.array(trace["path"])
    x, y, yaw = path[-1]
    draw.rectangle(around(0, 0, ROOM_X, ROOM_Y), FLOOR)
    for angle, reach in zip(
        yaw - np.pi + (np.arange(len(ranges)) + 0.5) * 2 * np.pi / len(ranges), ranges, strict=True
    ):
        draw.line(pixels([x, y, x + reach * np.cos(angle), y + reach * np.sin(angle)]), RAY, SUPERSAMPLING)
    for box in trace["boxes"]:
        draw.rectangle(around(*box), OBSTACLE)
    disc(trace["goal"][0], trace["goal"][1], trace["goal_radius"], GOAL)
    disc(trace["person"][0], trace["person"][1], trace["person_radius"], PERSON)
    draw.line(pixels(path[:, :2]), ROBOT[None], 2 * SUPERSAMPLING)
    disc(x, y, ROBOT_RADIUS, ROBOT[trace["end"]])
    draw.line(pixels([x, y, x + ROBOT_RADIUS * np.cos(yaw), y + ROBOT_RADIUS * np.sin(yaw)]), FLOOR, 2 * SUPERSAMPLING)
    return np.asarray(image.reduce(SUPERSAMPLING))
