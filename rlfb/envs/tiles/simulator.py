"""A batch of boards."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from rlfb.envs.tiles.boards import N_TILES, BoardSets, count, red_tile, to_tiles
from rlfb.envs.tiles.targets import Targets
from rlfb.envs.tiles.yardsticks import nearest_neighbours, white_tiles, z_scores
from rlfb.protocols import EPISODES_PER_SEED, FIRST_TRAINING_SEED, TARGETS, Envs, Metrics, Step

RED, WHITE, AGAIN, LAST_RED = 1, -1, -4, 5
SUFFIXES = ("", "_control")
"""Of the metrics on each test set."""
_TRAINING = _NO_TILE = -1


def observation_space() -> spaces.Box:
    low, high = [-1] * N_TILES + [0] * N_TILES + [AGAIN], [1] * 2 * N_TILES + [LAST_RED]
    return spaces.Box(np.array(low, np.float32), np.array(high, np.float32))


def _shares(seeds: np.ndarray, draw: np.ndarray | int) -> np.ndarray:
    """A number in [0, 1) for each seed and number of a draw: SplitMix64's output, so that no generator is needed."""
    x = (seeds.astype(np.uint64) << 32 | np.asarray(draw, np.uint64)) * 0x9E3779B97F4A7C15
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return ((x ^ x >> 31) >> 11) / 2**53


class Cases:
    """The test boards in the order of evaluation: the two sets by turns, each in its own order."""

    def __init__(self, sets: BoardSets) -> None:
        self.sets = sets.main, sets.control
        numbers = np.concatenate([np.arange(len(test.boards)) for test in self.sets])
        self._order = np.argsort(numbers, kind="stable")
        self.numbers, self.which = numbers[self._order], (self._order >= len(sets.main.boards)).astype(int)
        self.boards = np.concatenate([test.boards for test in self.sets])[self._order]
        self.starts = np.concatenate([test.starts for test in self.sets])[self._order]

    @cached_property
    def heuristic(self) -> np.ndarray:
        """Its mean and deviation on each case, [2, cases]."""
        return np.hstack([white_tiles(nearest_neighbours, test) for test in self.sets])[:, self._order]


class TileEnvs(Envs):
    """Evaluation's seeds play the test boards in order, and training's draw from the prior."""

    _STATE = ("seeds", "cases", "limits", "boards", "uncovered", "steps", "choices", "last_tiles", "last_rewards")

    def __init__(
        self, n_envs: int, sets: BoardSets, cases: Cases, targets: Targets | None, limits: tuple[int, int]
    ) -> None:
        """`limits` are the steps of an episode in training and on a test board."""
        self._prior, self._cases, self._targets, self._limits = sets.prior.boards, cases, targets, limits
        self._cumulative = sets.prior.counts.cumsum()
        self.seeds, self.cases, self.limits, self.boards, self.uncovered = np.zeros((5, n_envs), np.int64)
        self.steps, self.last_tiles, self.last_rewards = np.zeros((3, n_envs), np.int64)
        self.choices = np.zeros((n_envs, max(limits)), np.int8)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        is_test, cases = seeds < FIRST_TRAINING_SEED, seeds % EPISODES_PER_SEED % len(self._cases.boards)
        for_board, for_start = _shares(seeds, np.arange(2)[:, None])
        boards = self._prior[self._cumulative.searchsorted(for_board * self._cumulative[-1])]
        starts = np.where(is_test, self._cases.starts[cases], red_tile(boards, for_start))
        self.seeds[rows], self.cases[rows] = seeds, np.where(is_test, cases, _TRAINING)
        self.limits[rows] = np.where(is_test, self._limits[1], self._limits[0])
        return self.lay_out(rows, np.where(is_test, self._cases.boards[cases], boards), starts)

    def lay_out(self, rows: np.ndarray, boards: np.ndarray, starts: np.ndarray) -> np.ndarray:
        self.boards[rows], self.uncovered[rows] = boards, 1 << starts
        self.steps[rows], self.last_tiles[rows], self.last_rewards[rows] = 0, _NO_TILE, 0
        return self._observe(rows)

    def _observe(self, rows: np.ndarray) -> np.ndarray:
        obs = np.empty((len(rows), 2 * N_TILES + 1), np.float32)
        obs[:, :N_TILES] = np.where(to_tiles(self.uncovered[rows]), to_tiles(self.boards[rows]), -1)
        obs[:, N_TILES:-1] = self.last_tiles[rows, None] == np.arange(N_TILES)
        obs[:, -1] = self.last_rewards[rows]
        return obs

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        tiles, boards, before, steps = (
            actions.astype(np.int64),
            self.boards[rows],
            self.uncovered[rows],
            self.steps[rows],
        )
        self.uncovered[rows] = after = before | 1 << tiles
        is_won = boards & ~after == 0
        rewards = np.where(
            after == before, AGAIN, np.where(is_won, LAST_RED, np.where(boards >> tiles & 1, RED, WHITE))
        )
        # As published, the new board is shown with the action and reward of the step before.
        obs = self._observe(rows)
        self.last_tiles[rows], self.last_rewards[rows], self.steps[rows] = tiles, rewards, steps + 1
        self.choices[rows, steps % self.choices.shape[1]] = tiles
        return Step(obs, rewards.astype(np.float32), is_won, (steps + 1 >= self.limits[rows]) & ~is_won)

    def extras(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        if self._targets is None:
            return {}
        return {TARGETS: self._targets.draw(self.boards[rows], _shares(self.seeds[rows], 2 + self.steps[rows]))}

    def is_won(self, row: int) -> bool:
        return not self.boards[row] & ~self.uncovered[row]

    def n_white(self, row: int) -> int:
        return int(count(self.uncovered[row] & ~self.boards[row]))

    def score(self, row: int) -> int:
        """An unfinished board scores all of its white tiles."""
        return self.n_white(row) if self.is_won(row) else N_TILES - int(count(self.boards[row]))

    def metrics(self, row: int) -> Metrics:
        case, score = self.cases[row], self.score(row)
        own = {"white_tiles": score, "z": np.nan}
        if case != _TRAINING:
            own["z"] = z_scores(np.array(score), *self._cases.heuristic[:, case]).item()
        suffix = SUFFIXES[0 if case == _TRAINING else self._cases.which[case]]
        metrics = {name + s: float(value) if s == suffix else np.nan for name, value in own.items() for s in SUFFIXES}
        return metrics | {"finished_rate": float(self.is_won(row))}

    def trace(self, row: int) -> dict[str, Any] | None:
        if (case := self.cases[row]) == _TRAINING:
            return None
        return {
            "test_set": self._cases.sets[self._cases.which[case]].name,
            "number": int(self._cases.numbers[case]),
            "white_tiles": self.score(row),
            "choices": self.choices[row, : self.steps[row]].tolist(),
        }

    def render(self, row: int) -> np.ndarray:
        from rlfb.envs.tiles.drawing import draw

        title = "{test_set} #{number}".format(**trace) if (trace := self.trace(row)) else ""
        caption = f"step {self.steps[row]}, white {self.n_white(row)}" + ", done" * self.is_won(row)
        return draw(int(self.boards[row]), int(self.uncovered[row]), int(self.last_tiles[row]), title, caption)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._STATE}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self._STATE:
            getattr(self, name)[:] = state[name]
