"""Reading a million of Hopper's transitions from each format, in a new process."""

import argparse
import multiprocessing
import pickle
import re
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import print_table
from gymnasium import spaces

from rlfb.data.demonstrations import Recorded, read_demonstrations, write_demonstrations

OBS, ACTIONS, LENGTH = spaces.Box(-np.inf, np.inf, (11,)), spaces.Box(-1, 1, (3,)), 1000


def _memory(field: str) -> int:
    """Linux only: elsewhere the peak of a process includes its parent's."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _read(path: Path, warm_up: Path) -> tuple[int, float, int]:
    start = time.process_time()
    read_demonstrations(warm_up, OBS, ACTIONS)  # so that the libraries' own memory is not counted
    before = _memory("VmRSS")
    return len(read_demonstrations(path, OBS, ACTIONS)), time.process_time() - start, _memory("VmHWM") - before


def _write(folder: Path, episodes: list[Recorded], n_pickled: int) -> dict[str, Path]:
    import torch

    for name in ("demos", "demos.npz"):
        write_demonstrations(folder / name, episodes, OBS, ACTIONS)
    (folder / "demos" / "data").rename(folder / "minari")
    rows = [
        {"obs": torch.tensor(obs["obs"][t]), "next_obs": torch.tensor(obs["obs"][t + 1])}
        | {"action": torch.tensor(action), "reward": torch.ones(1), "done": False, "collect_iter": 0}
        for obs, actions, *_ in episodes[:n_pickled]
        for t, action in enumerate(() if actions is None else actions)
    ]
    with (folder / "expert_data.pkl").open("wb") as file:
        pickle.dump(rows, file)
    names = {".npz": "demos.npz", "imitation's folder": "demos", "Minari": "minari", "DI-engine": "expert_data.pkl"}
    return {kind: folder / name for kind, name in names.items()}


def measure(n_pickled: int) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    episodes = [
        Recorded({"obs": rng.random((LENGTH + 1, 11), np.float32)}, rng.random((LENGTH, 3), np.float32), False, rewards)
        for rewards in np.zeros((10**6 // LENGTH, LENGTH))
    ]
    with tempfile.TemporaryDirectory() as scratch:
        small, large = _write(Path(scratch, "small"), episodes[:1], 1), _write(Path(scratch), episodes, n_pickled)
        for kind, path in large.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                steps, seconds, memory = pool.submit(_read, path, small[kind]).result()
            yield [kind, f"{steps:,}", f"{seconds:.1f}", f"{memory / 1e6:.0f}", f"{memory / (steps * 14 * 4):.2f}x"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pickled", type=int, default=100, help="episodes for DI-engine, which is slow to write")
    print_table(["format", "steps", "CPU s", "peak MB", "of the arrays' size"], measure(parser.parse_args().pickled))
