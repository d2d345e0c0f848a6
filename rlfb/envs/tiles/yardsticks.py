"""Exact scores of three simple players, by following every way in which a board can be played."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rlfb.envs.tiles.boards import ALL_TILES, N_TILES, Prior, TestSet, count, to_masks, to_tiles

Player = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From masks of the uncovered tiles and of the red ones among them, to the tiles that it picks from at random."""
_NOT_LEFT, _NOT_RIGHT = 0xEEEE, 0x7777
_COMPARISONS_PER_PASS = 2**22


def nearest_neighbours(uncovered: np.ndarray, red: np.ndarray) -> np.ndarray:
    """The covered tiles nearest to an uncovered red one, with diagonals counting as 1."""
    near = red
    for _ in range(3):
        wider = near | (near << 1 & _NOT_LEFT) | (near >> 1 & _NOT_RIGHT)
        near = np.where(near & ~uncovered, near, (wider | wider << 4 | wider >> 4) & ALL_TILES)
    return near & ~uncovered


def likeliest(prior: Prior, uncovered: np.ndarray, red: np.ndarray) -> np.ndarray:
    """The covered tiles most likely to be red under the prior; where none of its boards fits, the nearest."""
    weighted = to_tiles(prior.boards) * (prior.counts / count(prior.boards))[:, None]  # by the chance of that start
    boards, chances = prior.boards.astype(np.uint16), np.zeros((len(red), N_TILES))
    for rows in np.array_split(np.arange(len(red)), len(red) * len(boards) // _COMPARISONS_PER_PASS + 1):
        fits = boards & uncovered[rows, None].astype(np.uint16) == red[rows, None].astype(np.uint16)
        some = fits.any(0)
        chances[rows] = fits[:, some] @ weighted[some] * ~to_tiles(uncovered[rows])
    best = chances.max(1, keepdims=True)
    return np.where(best[:, 0] > 0, to_masks(chances >= best * (1 - 1e-9)), nearest_neighbours(uncovered, red))


def white_tiles(player: Player, test: TestSet) -> tuple[np.ndarray, np.ndarray]:
    """For each board, the mean and standard deviation of the number of white tiles that the player uncovers."""
    numbers, uncovered, chances = np.arange(len(test.boards)), 1 << test.starts, np.ones(len(test.boards))
    outcomes = np.zeros((len(test.boards), N_TILES))
    while len(numbers):
        options = player(uncovered, uncovered & test.boards[numbers])
        rows, tiles = np.nonzero(to_tiles(options))
        states, merged = np.unique(numbers[rows] << N_TILES | uncovered[rows] | 1 << tiles, return_inverse=True)
        chances = np.bincount(merged, (chances / count(options))[rows]).astype(float)
        numbers, uncovered = states >> N_TILES, states & ALL_TILES
        is_won = test.boards[numbers] & ~uncovered == 0
        np.add.at(outcomes, (numbers[is_won], count(uncovered & ~test.boards[numbers])[is_won]), chances[is_won])
        numbers, uncovered, chances = numbers[~is_won], uncovered[~is_won], chances[~is_won]
    mean = outcomes @ np.arange(N_TILES)
    return mean, np.sqrt((outcomes * (np.arange(N_TILES) - mean[:, None]) ** 2).sum(1)).round(9)


def z_scores(scores: np.ndarray, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Against the heuristic's mean and deviation. NaN for a board on which the heuristic always scores the same."""
    return (scores - mean) / np.where(std > 0, std, np.nan)


def yardsticks(test: TestSet, prior: Prior) -> dict[str, np.ndarray]:
    """By player, the white tiles to expect on each board."""
    n_red = count(test.boards)
    return {
        # A white tile stays covered only if it would have come after each of the n_red - 1 covered red ones.
        "random": (N_TILES - n_red) * (1 - 1 / n_red),
        "heuristic": white_tiles(nearest_neighbours, test)[0],
        "Bayesian": white_tiles(partial(likeliest, prior), test)[0],
    }
