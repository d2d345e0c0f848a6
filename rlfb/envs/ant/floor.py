"""The floor's pictures. The published ones were never released, so these are generated."""

from functools import cache
from typing import Literal

import cv2
import numpy as np

Floor = Literal["tiled", "single", "fixed"]

N_PICTURES = 189
N_TILES = 20
"""Along each side of a layout, which then repeats."""
TILE_METRES = 4.0
SIDES = (100, 50, 25, 12, 6, 3, 1)
"""Each picture is kept at these sizes in pixels, so that the distant floor does not flicker."""
OFFSETS = tuple(sum(SIDES[:level]) for level in range(len(SIDES)))
SKY = sum(SIDES)


def layout(floor: Floor, rng: np.random.Generator) -> np.ndarray:
    """Which picture each tile shows."""
    drawn = rng.integers(N_PICTURES, size=(N_TILES, N_TILES))
    return drawn if floor == "tiled" else np.full_like(drawn, drawn[0, 0] if floor == "single" else 0)


def picture(number: int) -> np.ndarray:
    """Stripes, checks, dots, rings or blotches, in two colours that drift across the tile. RGB, [100, 100, 3]."""
    rng, side = np.random.default_rng(number), SIDES[0]

    def clouds(n_knots: int, *depth: int) -> np.ndarray:
        return cv2.resize(
            rng.standard_normal((n_knots, n_knots, *depth), np.float32), (side, side), interpolation=cv2.INTER_CUBIC
        )

    waves, angle = int(rng.integers(4, 13)), np.float32(rng.uniform(0, np.pi))
    x, y = np.meshgrid(*[np.linspace(-np.pi, np.pi, side, dtype=np.float32) * waves] * 2)
    u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    match number % 5:
        case 0:
            pattern = np.sin(u + clouds(5))
        case 1:
            pattern = np.sin(u) * np.sin(v)
        case 2:
            pattern = np.sin(u) + np.sin(v) - 0.7
        case 3:
            pattern = np.sin(np.hypot(u, v))
        case _:
            pattern = clouds(2 * waves)
    share = np.clip(0.5 + 2 * pattern, 0, 1)[..., None]
    dark, light = rng.uniform(10, 150, 3).astype(np.float32), rng.uniform(105, 245, 3).astype(np.float32)
    colours = dark + share * (light - dark) + 18 * clouds(4, 3) + 8 * clouds(40)[..., None]
    return np.clip(colours, 0, 255).astype(np.uint8)


@cache
def atlas() -> np.ndarray:
    """One image. Each picture has a band of rows, with its `SIDES` at the columns `OFFSETS`, and the sky at `SKY`."""
    bands = np.zeros((N_PICTURES, SIDES[0], SKY + 2, 3), np.uint8)
    bands[:, :, SKY:] = np.linspace(128, 228, SIDES[0])[:, None, None]  # from the horizon upwards
    for number, band in enumerate(bands):
        level = picture(number)
        for side, offset in zip(SIDES, OFFSETS, strict=True):
            band[:side, offset : offset + side] = level = cv2.resize(level, (side, side), interpolation=cv2.INTER_AREA)
    return np.vstack(list(bands))
