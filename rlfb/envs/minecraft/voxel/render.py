"""First-person pictures: one ray across the map per screen column, drawing block faces from near to far.

Looking up and down shifts the horizon instead of tilting the camera, which is what lets one ray serve a column.
"""

import math

import numpy as np
from numba import njit

from rlfb.envs.minecraft.voxel.physics import EYE, PITCH, YAW, X, Y, Z
from rlfb.envs.minecraft.voxel.terrain import DEPTH_MASK, DIRT, GRASS, HEIGHT, IN_CAVE, LOG, ORE, STONE, WATER, WRAP

# What the picture shows of caves, tree trunks and water: one row of sums over their pixels for each.
CAVE_SIGHT, TREE_SIGHT, WATER_SIGHT = range(3)
PIXELS, DISTANCE, DISTANCE_TIMES_BEARING = range(3)

FIELD_OF_VIEW = 80.0
VIEW_DISTANCE = 30.0
TEXELS = 8
HORIZON_COLOUR, ZENITH_COLOUR = (192.0, 216.0, 250.0), (110.0, 160.0, 245.0)
LIGHT = np.append(1, np.maximum(0.62 * 0.92 ** np.arange(DEPTH_MASK), 0.46))  # by distance from open sky


def _textures() -> np.ndarray:
    """[block kind, top or side, u, v, RGB]."""
    colours = [(0, 0, 0), (98, 160, 62), (134, 96, 66), (138, 138, 140), (104, 80, 48), (48, 112, 40)]
    colours += [(52, 96, 214), (218, 206, 156), (44, 42, 46), (226, 168, 110)]
    base = np.tile(np.array(colours, np.float32)[:, None, None, None], (1, 2, TEXELS, TEXELS, 1))
    base[GRASS, 1, :, :-2] = colours[DIRT]
    rng = np.random.default_rng(0)
    base[ORE, rng.random((2, TEXELS, TEXELS)) < 0.65] = colours[STONE]
    base[:, :, 0] *= 0.92
    base[:, :, :, 0] *= 0.92
    return (base * rng.uniform(0.9, 1.1, (*base.shape[:-1], 1))).astype(np.float32)


TEXTURES = _textures()


@njit(cache=True, fastmath=True, error_model="numpy")
def render(
    blocks: np.ndarray,
    columns: np.ndarray,
    depth: np.ndarray,
    pose: np.ndarray,
    picture: np.ndarray,
    sights: np.ndarray,
) -> None:
    """Draw `picture` [H, W, 3] and total up its `sights` [3, 3]. Bearings run from -1 (left edge) to 1."""
    height, width, _ = picture.shape
    focal = height / 2 / math.tan(math.radians(FIELD_OF_VIEW / 2))
    horizon = height / 2 - focal * math.tan(math.radians(pose[PITCH]))
    cos, sin = math.cos(math.radians(pose[YAW])), math.sin(math.radians(pose[YAW]))
    eye = pose[Z] + EYE
    is_open = np.empty(height, np.bool_)
    sights[:] = 0

    def paint(
        u: int, ray: tuple[float, float], top: float, bottom: float, face: tuple[int, int, int, float, float]
    ) -> int:
        """Fill the open pixels between two screen heights with one face; returns how many there were.

        A face is its block kind, its air cell's depth, its axis (0 and 1 upright, 2 level), its shade, and
        its distance if upright or its height if level.
        """
        kind, air, axis, shade, place = face
        sight = CAVE_SIGHT if air >= IN_CAVE else TREE_SIGHT if kind == LOG else WATER_SIGHT if kind == WATER else -1
        shade *= LIGHT[air & DEPTH_MASK]
        painted = 0
        for v in range(math.ceil(max(top, 0.0) - 0.5), math.ceil(min(bottom, float(height)) - 0.5)):
            if not is_open[v]:
                continue
            slope = (horizon - v - 0.5) / focal
            distance = place if axis < 2 else min((place - eye) / slope, VIEW_DISTANCE)
            x, y = pose[X] + distance * ray[0] + 1024, pose[Y] + distance * ray[1] + 1024
            across = int((y if axis == 0 else x) * TEXELS) & (TEXELS - 1)
            up = int((y if axis == 2 else eye + distance * slope) * TEXELS) & (TEXELS - 1)
            fog = min(distance / VIEW_DISTANCE, 1.0) ** 4
            for c in range(3):
                lit = TEXTURES[kind, int(axis < 2), across, up, c] * shade
                picture[v, u, c] = lit + fog * (HORIZON_COLOUR[c] - lit)
            if sight >= 0:
                sights[sight, PIXELS] += 1
                sights[sight, DISTANCE] += distance
                sights[sight, DISTANCE_TIMES_BEARING] += distance * ((2 * u + 1) / width - 1)
            is_open[v] = False
            painted += 1
        return painted

    for u in range(width):
        offset = (u + 0.5 - width / 2) / focal
        ray = (cos - offset * sin + 1e-12, sin + offset * cos + 1e-12)
        i, j = int(pose[X]), int(pose[Y])
        step_i, step_j = (1 if ray[0] > 0 else -1), (1 if ray[1] > 0 else -1)
        per_i, per_j = abs(1 / ray[0]), abs(1 / ray[1])
        exit_i, exit_j = (i + (step_i > 0) - pose[X]) / ray[0], (j + (step_j > 0) - pose[Y]) / ray[1]
        near, near_scale, axis = 1e-3, focal / 1e-3, 0
        last_x, last_y = i & WRAP, j & WRAP
        is_open[:] = True
        n_open = height
        while n_open and near < VIEW_DISTANCE:
            x, y = i & WRAP, j & WRAP
            far = max(min(exit_i, exit_j), near)
            far_scale = focal / far
            solid = np.int64(columns[x, y])

            walls, z = solid & ~np.int64(columns[last_x, last_y]), 0
            while walls >> z:
                if walls >> z & 1:
                    face = (int(blocks[x, y, z]), int(depth[last_x, last_y, z]), axis, 0.7 + 0.15 * axis, near)
                    top = horizon - (z + 1 - eye) * near_scale
                    n_open -= paint(u, ray, top, top + near_scale, face)
                z += 1
            z = min(int(eye), HEIGHT - 1) - 1
            floors = solid & ~(solid >> 1) & ((2 << z) - 1)
            while floors:
                if floors >> z:
                    face = (int(blocks[x, y, z]), int(depth[x, y, z + 1]), 2, 1.0, z + 1.0)
                    drop = eye - z - 1
                    n_open -= paint(u, ray, horizon + drop * far_scale, horizon + drop * near_scale, face)
                    floors ^= 1 << z
                z -= 1
            ceilings, z = solid & ~(solid << 1), int(eye) + 1
            while ceilings >> z:
                if ceilings >> z & 1:
                    face = (int(blocks[x, y, z]), int(depth[x, y, z - 1]), 2, 0.6, float(z))
                    n_open -= paint(u, ray, horizon - (z - eye) * near_scale, horizon - (z - eye) * far_scale, face)
                z += 1

            last_x, last_y, near, near_scale = x, y, far, far_scale
            if exit_i < exit_j:
                i, exit_i, axis = i + step_i, exit_i + per_i, 0
            else:
                j, exit_j, axis = j + step_j, exit_j + per_j, 1
        for v in range(height):
            if is_open[v]:
                altitude = min(max((horizon - v) / focal, 0.0), 1.0)
                for c in range(3):
                    picture[v, u, c] = HORIZON_COLOUR[c] + altitude * (ZENITH_COLOUR[c] - HORIZON_COLOUR[c])
