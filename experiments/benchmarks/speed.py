"""rlfb beside Stable-Baselines3, sb3-contrib, SBX and imitation, with the same settings, steps and one core each.

`speed.py PART... --out DIR` runs what DIR lacks, the libraries in turn for each seed. `write` puts the tables and the
learning curves into docs/performance.md. `make bench` does all of it.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
from common import REPORT_SEEDS, RUN, run_command
from speed_cases import CASES, FULL, LOOPS, OURS, Case
from speed_page import write

HERE = Path(__file__).parent
BARE = "eval.n_episodes=1 eval.every=1000000000 checkpoint.every=1000000000 video.n_episodes=0 wandb.mode=disabled"
"""The peers neither evaluate nor save."""
N_POINTS = 25
PEERS_WAIT = 4
"""A peer in a race is stopped once it has taken so many times as long as rlfb."""

Outcome = dict[str, Any]
"""`seconds` of the whole command, and `curve`, whose rows are env steps, seconds and return."""


def ours(case: Case, seed: int, is_bare: bool, device: str = "cpu") -> Outcome:
    overrides = [f"env.id={case.env}", f"algo={case.algo}", f"seed={seed}", "threads=1", f"device={device}"]
    if case.score is None:
        settings = (case.settings | case.only_ours).items()
        overrides += [f"algo.{key}={json.dumps(value, separators=(',', ':'))}" for key, value in settings]
        overrides += [f"n_envs={case.n_envs}", f"total_timesteps={case.steps}", "reward.normalize=false"]
        overrides += [*BARE.split(), f"log_every={case.steps // N_POINTS}"] * is_bare
    else:
        overrides += [*BARE.split(), "eval.n_episodes=20", "eval.n_episodes_during=20", f"eval.every={case.steps}"]
    with tempfile.TemporaryDirectory() as folder:
        seconds = run_command(list({word.partition("=")[0]: word for word in overrides}.values()), Path(folder)).seconds
        with (Path(folder) / "metrics.csv").open() as file:
            rows = list(csv.DictReader(file))
    column = "rollout/true_return" if case.score is None else "eval/true_return"
    curve = [[int(row["env_steps"]), float(row["wall_seconds"]), float(row[column] or "nan")] for row in rows]
    return {"seconds": seconds, "curve": [row for row in curve if 0 < row[0] < curve[-1][0]]}


def stock(case: Case, library: str, seed: int, sbx: Path | None, most_seconds: float, device: str = "cpu") -> Outcome:
    job = {
        **{"env": case.env, "n_envs": case.n_envs, "policy": case.policy, "settings": case.settings, "seed": seed},
        **{"algo": case.algo.upper().replace("RECURRENT_", "Recurrent"), "score": case.score, "device": device},
        **{"steps": case.steps if case.score is None else 10**7, "most_seconds": most_seconds},
        "every": case.steps // N_POINTS if case.score is None else case.steps // case.peers_look_more,
    }
    command = [str(sbx) if library == "sbx" else sys.executable, str(HERE / "stock.py"), library, json.dumps(job)]
    start = time.perf_counter()
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=HERE).stdout
    return {"seconds": time.perf_counter() - start, "curve": json.loads(printed)}


def measure(name: str, seeds: list[int], folder: Path, sbx: Path) -> None:
    case = CASES[name]
    for seed in seeds[: case.most_seeds]:
        most_seconds = 0.0
        for side in case.sides:
            if not (path := folder / f"{name}.{side}.{seed}.json").exists():
                is_ours = side in (OURS, FULL)
                outcome = ours(case, seed, side == OURS) if is_ours else stock(case, side, seed, sbx, most_seconds)
                path.write_text(json.dumps(outcome))
                print(f"{name}, {side}, seed {seed}: {outcome['seconds']:.1f} s", flush=True)
            if side == OURS and case.score is not None:
                most_seconds = PEERS_WAIT * case.reached(json.loads(path.read_text())["curve"])[0]


def measure_loop(name: str, seeds: list[int], folder: Path) -> None:
    for seed in seeds:
        if not (path := folder / f"{name}.{seed}.json").exists():
            path.write_bytes(subprocess.check_output([sys.executable, HERE / "speed_imitation.py", name, str(seed)]))
            print(f"{name}, seed {seed}: {path.read_text()}", end="", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", choices=[*CASES, *LOOPS, "all", "write"], nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--sbx", type=lambda path: Path(path).absolute(), default=RUN.parents[1] / ".venv-sbx/bin/python"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"
    if hasattr(process := psutil.Process(), "cpu_affinity"):  # JAX has no setting for its number of threads
        process.cpu_affinity(process.cpu_affinity()[:1])
    for part in given.parts:
        if part == "write":
            write(given.out)
        else:
            for name in [*CASES, *LOOPS] if part == "all" else [part]:
                if name in LOOPS:
                    measure_loop(name, given.seeds, given.out)
                else:
                    measure(name, given.seeds, given.out, given.sbx)
