"""Boards as 16-bit masks: bit 4 * row + column is set where the tile is red."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

SIDE, N_TILES, ALL_TILES = 4, 16, 0xFFFF
FEWEST_RED = 2
"""With fewer, there is nothing to find after the start tile."""
HUMAN_MADE, CONTROL, VALIDATION = "gsp_4x4", "gsp_4x4_null", "validation"
N_TEST_BOARDS = 25
_BITS = 1 << np.arange(N_TILES)


def to_masks(tiles: np.ndarray) -> np.ndarray:
    """From [n, 4, 4] or [n, 16] zeros and ones."""
    return tiles.reshape(len(tiles), N_TILES).astype(np.int64) @ _BITS


def to_tiles(masks: np.ndarray) -> np.ndarray:
    """Booleans [..., 16]."""
    return masks[..., None] & _BITS != 0


def count(masks: np.ndarray) -> np.ndarray:
    return np.bitwise_count(masks).astype(np.int64)


def red_tile(boards: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """One red tile of each board, chosen by a number in [0, 1)."""
    return (to_tiles(boards).cumsum(1) > (shares * count(boards))[:, None]).argmax(1)


class TestSet(NamedTuple):
    name: str
    boards: np.ndarray
    starts: np.ndarray


class Prior(NamedTuple):
    boards: np.ndarray
    counts: np.ndarray

    def without(self, boards: np.ndarray) -> Prior:
        kept = ~np.isin(self.boards, boards)
        return Prior(self.boards[kept], self.counts[kept])

    def on(self, boards: np.ndarray) -> Prior:
        """Just these boards. One that it does not have counts once."""
        counts = np.bincount(self.boards, self.counts, ALL_TILES + 1)[boards := np.unique(boards)]
        return Prior(boards, np.where(counts > 0, counts, 1))

    def most_frequent(self, n_boards: int) -> np.ndarray:
        return self.boards[np.argsort(-self.counts, kind="stable")[:n_boards]]


def with_starts(name: str, boards: np.ndarray) -> TestSet:
    """Starts that look arbitrary, and are the same on every machine."""
    return TestSet(name, boards, red_tile(boards, np.arange(len(boards)) * 0.618 % 1))


@dataclass(frozen=True)
class BoardSets:
    prior: Prior
    """What training draws from. It never has a board of `main`."""
    main: TestSet
    control: TestSet

    def for_tuning(self) -> BoardSets:
        """With every third of the next most frequent boards held out too, and scored instead of the test boards."""
        main = with_starts(VALIDATION, self.prior.most_frequent(3 * N_TEST_BOARDS)[1::3])
        return replace(self, prior=self.prior.without(main.boards), main=main)
