"""`rlfb report` over many runs: copies of four short navigation runs, each with a seed and scores of its own."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml
from common import print_table, watch

CONDITIONS = ("VR", "2D_TD", "2D_FPV", "BL")


def copy_run(source: Path, target: Path, seed: int, rate: float, rng: np.random.Generator) -> None:
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("checkpoints", "*.sqlite", "*.zip"))
    result, config = (
        json.loads((target / "result.json").read_text()),
        yaml.safe_load((target / "config.yaml").read_text()),
    )
    result["seed"] = config["seed"] = seed
    config["algo"]["learning_rate"] = rate
    result["final"] = {name: value and value * rng.uniform(0.9, 1) for name, value in result["final"].items()}
    (target / "result.json").write_text(json.dumps(result))
    (target / "config.yaml").write_text(yaml.safe_dump(config))


def measure(folder: Path) -> Iterator[list[object]]:
    sweep = ["-m", "experiment=navigation", f"condition={','.join(CONDITIONS)}", "total_timesteps=32000"]
    watch([*sweep, "wandb.mode=disabled", f"hydra.sweep.dir='{folder / 'real'}'"], folder)
    rng = np.random.default_rng(0)
    for n_runs, n_groups in ((12, 4), (500, 4), (500, 100), (2000, 4)):
        runs = folder / f"{n_runs}_{n_groups}"
        for i in range(n_runs):
            copy_run(folder / "real" / str(i % 4), runs / str(i), i // n_groups, (1 + i % n_groups // 4) / 1000, rng)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "rlfb", "report", runs], check=True, stdout=subprocess.DEVNULL)
        yield [n_runs, n_groups, f"{time.perf_counter() - start:.1f} s"]
        shutil.rmtree(runs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["runs", "groups", "whole command"], measure(Path(scratch)))
