"""The tile task: the default run, the paper's comparison, and speed beside sb3-contrib. DATA is the authors' folder."""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import sb3_contrib
from common import REPORT_SEEDS, print_table, run_command
from stable_baselines3.common.vec_env import DummyVecEnv

from rlfb.config.validate import Checked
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
BATCHED = "n_envs=64 algo.n_steps=32 algo.batch_size=512 algo.n_epochs=4"
SPEEDS = {
    "64 envs x 32 steps": (f"hyperparams=tiles_nogrounding {BATCHED}", 204800, 20480),
    "published, no grounding": ("hyperparams=tiles_nogrounding", 2048, 2048),
    "published, grounding": ("hyperparams=tiles_grounding algo.aux_coef=0", 1600, 400),
}
"""With the steps of warm-up, and those that are timed. The peer has no grounding loss, so neither side takes one."""
SAME_NAMES = "learning_rate n_steps batch_size n_epochs gamma gae_lambda clip_range ent_coef vf_coef max_grad_norm"


class TimeIsUp(Exception):
    pass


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


def our_rate(checked: Checked, n_before: int, n_steps: int) -> tuple[float, Any]:
    """Also returns the policy as it was after the warm-up, in which rlfb spends a few seconds on tracing."""
    marks: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        algo = assemble(checked, Path(folder), cleanup)

        def at_boundary() -> None:
            if algo.num_timesteps == n_before:
                marks.update(policy=deepcopy(algo.agent), start=time.process_time())
            elif algo.num_timesteps == n_before + n_steps:
                raise TimeIsUp

        with suppress(TimeIsUp):
            algo.run(checked.config.total_timesteps, at_boundary)
        return n_steps / (time.process_time() - marks["start"]), marks["policy"]


def peer_rate(checked: Checked, policy: Any, n_steps: int) -> float:
    config = checked.config
    envs = DummyVecEnv([lambda: gymnasium.make("rlfb/Tiles-v0", data_dir=config.env["data_dir"])] * config.n_envs)
    settings: Any = {key: config.algo[key] for key in SAME_NAMES.split()} | {"policy_kwargs": dict(policy.options)}
    peer = sb3_contrib.RecurrentPPO("MlpLstmPolicy", envs, seed=config.seed, device="cpu", **settings)
    peer.policy.load_state_dict(policy.network.state_dict())
    start = time.process_time()
    peer.learn(n_steps)
    return n_steps / (time.process_time() - start)


def speed(data: Path, seeds: list[int], names: list[str]) -> Iterator[list[object]]:
    """Steps per CPU second of training alone. Both sides have the same network, weights, encoder and simulator."""
    for name in names:
        (overrides, n_before, n_steps), rates = SPEEDS[name], []
        for seed in seeds:
            checked = resolve([f"env.data_dir='{data}'", f"seed={seed}", *overrides.split()])
            ours, policy = our_rate(checked, n_before, n_steps)
            rates.append((ours, peer_rate(checked, policy, n_steps)))
        cells = [" / ".join(f"{value:,.0f}" for value in side) for side in zip(*rates, strict=True)]
        yield [name, *cells, " / ".join(f"{first / second:.1f}x" for first, second in rates)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["default", "comparison", "speed"])
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS, help="of the comparison")
    parser.add_argument("--settings", nargs="+", choices=SPEEDS, default=SPEEDS, help="of the speed comparison")
    parser.add_argument("--steps", type=int, default=COMPARISON_STEPS, help="of each run of the comparison")
    parser.add_argument("--keep", type=lambda path: Path(path).resolve(), metavar="DIR", help="leave the runs here")
    given = parser.parse_args()
    if given.part == "speed":
        print_table(["settings", "rlfb", "sb3-contrib", "faster"], speed(given.data, given.seeds, given.settings))
    else:
        budget = f"total_timesteps={given.steps} eval.every={given.steps // 4} video.n_episodes=0 wandb.mode=disabled"
        arms = {"default": ""} if given.part == "default" else {name: f"{ARMS[name]} {budget}" for name in given.arms}
        rows = (learn(given.data, overrides, given.seeds, given.keep, name) for name, overrides in arms.items())
        print_table(["", *METRICS, "slowest run", "its CPU time"], rows)
