"""The tile task: the default run, the paper's comparison, and speed beside sb3-contrib. DATA is the authors' folder."""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import sb3_contrib
from common import REPORT_SEEDS, print_table, run_command
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv

from rlfb.training.assemble import assemble
from rlfb.training.launch import resolve

METRICS = ("white_tiles", "white_tiles_control", "z", "z_control")
GROUNDINGS = ("auto", "program_pen_library", "program_pen_nolibrary", "human", "synth")
ARMS = {
    "no grounding": "",
    "aux_coef 0": "env.grounding=auto algo.aux_coef=0",
    **{variant: f"env.grounding={variant}" for variant in GROUNDINGS},
    "shuffled labels": "reward=preference reward.teacher=shuffled reward.fragment_length=8",
}
COMPARISON_STEPS = 1_000_000
SPEEDS = {
    "64 envs x 32 steps": (
        "hyperparams=tiles_nogrounding n_envs=64 algo.n_steps=32 algo.batch_size=512 algo.n_epochs=4",
        6144,
    ),
    "published, no grounding": ("hyperparams=tiles_nogrounding", 2048),
    "published, grounding": ("hyperparams=tiles_grounding algo.aux_coef=0", 400),
}
SAME_NAMES = "n_steps batch_size n_epochs gamma gae_lambda clip_range ent_coef vf_coef max_grad_norm"


def learn(data: Path, overrides: str, seeds: list[int], keep: Path | None, name: str) -> list[object]:
    """Whole commands, with start-up, evaluations and videos."""
    runs, cpu_seconds = [], []
    for seed in seeds:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        words = ["experiment=tiles", f"env.data_dir='{data}'", f"condition='{name}'", f"seed={seed}"]
        runs.append(run_command(words + overrides.split(), keep and keep / f"{name}_{seed}".replace(" ", "_")))
        cpu_seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    scores = [[run.result["final"][metric] for run in runs] for metric in METRICS]
    cells = [f"{np.mean(values):.2f} ({' / '.join(f'{value:.2f}' for value in values)})" for values in scores]
    return [name, *cells, f"{max(run.seconds for run in runs):.0f} s", f"{max(cpu_seconds):.0f} s"]


def rate(train: Any, n_steps: int) -> float:
    start = time.process_time()
    train(n_steps)
    return n_steps / (time.process_time() - start)


def speed(data: Path, seeds: list[int]) -> Iterator[list[object]]:
    """Steps per CPU second of training alone. Both sides have the same network, encoder and simulator."""
    for name, (overrides, n_steps) in SPEEDS.items():
        rates = []
        for seed in seeds:
            words = [f"env.data_dir='{data}'", f"seed={seed}", f"total_timesteps={n_steps}", *overrides.split()]
            checked = resolve(words)
            with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
                ours: Any = assemble(checked, Path(folder), cleanup)
                our_rate = rate(partial(ours.run, on_boundary=lambda: None), n_steps)
            peer = sb3_contrib.RecurrentPPO(
                "MlpLstmPolicy",
                DummyVecEnv([lambda: gymnasium.make("rlfb/Tiles-v0", data_dir=str(data))] * checked.config.n_envs),
                LinearSchedule(ours.settings.learning_rate, 0, 1),
                policy_kwargs=dict(ours.agent.options),
                seed=seed,
                device="cpu",
                **{key: checked.config.algo[key] for key in SAME_NAMES.split()},
            )
            rates.append((our_rate, rate(peer.learn, n_steps)))
        cells = [" / ".join(f"{value:,.0f}" for value in side) for side in zip(*rates, strict=True)]
        yield [name, *cells, " / ".join(f"{first / second:.1f}x" for first, second in rates)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["default", "comparison", "speed"])
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS, help="of the comparison")
    parser.add_argument("--steps", type=int, default=COMPARISON_STEPS, help="of each run of the comparison")
    parser.add_argument("--keep", type=lambda path: Path(path).resolve(), metavar="DIR", help="leave the runs here")
    given = parser.parse_args()
    if given.part == "speed":
        print_table(["settings", "rlfb", "sb3-contrib", "faster"], speed(given.data, given.seeds))
    else:
        budget = f"total_timesteps={given.steps} eval.every={given.steps // 4} video.n_episodes=0 wandb.mode=disabled"
        arms = {"default": ""} if given.part == "default" else {name: f"{ARMS[name]} {budget}" for name in given.arms}
        rows = (learn(given.data, overrides, given.seeds, given.keep, name) for name, overrides in arms.items())
        print_table(["", *METRICS, "slowest run", "its CPU time"], rows)
