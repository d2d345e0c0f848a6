"""Pictures of the ant's world, by one ray per pixel.

The world is a plane and a few capsules. Drawing it here needs no OpenGL, and is far quicker than OpenGL is on a CPU.
"""

import math

import cv2
import numpy as np
from numba import njit
from numpy import float32 as f32

from rlfb.envs.ant.floor import N_TILES, OFFSETS, SIDES, SKY, TILE_METRES, atlas

HALF_HEIGHT = math.tan(math.radians(45 / 2))
"""Of the picture, at a depth of 1: MuJoCo's default field of view."""
SKIN = (204, 153, 102)
_SIDES, _OFFSETS = np.array(SIDES), np.array(OFFSETS)
_FARTHEST_METRES = 1000.0
_PIECES = 6


def draw(shape: tuple[int, int], eye: np.ndarray, axes: np.ndarray, layout: np.ndarray, body: np.ndarray) -> np.ndarray:
    """RGB, [*shape, 3]. The columns of `axes` point right, up and back, as those of a MuJoCo camera do.

    Each row of `body` is a capsule: its centre (3), its axis (3), its radius and half its length.
    """
    columns, rows = _look_up(*shape, eye, axes, layout)
    image = cv2.remap(atlas(), columns, rows, cv2.INTER_LINEAR)
    _draw_body(image, eye, axes, body)
    return image


@njit(cache=True, inline="always")
def _ray(axes: np.ndarray, right: float, up: float) -> tuple[float, float, float]:
    return (
        axes[0, 0] * right + axes[0, 1] * up - axes[0, 2],
        axes[1, 0] * right + axes[1, 1] * up - axes[1, 2],
        axes[2, 0] * right + axes[2, 1] * up - axes[2, 2],
    )


@njit(cache=True, fastmath=True, error_model="numpy")
def _look_up(height: int, width: int, eye: np.ndarray, axes: np.ndarray, layout: np.ndarray) -> np.ndarray:
    """The column and row of the atlas that each pixel shows, [2, height, width].

    The inner loop keeps to 32 bits and has no jumps, so that it is vectorised.
    """
    found = np.empty((2, height, width), np.float32)
    pixel, lift = 2 * HALF_HEIGHT / height, f32(max(eye[2], 1e-3) / TILE_METRES)
    eye_x, eye_y = f32(eye[0] / TILE_METRES % N_TILES), f32(eye[1] / TILE_METRES % N_TILES)
    step_x, step_y, step_z = f32(axes[0, 0] * pixel), f32(axes[1, 0] * pixel), f32(axes[2, 0] * pixel)
    horizon, texels = f32(lift * TILE_METRES / _FARTHEST_METRES), f32(pixel * SIDES[0])
    tops, tiles = (layout.ravel() * SIDES[0]).astype(np.float32), np.empty(width, np.uint32)
    for row in range(height):
        start = _ray(axes, (0.5 - width / 2) * pixel, (height / 2 - row - 0.5) * pixel)
        start_x, start_y, start_z = f32(start[0]), f32(start[1]), f32(start[2])
        columns, rows = found[0, row], found[1, row]
        for i in range(width):
            rise = start_z + f32(i) * step_z
            slant = f32(1) / max(-rise, horizon)
            x = eye_x + lift * slant * (start_x + f32(i) * step_x)
            y = eye_y + lift * slant * (start_y + f32(i) * step_y)
            covered = (lift * slant * texels) ** 2 * slant  # by this pixel, in texels of the largest size
            span, offset = f32(SIDES[0] - 1), f32(0)
            for level in range(1, len(SIDES)):
                is_far = covered > f32(4**level / 2)
                span, offset = f32(_SIDES[level] - 1) if is_far else span, f32(_OFFSETS[level]) if is_far else offset
            tile_x, tile_y, is_sky = np.floor(x), np.floor(y), -rise < horizon
            columns[i] = f32(SKY) if is_sky else offset + (x - tile_x) * span
            rows[i] = min(max(rise, f32(0)), f32(1)) * f32(SIDES[0] - 1) if is_sky else (y - tile_y) * span
            tiles[i] = np.int32(_wrapped(tile_y) * f32(N_TILES) + _wrapped(tile_x))
        for i in range(width):
            rows[i] += tops[min(tiles[i], np.uint32(N_TILES**2 - 1))]  # in bounds even if the physics gave NaN
    return found


@njit(cache=True, inline="always")
def _wrapped(tile: np.float32) -> np.float32:
    return tile - f32(N_TILES) * np.floor((tile + f32(0.5)) * f32(1 / N_TILES))


@njit(cache=True)
def _pixels_of_ball(across: float, ahead: float, radius: float, n_pixels: int, pixel: float) -> tuple[int, int]:
    """The range of rows or columns that it can touch."""
    distance = math.hypot(across, ahead)
    if distance <= radius:
        return 0, n_pixels
    middle, half, edge = math.atan2(across, ahead), math.asin(radius / distance), math.atan(n_pixels / 2 * pixel)
    low, high = max(middle - half, -edge), min(middle + half, edge)
    if low >= high:
        return 0, 0
    return int(math.tan(low) / pixel + n_pixels / 2), min(int(math.tan(high) / pixel + n_pixels / 2) + 1, n_pixels)


@njit(cache=True, inline="always")
def _dot(a: tuple[float, float, float], b: tuple[float, float, float]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(cache=True, fastmath=True, error_model="numpy")
def _draw_body(image: np.ndarray, eye: np.ndarray, axes: np.ndarray, body: np.ndarray) -> None:
    height, width, _ = image.shape
    pixel, depths = 2 * HALF_HEIGHT / height, np.full((height, width), _FARTHEST_METRES, np.float32)
    rightward, upward = (axes[0, 0], axes[1, 0], axes[2, 0]), (axes[0, 1], axes[1, 1], axes[2, 1])
    forward = _ray(axes, 0.0, 0.0)
    for part in body:
        centre, axis = (part[0] - eye[0], part[1] - eye[1], part[2] - eye[2]), (part[3], part[4], part[5])
        radius, half = part[6], part[7]
        top, bottom, left, right = height, 0, width, 0
        for piece in range(_PIECES):  # balls along it bound the pixels that are worth a ray
            at, reach = half * ((2 * piece + 1) / _PIECES - 1), radius + half / _PIECES
            ball = (centre[0] + at * axis[0], centre[1] + at * axis[1], centre[2] + at * axis[2])
            rows = _pixels_of_ball(-_dot(ball, upward), _dot(ball, forward), reach, height, pixel)
            columns = _pixels_of_ball(_dot(ball, rightward), _dot(ball, forward), reach, width, pixel)
            if rows[1] and columns[1]:
                top, bottom = min(top, rows[0]), max(bottom, rows[1])
                left, right = min(left, columns[0]), max(right, columns[1])
        along, squared = _dot(centre, axis), _dot(centre, centre)
        nearest = min(max(-along, -half), half)
        if squared + nearest * (2 * along + nearest) <= radius**2:
            continue  # the camera is inside it
        for row in range(top, bottom):
            for column in range(left, right):
                ray = _ray(axes, (column + 0.5 - width / 2) * pixel, (height / 2 - row - 0.5) * pixel)
                length, slope, toward = _dot(ray, ray), _dot(ray, axis), _dot(ray, centre)
                # Where the ray enters the endless cylinder says which ball on the capsule's axis it can hit.
                a, b = max(length - slope**2, 1e-12), toward - slope * along
                root = b**2 - a * (squared - along**2 - radius**2)
                if root < 0:
                    continue
                at = min(max((b - math.sqrt(root)) / a * slope - along, -half), half)
                b = toward + at * slope
                root = b**2 - length * (squared + at * (2 * along + at) - radius**2)
                if root < 0:
                    continue
                depth = (b - math.sqrt(root)) / length
                if 0 < depth < depths[row, column] and eye[2] + depth * ray[2] > 0:
                    depths[row, column] = depth
                    lit = max(depth * ray[2] - centre[2] - at * axis[2], 0.0) / radius
                    light = 0.35 + 0.45 * lit + 0.4 * math.sqrt(root / length) / radius  # from above and from the eye
                    for channel in range(3):
                        image[row, column, channel] = int(SKIN[channel] * light)
