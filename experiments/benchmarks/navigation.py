"""The navigation study: its simulator, all twelve runs, and the time to 90% success beside stock SB3.

MODELS is a folder with the authors' VR-rewardmodel, 2D_TD-rewardmodel and 2D_FPV-rewardmodel.
"""

import argparse
import csv
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from common import REPORT_SEEDS, print_table, run_command, watch
from stable_baselines3 import TD3
from stable_baselines3.common.noise import NormalActionNoise

import rlfb
from rlfb.registry import build
from rlfb.reports.comparison import compare, with_interval
from rlfb.reports.runs import read_runs

CONDITIONS = ("VR", "2D_TD", "2D_FPV", "BL")
METRICS = ("success_rate", "collision_rate", "min_dist_human", "spl", "time")
GOAL, LEAD, PEER_EVALUATES_EVERY = 0.9, 10, 2500


def simulator() -> Iterator[list[object]]:
    """Random actions, with the resets that they cause. The best of five."""
    task, rng = build("env", {"name": "navigation"}), np.random.default_rng(0)
    for n_envs in (1, 8, 32, 256):
        envs, rows, rates = task.make(n_envs), np.arange(n_envs), []
        actions = rng.uniform([0, -3.14], [1, 3.14], (200_000 // n_envs, n_envs, 2))
        envs.reset(rows, rows)
        for _ in range(5):
            start = time.perf_counter()
            for t, action in enumerate(actions):
                step = envs.step(rows, action)
                if len(ended := rows[step.terminated | step.truncated]):
                    envs.reset(ended, t * n_envs + ended)
            rates.append(n_envs * len(actions) / (time.perf_counter() - start))
        yield [n_envs, f"{max(rates):,.0f}"]


def study(models: str | None, seeds: list[int], out: Path) -> None:
    sweep = ["-m", "experiment=navigation", f"condition={','.join(CONDITIONS)}", f"seed={','.join(map(str, seeds))}"]
    seconds, memory = watch([*sweep, f"hydra.sweep.dir='{out}'", *[f"reward.model_dir='{models}'"] * bool(models)], out)
    (comparison,), rows = compare(read_runs([out])[0]), []
    for i, group in enumerate(comparison.scored):
        summaries = [comparison.summaries[metric][i] for metric in METRICS]
        worst, slowest = group.scores("success_rate").min(), max(run.result.wall_seconds for run in group.runs)
        rows.append([group.label, *(with_interval(s.mean) for s in summaries if s), f"{worst:.1%}", f"{slowest:.0f} s"])
    print_table(["condition", *METRICS, "worst run", "slowest run"], rows)
    print(f"\nAll runs: {seconds:.0f} s, and at most {max(memory):.2f} GB.")


class Mixed(gymnasium.Wrapper):
    """The published mix of the task's reward and a reward model, without the published script's faults."""

    def __init__(self, env: gymnasium.Env, model: Any) -> None:
        super().__init__(env)
        self.model = model

    def reset(self, **options: Any) -> Any:
        self.obs, info = self.env.reset(**options)
        return self.obs, info

    def step(self, action: Any) -> Any:
        liked = self.model({key: value[None] for key, value in self.obs.items()}, action[None])[0]
        self.obs, reward, *rest = self.env.step(action)
        return self.obs, 0.2 * liked + 0.8 * float(reward), *rest


def success_of(peer: TD3, n_episodes: int = 100) -> float:
    envs, rows = build("env", {"name": "navigation"}).make(n_episodes), np.arange(n_episodes)
    obs = envs.reset(rows, rows)
    while len(rows):
        step = envs.step(rows, peer.predict(obs, deterministic=True)[0])
        goes_on = ~(step.terminated | step.truncated)
        rows, obs = rows[goes_on], {key: value[goes_on] for key, value in step.obs.items()}
    return float(np.mean([envs.metrics(row)["success_rate"] for row in range(n_episodes)]))


def race(models: str, condition: str, seeds: list[int], lead: float) -> Iterator[list[object]]:
    """rlfb's time is the whole command's, with start-up and evaluations. The peer's is its training alone."""
    torch.set_num_threads(1)
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            overrides = ["experiment=navigation", f"condition={condition}", f"reward.model_dir='{models}'"]
            overrides += [f"seed={seed}", "eval.every=10000", "video.n_episodes=0"]
            result, seconds, *_ = run_command(overrides, Path(folder))
            with Path(folder, "metrics.csv").open() as file:
                first = next(row for row in csv.DictReader(file) if float(row["eval/success_rate"] or 0) >= GOAL)
        ours = float(first["wall_seconds"]) + seconds - result["wall_seconds"]

        env = gymnasium.make("rlfb/Navigation-v0")
        env = env if condition == "BL" else Mixed(env, rlfb.load_reward_model(f"{models}/{condition}-rewardmodel"))
        noise = NormalActionNoise(np.zeros(2), np.full(2, 0.2))
        peer = TD3("MultiInputPolicy", env, 1e-4, 500_000, 25_000, action_noise=noise, seed=seed, device="cpu")
        theirs = best = 0.0
        while best < GOAL and theirs < lead * ours:
            start = time.perf_counter()
            peer.learn(PEER_EVALUATES_EVERY, reset_num_timesteps=False)
            theirs += time.perf_counter() - start
            best = max(best, success_of(peer))
        yield [
            f"{condition}, {seed}",
            f"{ours:.1f} s, {int(first['env_steps']):,} steps",
            f"{theirs:.0f} s, {peer.num_timesteps:,} steps, at best {best:.0%}",
            f"{'over ' * (best < GOAL)}{theirs / ours:.1f}x",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["simulator", "study", "race"])
    parser.add_argument("--models", type=lambda path: str(Path(path).resolve()), help="default: simulated teachers")
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    parser.add_argument("--condition", choices=CONDITIONS, default="VR", help="of the race")
    parser.add_argument("--lead", type=float, default=LEAD, help="stop the peer after this many times rlfb's time")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the study's runs here")
    arguments = parser.parse_args()
    if arguments.part == "simulator":
        print_table(["envs", "steps a second"], simulator())
    elif arguments.part == "study":
        with tempfile.TemporaryDirectory() as scratch:
            study(arguments.models, arguments.seeds, (arguments.keep or Path(scratch)).resolve())
    elif arguments.models:
        rows = race(arguments.models, arguments.condition, arguments.seeds, arguments.lead)
        print_table(["condition, seed", "rlfb to 90%", "stock TD3", "sooner"], rows)
    else:
        parser.error("the race needs --models")
