"""A PPO update of a VPT-1x-sized network on cached trunk outputs, beside the same update rerunning the trunk.

The rerun is the original script's scheme: shuffled single steps, each with its frame and its stored memory.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import REPORT_SEEDS, print_table

from rlfb.policies.vpt.layers import Memory
from rlfb.training.assemble import assemble
from rlfb.training.launch import resolve

ONE_X = {
    "hidsize": 1024,
    "impala_width": 4,
    "attention_heads": 8,
    "img_shape": [128, 128, 3],
    "n_recurrence_layers": 4,
    "attention_memory_size": 256,
    "timesteps": 128,
}
N_ENVS, N_STEPS, BATCH_SIZE = 4, 32, 32


def with_random_weights(folder: Path, cleanup: ExitStack, seed: int, device: str) -> Any:
    model = folder / "1x.json"
    model.write_text(json.dumps({"model": {"args": {"net": {"args": ONE_X}, "pi_head_opts": {"temperature": 2}}}}))
    overrides = f"""
        env=minerl_findcave env.resolution=128 seed={seed} n_envs={N_ENVS} device={device}
        algo.weights=null algo.keys=null
        algo.n_steps={N_STEPS} algo.batch_size={BATCH_SIZE} algo.n_epochs=1 algo.learning_rate=1e-5
    """.split()
    return assemble(resolve([*overrides, f"algo.model='{model}'"]), folder, cleanup)


def time_update(algo: Any) -> float:
    start = time.perf_counter()
    algo.train()
    return (time.perf_counter() - start) / (N_ENVS * N_STEPS / BATCH_SIZE)


def rerun_the_trunk(algo: Any) -> int:
    """Make every minibatch pass through the trunk again. Returns the bytes that this needs per step."""
    cached, steps = algo.gradient, algo.feed.history.at(*algo.feed.history.index(0))
    memory = Memory(*(t[np.arange(len(steps)) % N_ENVS] for t in algo._current.state))

    def gradient(rows: torch.Tensor, _inputs: torch.Tensor, *columns: torch.Tensor, report: bool) -> Any:
        with torch.no_grad():
            obs = algo.agent.view({"pov": steps.obs["pov"][rows]})
            inputs = algo.agent.encode_step(obs, steps.first[rows], Memory(*(t[rows] for t in memory))).inputs
        return cached(rows, inputs, *columns, report=report)

    algo.gradient = gradient
    algo.run(0, lambda: None)  # takes no step, but picks up the new function
    return (sum(t.nbytes for t in memory) + steps.obs["pov"].nbytes) // len(steps)


def measure() -> Iterator[list[object]]:
    for seed in REPORT_SEEDS:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
            algo = with_random_weights(Path(folder), cleanup, seed, "cpu")
            algo.run(N_ENVS * N_STEPS, lambda: None)
            history = algo.feed.history.state_dict()["columns"].values()
            stored = (sum(column.nbytes for column in history) + sum(t.nbytes for t in algo.rollout)) / (
                N_ENVS * N_STEPS
            )
            cached = min(time_update(algo) for _ in range(3))
            stored_for_rerun = rerun_the_trunk(algo)
            rerun = min(time_update(algo) for _ in range(3))
            times = [f"{rerun * 1000:.0f} ms", f"{cached * 1000:.0f} ms", f"{rerun / cached:.1f}x"]
            yield [seed, *times, f"{stored_for_rerun / 1000:,.0f} kB", f"{stored / 1000:.0f} kB"]


if __name__ == "__main__":
    print_table(["seed", "minibatch, rerun", "cached", "speed-up", "per step, rerun", "cached"], measure())
