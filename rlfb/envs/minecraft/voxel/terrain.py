"""Generating a world from a seed: rolling ground, lakes, trees, and hills with caves or decoys in them.

A world is three arrays. `blocks[x, y, z]` holds block kinds, with z up; x and y wrap around. `columns[x, y]` has bit z
set where there is a block, for the renderer. `depth[x, y, z]` is an air cell's distance from open sky, plus
`IN_CAVE` where the cell belongs to a real cave.

Loops stand for array expressions here, since a first run waits seconds for numba to compile each of those.
"""
# ruff: noqa: NPY002

import math

import numpy as np
from numba import njit
from numba.extending import register_jitable

SIDE, HEIGHT = 64, 24
WRAP = SIDE - 1
AIR, GRASS, DIRT, STONE, LOG, LEAVES, WATER, SAND, COAL, ORE = range(10)
IN_CAVE = 128
DEPTH_MASK = IN_CAVE - 1

GROUND, SEA_LEVEL = 6, 5
HILL_RADIUS, HILL_SPACING = 8.5, 18
MAX_HILLS = 6
TUNNEL_HEIGHT = 3


@register_jitable
def _offset(a: float, b: float) -> float:
    """a - b, the short way round the world."""
    return (a - b + SIDE / 2) % SIDE - SIDE / 2


@register_jitable
def _distance_to_nearest(x: float, y: float, places: np.ndarray) -> float:
    nearest = float(SIDE)
    for i in range(len(places)):
        nearest = min(nearest, math.hypot(_offset(x, places[i, 0]), _offset(y, places[i, 1])))
    return nearest


@register_jitable
def _place_hills(n_hills: int) -> np.ndarray:
    hills = np.zeros((n_hills, 2))
    placed = 0
    while placed < n_hills:
        hills[placed, 0], hills[placed, 1] = np.random.random() * SIDE, np.random.random() * SIDE
        if _distance_to_nearest(hills[placed, 0], hills[placed, 1], hills[:placed]) >= HILL_SPACING:
            placed += 1
    return hills


@register_jitable
def _wave() -> np.ndarray:
    """One to three periods along a side of the world."""
    wave, periods, phase = np.zeros(SIDE), np.random.randint(1, 4), np.random.random() * 2 * math.pi
    for i in range(SIDE):
        wave[i] = math.sin(i * 2 * math.pi / SIDE * periods + phase)
    return wave


@register_jitable
def _height_map(hills: np.ndarray) -> np.ndarray:
    waves, domes, heights = np.zeros((SIDE, SIDE)), np.zeros((SIDE, SIDE)), np.zeros((SIDE, SIDE), np.int64)
    for _ in range(4):
        along_x, along_y = _wave(), _wave()
        for x in range(SIDE):
            for y in range(SIDE):
                waves[x, y] += 1.2 * along_x[x] * along_y[y]
    reach = int(HILL_RADIUS) + 6
    for i in range(len(hills)):
        peak = 6.5 + 1.5 * np.random.random()
        for x in range(int(hills[i, 0]) - reach, int(hills[i, 0]) + reach + 1):
            for y in range(int(hills[i, 1]) - reach, int(hills[i, 1]) + reach + 1):
                r = math.sqrt((x + 0.5 - hills[i, 0]) ** 2 + (y + 0.5 - hills[i, 1]) ** 2)
                # The ground is level around a hill, so that its cave can be walked into.
                waves[x & WRAP, y & WRAP] *= min(max((r - HILL_RADIUS - 1) / 4, 0.0), 1.0)
                domes[x & WRAP, y & WRAP] += peak * max(1 - (r / HILL_RADIUS) ** 2, 0.0)
    for x in range(SIDE):
        for y in range(SIDE):
            heights[x, y] = max(int(GROUND + 0.5 + waves[x, y] + domes[x, y]), SEA_LEVEL - 1)
    return heights


@register_jitable
def _lay_ground(heights: np.ndarray, blocks: np.ndarray) -> None:
    blocks[:] = AIR
    for x in range(SIDE):
        for y in range(SIDE):
            top = heights[x, y] - 1
            for z in range(top - 1):
                blocks[x, y, z] = STONE
            blocks[x, y, top - 1] = DIRT
            blocks[x, y, top] = GRASS if top >= SEA_LEVEL else SAND
            if top < SEA_LEVEL - 1:
                blocks[x, y, SEA_LEVEL - 1] = WATER


@register_jitable
def _dig(blocks: np.ndarray, depth: np.ndarray, cx: float, cy: float, radius: float, is_cave: bool) -> None:
    """Hollow out a disc of tunnel, and line it with rock: stone and ore for a cave, coal for a decoy."""
    reach = int(radius) + 2
    for x in range(int(cx) - reach, int(cx) + reach + 1):
        for y in range(int(cy) - reach, int(cy) + reach + 1):
            r = math.sqrt((x + 0.5 - cx) ** 2 + (y + 0.5 - cy) ** 2)
            if r > radius + 1.2:
                continue
            column = blocks[x & WRAP, y & WRAP]
            for z in range(GROUND - 1, GROUND + TUNNEL_HEIGHT + 1):
                if column[z] == AIR:
                    continue
                if r <= radius and GROUND <= z < GROUND + TUNNEL_HEIGHT:
                    column[z] = AIR
                    depth[x & WRAP, y & WRAP, z] = IN_CAVE if is_cave else 0
                elif z >= GROUND or column[z] != GRASS:
                    column[z] = COAL if not is_cave else ORE if np.random.random() < 0.06 else STONE


@register_jitable
def _open_hill(blocks: np.ndarray, depth: np.ndarray, hill: np.ndarray, is_cave: bool) -> None:
    """A cave is a tunnel to a chamber under the summit; a decoy is a black dent in the hillside."""
    angle = np.random.random() * 2 * math.pi
    along = HILL_RADIUS
    while along > (0.0 if is_cave else HILL_RADIUS - 2.5):
        _dig(blocks, depth, hill[0] + along * math.cos(angle), hill[1] + along * math.sin(angle), 1.8, is_cave)
        along -= 0.7
    if is_cave:
        _dig(blocks, depth, hill[0], hill[1], 3.0, is_cave)


@register_jitable
def _measure_depth(blocks: np.ndarray, depth: np.ndarray, heights: np.ndarray) -> None:
    """Steps from each roofed tunnel cell to open sky. Trees are planted afterwards, so they are no roof."""
    steps = np.zeros((SIDE, SIDE), np.int64)
    roofed = [
        (x, y)
        for x in range(SIDE)
        for y in range(SIDE)
        if heights[x, y] > GROUND + TUNNEL_HEIGHT and blocks[x, y, GROUND] == AIR
    ]
    for x, y in roofed:
        steps[x, y] = SIDE
    for _ in range(2 * int(HILL_RADIUS)):
        for x, y in roofed:
            for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                if blocks[(x + dx) & WRAP, (y + dy) & WRAP, GROUND + TUNNEL_HEIGHT - 1] == AIR:
                    steps[x, y] = min(steps[x, y], steps[(x + dx) & WRAP, (y + dy) & WRAP] + 1)
    for x in range(SIDE):
        for y in range(SIDE):
            for z in range(GROUND, GROUND + TUNNEL_HEIGHT):
                depth[x, y, z] = depth[x, y, z] + steps[x, y] if steps[x, y] else 0


@register_jitable
def _open_ground(heights: np.ndarray, blocks: np.ndarray, hills: np.ndarray) -> tuple[int, int]:
    """A random dry spot away from the hills with nothing above it."""
    while True:
        x, y = np.random.randint(SIDE), np.random.randint(SIDE)
        is_clear = blocks[x, y, heights[x, y]] == AIR and blocks[x, y, heights[x, y] + 3] == AIR
        if is_clear and _distance_to_nearest(x + 0.5, y + 0.5, hills) > HILL_RADIUS + 2:
            return x, y


@register_jitable
def _plant_tree(blocks: np.ndarray, x: int, y: int, base: int) -> None:
    top = base + np.random.randint(4, 6)
    for z in range(top - 1, top + 2):
        radius = 2 if z <= top else 1
        for dx in range(-radius, radius + 1):
            for dy in range(-radius, radius + 1):
                if abs(dx) + abs(dy) < 2 * radius and blocks[(x + dx) & WRAP, (y + dy) & WRAP, z] == AIR:
                    blocks[(x + dx) & WRAP, (y + dy) & WRAP, z] = LEAVES
    blocks[x, y, base:top] = LOG


@njit(cache=True)
def generate(
    seed: int, n_caves: int, n_decoys: int, n_trees: int, blocks: np.ndarray, columns: np.ndarray, depth: np.ndarray
) -> tuple[float, float, float, float]:
    """Fill the three arrays with the seed's world. Returns where the player starts: x, y, z and yaw."""
    np.random.seed(seed)  # numba's own generator, not NumPy's global one
    hills = _place_hills(n_caves + n_decoys)
    heights = _height_map(hills)
    _lay_ground(heights, blocks)
    depth[:] = 0
    for i in range(len(hills)):
        _open_hill(blocks, depth, hills[i], i < n_caves)
    _measure_depth(blocks, depth, heights)
    for _ in range(n_trees):
        x, y = _open_ground(heights, blocks, hills)
        _plant_tree(blocks, x, y, heights[x, y])
    for x in range(SIDE):
        for y in range(SIDE):
            bits = 0
            for z in range(HEIGHT):
                bits |= int(blocks[x, y, z] != AIR) << z
            columns[x, y] = bits
    x, y = _open_ground(heights, blocks, hills)
    return x + 0.5, y + 0.5, float(heights[x, y]), np.random.random() * 360
