"""rlfb's own boards, for when the authors' are not at hand: unions of lines and blocks, and their complements."""

import itertools
import random
from collections import Counter
from functools import cache

import numpy as np

from rlfb.envs.tiles.boards import (
    ALL_TILES,
    FEWEST_RED,
    N_TEST_BOARDS,
    N_TILES,
    SIDE,
    BoardSets,
    Prior,
    count,
    to_masks,
    to_tiles,
    with_starts,
)

N_ANNOTATED = 500


def _shapes() -> list[int]:
    rows, columns = np.indices((SIDE, SIDE))
    lines = [axis == i for axis in (rows, columns) for i in range(SIDE)] + [rows == columns, rows + columns == 3]
    blocks = [(rows - top) // 2 | (columns - left) // 2 == 0 for top in range(3) for left in range(3)]
    return to_masks(np.array(lines + blocks)).tolist()


def _symmetries(boards: np.ndarray) -> np.ndarray:
    """How many of three mirrors and a half turn leave each board as it is."""
    grids = to_tiles(boards).reshape(-1, SIDE, SIDE)
    images = grids[:, ::-1], grids[:, :, ::-1], grids.swapaxes(1, 2), grids[:, ::-1, ::-1]
    return np.sum([to_masks(image) == boards for image in images], 0)


def _prior() -> Prior:
    """The fewer shapes a board takes, and the more symmetric it is, the more often it occurs."""
    counts: Counter[int] = Counter()
    for n_shapes, weight in ((3, 1), (2, 6), (1, 12)):
        for shapes in itertools.combinations(_shapes(), n_shapes):
            union = int(np.bitwise_or.reduce(shapes))
            counts[union] = max(counts[union], weight)
            counts[ALL_TILES ^ union] = max(counts[ALL_TILES ^ union], weight // 3)
    boards, weights = np.array(sorted(counts.items())).T
    kept = (weights > 0) & (count(boards) >= FEWEST_RED)
    return Prior(boards[kept], (weights * (1 + _symmetries(boards)))[kept])


@cache
def generated_sets() -> BoardSets:
    """The control has each test board's tiles in a random order."""
    prior, rng = _prior(), random.Random(0)  # of Python's generator, `random()` is the same in every version
    test = prior.most_frequent(4 * N_TEST_BOARDS)[::4]
    keys = np.array([[rng.random() for _ in range(N_TILES)] for _ in test])
    shuffled = to_masks(keys.argsort(1) < count(test)[:, None])
    return BoardSets(prior.without(test), with_starts("generated", test), with_starts("generated_null", shuffled))
