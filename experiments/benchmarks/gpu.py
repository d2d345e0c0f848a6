"""On a machine with CUDA: rlfb beside Stable-Baselines3 and sb3-contrib, and VPT's encoder in half precision."""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from common import REPORT_SEEDS, print_table
from speed import ours, stock
from speed_cases import GPU_CASES
from speed_page import steady_rate, verdict
from vpt_update import with_random_weights

from rlfb.policies.vpt import actor


def rates(names: list[str], seeds: list[int]) -> Iterator[list[object]]:
    """The GPU has one run at a time. The run on the CPU has another core meanwhile."""
    for case in map(GPU_CASES.__getitem__, names):
        ((peer, target),), measured = case.targets.items(), []
        shorter = case._replace(steps=case.steps // 4) if case.policy == "CnnPolicy" else case
        for seed in seeds:
            with ThreadPoolExecutor(1) as beside:
                on_cpu = beside.submit(ours, shorter, seed, True)
                runs = [ours(case, seed, True, "cuda"), stock(case, peer, seed, None, 0, "cuda"), on_cpu.result()]
            measured.append([steady_rate(run, case._replace(steps=run["curve"][-1][0])) for run in runs])
        speeds = np.array(measured)
        medians = (f"{speed:,.0f}" for speed in np.median(speeds, axis=0)[[2, 0, 1]])
        yield [case.title, *medians, verdict(speeds[:, 0] / speeds[:, 1], target)]


@torch.no_grad()
def vpt(folder: Path) -> Iterator[list[object]]:
    with ExitStack() as cleanup:
        network = with_random_weights(folder, cleanup, 0, "cuda").agent
    for n_frames in (4, 64):
        obs = {"pov": torch.randint(256, (n_frames, 3, 128, 128), dtype=torch.uint8, device="cuda")}
        first, times, outputs = torch.ones(1, n_frames, dtype=torch.bool, device="cuda"), [], []
        for least_width in (10**9, 0):
            with patch.object(actor, "LEAST_MIXED_WIDTH", least_width):
                for n_calls in (5, 50):
                    torch.cuda.synchronize()
                    start = time.perf_counter()
                    output = [network.encode(obs, first, None).features for _ in range(n_calls)][-1].cpu()
                times.append((time.perf_counter() - start) / n_calls * 1000)
                outputs.append(output)
        yield [n_frames, *(f"{ms:.1f}" for ms in times), f"{(outputs[1] - outputs[0]).norm() / outputs[0].norm():.1e}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["rates", "vpt"])
    parser.add_argument("--cases", nargs="+", choices=GPU_CASES, default=list(GPU_CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    if given.part == "rates":
        header = ["steps a second", "rlfb, one core", "rlfb, CUDA", "the peer, CUDA", "faster on CUDA by"]
        print_table(header, rates(given.cases, given.seeds))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            print_table(["frames", "ms in float32", "ms in float16", "relative error"], vpt(Path(scratch)))
