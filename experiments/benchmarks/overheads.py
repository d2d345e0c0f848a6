"""What a run costs besides learning: starting and ending, watching itself, and growing tenfold."""

import argparse
import io
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil
from common import RUN, print_table, run_command
from reach import Reach

from rlfb import cli

HERE = Path(__file__).parent
ENVS = {
    "Acrobot (vector)": "env.id=Acrobot-v1 env.max_episode_steps=50",
    "Reach (image)": "env.id=overheads:FilmedReach-v0",
    "Reach (Dict)": "env.id=overheads:FilmedReach-v0 env.kwargs.split=true",
}
RUNS = {
    "CartPole, PPO": ("env.id=CartPole-v1 algo=ppo", 100_000),
    "Pendulum, SAC": ("env.id=Pendulum-v1 algo=sac", 12_000),
    "Hopper, PPO": ("env.id=Hopper-v5 algo=ppo", 40_000),
    "Reach, PPO": (f"{ENVS['Reach (image)']} algo=ppo", 20_000),
}
SLOW = {"CarRacing, PPO, 6,144 steps": "env.id=CarRacing-v3 algo=ppo algo.n_epochs=1 total_timesteps=6144"}
NEVER = 10**9
BARE = (
    "wandb.mode=disabled video.n_episodes=0 eval.n_episodes=1 eval.n_episodes_during=1 eval.max_steps=1 "
    f"eval.every={NEVER} checkpoint.every={NEVER}"
)


class FilmedReach(Reach):
    metadata, render_mode = {"render_modes": ["rgb_array"], "render_fps": 10}, "rgb_array"

    def render(self) -> Any:
        obs = self._observe()
        return np.asarray(obs["picture"] if self.split else obs)


if __name__ == "overheads":  # as a run imports it
    gymnasium.register("FilmedReach-v0", "overheads:FilmedReach", max_episode_steps=30)


def _seconds(*arguments: str, until: Path | None = None) -> float:
    """Of a Python command: to its end, or until a file exists."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, cwd=HERE) as process:
        while process.poll() is None and not (until and until.exists()):
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        process.kill()
    if not (until.exists() if until else process.returncode == 0):
        raise RuntimeError(f"{shlex.join(arguments)} failed")
    return seconds


def _to_first_step(overrides: str) -> float:
    """A run writes its first `latest` checkpoint just before its first training step."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        latest = Path(folder, "checkpoints", "latest.safetensors")
        return _seconds(str(RUN), *overrides.split(), f"hydra.run.dir='{folder}'", until=latest)


def startup(repeats: int) -> Iterator[list[object]]:
    shortest = f"env.id=CartPole-v1 total_timesteps=1 {BARE}".split()
    timers: dict[str, Callable[[], float]] = {
        "`rlfb --help`": partial(_seconds, "-m", "rlfb", "--help"),
        "`experiments/run.py --help`": partial(_seconds, str(RUN), "--help"),
        "importing torch, for comparison": partial(_seconds, "-c", "import os, torch; os._exit(0)"),
        **{f"to the first training step: {name}": partial(_to_first_step, run[0]) for name, run in RUNS.items()},
        "a whole run of one rollout, with nothing to watch it": lambda: run_command(shortest).seconds,
    }
    run_command(shortest)  # warms the caches
    for name, timer in timers.items():
        times = [timer() for _ in range(repeats)]
        yield [name, f"{statistics.median(times):.2f}", f"{min(times):.2f} to {max(times):.2f}"]


def overheads(length: float) -> Iterator[list[object]]:
    for name, (overrides, steps) in RUNS.items():
        job = f"{overrides} total_timesteps={round(steps * length)}"
        bare, full = run_command(f"{job} {BARE}".split()), run_command(job.split())
        row = [name, f"{full.result['env_steps']:,}", f"{bare.seconds:.1f}", f"{full.seconds:.1f}"]
        yield [*row, f"{1 - bare.seconds / full.seconds:.0%}", f"{full.cpu_seconds - bare.cpu_seconds:.1f}"]


def workers() -> Iterator[list[object]]:
    for name, overrides in SLOW.items():
        alone, spread = (run_command(f"{overrides} {BARE} workers={n}".split()).seconds for n in (0, "auto"))
        yield [name, f"{alone:.1f}", f"{spread:.1f}", f"{alone / spread:.2f}x"]


def _measure(command: str) -> tuple[float, float]:
    """In a new process that has done its imports: CPU seconds, and peak memory in MB."""
    os.chdir(HERE)
    process, peak, is_done = psutil.Process(), 0, threading.Event()

    def sample() -> None:
        nonlocal peak
        while not is_done.wait(0.01):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    start = time.process_time()
    with redirect_stdout(io.StringIO()):
        if cli.main(shlex.split(command)):
            raise RuntimeError(f"rlfb {command} failed")
    is_done.set()
    return time.process_time() - start, peak / 1e6


def _jobs(env: str, at: str, k: int) -> dict[str, str]:
    """Commands, `k` times the small size. Later ones use what earlier ones leave in the folder `at`."""
    common = f"{env} algo=ppo algo.n_epochs=2 threads=1 {BARE} eval.max_steps=50"
    train = f"train {common} checkpoint.every=null"
    labels = "reward=preference reward.fragment_length=10 reward.epochs=2 reward.n_rounds=2"
    kept = f"{labels} reward.n_queries=10 reward.window={NEVER}"  # every step is then in the checkpoint
    return {
        "train: 4,096 steps, all kept": f"{train} {kept} total_timesteps={4096 * k} hydra.run.dir={at}/run",
        "`resume=` of that run": f"train resume={at}/run total_timesteps={4096 * k + 1}",
        "train: 8 envs, 128 steps each": f"{train} n_envs={8 * k} total_timesteps={1024 * k} hydra.run.dir={at}/envs",
        "`eval`: 100 episodes": f"eval {at}/run --episodes {100 * k}",
        "`record`: 2 episodes": f"record {at}/run --episodes {2 * k}",
        "train: 50 labels": f"{train} {labels} reward.n_queries={50 * k} total_timesteps=2048 hydra.run.dir={at}/asked",
        "`fit-reward`: 50 labels": f"fit-reward {at}/asked --out {at}/fit folds=2 reward.epochs=2",
        "`record --demonstrations`: 50": f"record {at}/run --demonstrations {at}/demos.npz --episodes {50 * k}",
        "train GAIL on those": (
            f"{train} reward=gail reward.demonstrations={at}/demos.npz total_timesteps=2048 hydra.run.dir={at}/gail"
        ),
    }


def scaling(envs: list[str]) -> Iterator[list[object]]:
    from rlfb.sweeps.processes import Processes

    processes = Processes(1)
    for name in envs:
        with tempfile.TemporaryDirectory() as scratch:
            small, large = (_jobs(ENVS[name], Path(scratch, str(k)).as_posix(), k) for k in (1, 10))
            for job in small:
                outcomes = [processes.run(partial(_measure, commands[job])) for commands in (small, large)]
                for error in (outcome for outcome in outcomes if isinstance(outcome, Exception)):
                    raise error
                (seconds, memory), (more_seconds, more_memory) = outcomes
                times = f"{seconds:.2f}", f"{more_seconds:.2f}", f"{more_seconds / seconds:.1f}x"
                yield [name, job, *times, f"{memory:.0f}", f"{more_memory:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["startup", "overheads", "workers", "scaling"])
    parser.add_argument("--repeats", type=int, default=3, help="of each start-up")
    parser.add_argument("--length", type=float, default=1, help="multiplies the steps of `overheads`")
    parser.add_argument("--envs", nargs="+", choices=ENVS, default=list(ENVS), help="for `scaling`")
    arguments = parser.parse_args()
    if arguments.part == "startup":
        print_table(["what", "median s", "range"], startup(arguments.repeats))
    elif arguments.part == "overheads":
        header = ["run", "steps", "bare s", "s with evaluation, checkpoints, videos and W&B", "their share", "CPU s"]
        print_table(header, overheads(arguments.length))
    elif arguments.part == "workers":
        print_table(["run", "s with `workers=0`", "with `auto`", "faster"], workers())
    else:
        header = ["env", "job, at the small size", "CPU s", "at ten times", "growth", "peak MB", "at ten times"]
        print_table(header, scaling(arguments.envs))
