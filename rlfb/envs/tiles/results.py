"""The published evaluation's files, and the yardsticks beside a run's scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlfb.data.files import replacing
from rlfb.data.tables import write_table
from rlfb.data.text import aligned
from rlfb.envs.tiles.boards import SIDE, BoardSets, TestSet
from rlfb.envs.tiles.yardsticks import nearest_neighbours, white_tiles, yardsticks, z_scores

YARDSTICKS, AGENT = "yardsticks.csv", "agent"
COLUMNS = ("test_set", "player", "white_tiles", "z", "n_boards", "n_boards_in_z")


def raw_arrays(test: TestSet, traces: Sequence[dict[str, Any]], max_steps: int) -> dict[str, np.ndarray]:
    """Of the whole passes: scores [passes, boards], and choices [passes, boards, max_steps, 2], padded with -1."""
    played, n_boards = [trace for trace in traces if trace["test_set"] == test.name], len(test.boards)
    played = played[: len(played) - len(played) % n_boards]
    choices = np.full((len(played), max_steps, 2), -1, np.int8)
    for places, trace in zip(choices, played, strict=True):
        places[: len(trace["choices"])] = np.column_stack(np.divmod(trace["choices"], SIDE))
    return {
        "performance": np.array([trace["white_tiles"] for trace in played], float).reshape(-1, n_boards),
        "choices": choices.reshape(-1, n_boards, max_steps, 2),
    }


def write_results(
    folder: Path, variant: str, seed: int, sets: BoardSets, traces: Sequence[dict[str, Any]], max_steps: int
) -> str:
    """Returns the table for a terminal."""
    rows: list[tuple[str, str, float, float | None, int, int]] = []
    for test in (sets.main, sets.control):
        arrays, players = raw_arrays(test, traces, max_steps), yardsticks(test, sets.prior)
        for name, array in arrays.items():
            path = folder / f"raw_{name}_ppo_{variant}_agent_{test.name}_{seed}.npy"
            with replacing(path) as partial, partial.open("wb") as file:
                np.save(file, array)
        players |= {AGENT: arrays["performance"].mean(0)} if len(arrays["performance"]) else {}
        mean, std = white_tiles(nearest_neighbours, test)
        for player, scores in players.items():
            z = z_scores(scores, mean, std)[std > 0]
            rows.append((test.name, player, scores.mean(), z.mean() if len(z) else None, len(scores), len(z)))
    write_table(folder / YARDSTICKS, COLUMNS, rows)
    shown = [
        (name, player, f"{white:.2f}", "-" if z is None else f"{z:+.2f}", f"{n_in_z} of {n}")
        for name, player, white, z, n, n_in_z in rows
    ]
    table = aligned([("test set", "player", "white tiles", "z", "boards in z"), *shown])
    return f"{table}\nz leaves out the boards on which the heuristic always scores the same."
