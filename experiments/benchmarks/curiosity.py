"""Curiosity in ViZDoom's maze: coverage, the noisy TV, the sparse goal, and what the bonus costs."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from common import REPORT_SEEDS, RUN, print_table, run_command

from rlfb import registry
from rlfb.data.cells import Visits
from rlfb.data.spaces import to_json
from rlfb.protocols import POSITION
from rlfb.rewards.curiosity.bonus import EpisodicBonus
from rlfb.rewards.curiosity.reachability import Reachability, load_reachability
from rlfb.training.evaluation import evaluate, summarize
from rlfb.training.launch import resolve
from rlfb.training.stored import PolicyPlayer

MAZE = "env=doom_mywayhome"
CURIOUS = f"{MAZE} reward=episodic_curiosity"
FORWARD, LEFT = 1, 2
Rows = Iterator[list[object]]


class Blind:
    """Acts on the step's number and on chance alone."""

    def __init__(self, choose: Callable[[np.random.Generator, int], Any]) -> None:
        self._choose, self._rng, self._step = choose, np.random.default_rng(0), 0

    def __call__(self, obs: np.ndarray, first: np.ndarray) -> np.ndarray:
        self._step = 0 if first.any() else self._step + 1
        return np.array([self._choose(self._rng, self._step) for _ in first])

    def act(self, obs: np.ndarray, first: np.ndarray, *_: Any) -> tuple[np.ndarray, None]:
        return self(obs, first), None


BLIND: dict[str, Any] = {
    "random": Blind(lambda rng, _: rng.integers(4)),
    "forward 70%, else left": Blind(lambda rng, _: FORWARD if rng.random() < 0.7 else LEFT),
    "forward 85%, else left": Blind(lambda rng, _: FORWARD if rng.random() < 0.85 else LEFT),
    "15 steps forward, 15 left": Blind(lambda _, step: FORWARD if step % 30 < 15 else LEFT),
    "15 steps forward, 7 left": Blind(lambda _, step: FORWARD if step % 22 < 15 else LEFT),
}


def blind(_: argparse.Namespace) -> Rows:
    """On the episodes of a run's final evaluation."""
    config, task, *_rest = resolve(CURIOUS.split())
    yield ["policy", "coverage"]
    with closing(task.make(config.eval.n_envs)) as envs:
        for name, player in BLIND.items():
            yield [name, f"{summarize(evaluate(task, envs, player, config.eval))['coverage']:.1f}"]


def _runs(arguments: argparse.Namespace, commands: dict[str, str]) -> Rows:
    yield ["reward", "seed", "steps", "coverage", "success", "CPU s", "wall s", "peak GB", "scoring, training s"]
    stopwatch = f"plugins=['{Path(__file__).with_name('curiosity_stopwatch.py').resolve()}']"
    for name in arguments.rewards or commands:
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(arguments.out or scratch, arguments.part, f"{name}_{seed}").resolve()
                measured = run_command([*commands[name].split(), stopwatch, f"seed={seed}"], folder)
                spent = [json.loads(path.read_text()) for path in folder.glob("stopwatch.json")]
            final, times = measured.result["final"], (measured.cpu_seconds, measured.seconds)
            scores = f"{final['coverage']:.1f}", f"{final['success_rate']:.0%}" if "success_rate" in final else ""
            costs = *map(round, times), f"{max(measured.memory_gb):.2f}"
            bonus = "".join(f"{each['observe']:.0f}, {each['update']:.0f}" for each in spent)
            yield [name, seed, measured.result["env_steps"], *scores, *costs, bonus]


def coverage(arguments: argparse.Namespace, more: str = "") -> Rows:
    names = "episodic_curiosity", "grid_oracle", "icm", "rnd", "none"
    return _runs(arguments, {name: f"{MAZE} reward={name} {more}" for name in names})


def tv(arguments: argparse.Namespace) -> Rows:
    return coverage(arguments, "env.noisy_tv=image_action")


def sparse(arguments: argparse.Namespace) -> Rows:
    mixed = "reward=mix reward.weights={env:1,episodic_curiosity:1}"
    rewards = {"episodic_curiosity": mixed, "env": "reward=env"}
    return _runs(arguments, {name: f"{MAZE} env.scenario=sparse {reward}" for name, reward in rewards.items()})


def tracking(arguments: argparse.Namespace) -> Rows:
    """A run's bonus beside the oracle's, along the paths of the blind players and of the runs given."""
    config, task, *_ = resolve(CURIOUS.split())
    settings, network = registry.get("reward", "episodic_curiosity").settings(config.reward), arguments.runs[0]
    players = BLIND | {run.name: PolicyPlayer(run, task) for run in arguments.runs}
    rows, paid = np.arange(4), []
    with closing(task.make(len(rows))) as envs:
        for player in players.values():
            bonus, visits = EpisodicBonus(load_reachability(network), settings, len(rows), 0), Visits(len(rows), 30)  # type: ignore[arg-type]
            obs: Any = envs.reset(rows, rows)
            visits.start(rows, envs.sense(POSITION, rows))
            for step in range(task.max_episode_steps or 0):
                first, before = np.full(len(rows), step == 0), obs
                obs = envs.step(rows, player(obs, first)).obs
                ours = bonus({"obs": before}, {"obs": obs}, first, np.zeros_like(first))
                paid.append([ours, visits.enter(rows, envs.sense(POSITION, rows))])
    by_step = np.reshape(paid, (len(players), -1, 2, len(rows)))
    yield ["sums over", "count", "correlation with the oracle's"]
    for n_steps in (1, 25, by_step.shape[1]):
        sums = by_step.reshape(-1, n_steps, 2, len(rows)).sum(1).transpose(1, 0, 2).reshape(2, -1)
        yield [f"{n_steps} steps", sums.shape[1], f"{np.corrcoef(sums)[0, 1]:.2f}"]


def _milliseconds(network: Reachability, settings: Any, n_envs: int, batch: int, n_calls: int) -> float:
    """For one step of all envs, scored in batches of this size, with full memories."""
    bonuses = [EpisodicBonus(network, settings, batch, 0) for _ in range(n_envs // batch)]
    frames, never = {"obs": np.stack([network.space.sample() for _ in range(batch)])}, np.zeros(batch, bool)
    for bonus in bonuses:
        bonus.slots.n_added[:] = settings.memory_size
    times = []
    for _ in range(n_calls):
        start = time.perf_counter()
        for bonus in bonuses:
            bonus(frames, frames, never, never)
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times))


def cost(_: argparse.Namespace) -> Rows:
    yield ["hyperparams", "envs", "one env at a time, ms", "one batch, ms", "ratio"]
    for name, n_calls in (("default", 300), ("original", 5)):
        config, task, *_rest = resolve([*CURIOUS.split(), f"hyperparams={name}", "reward.memory_size=200"])
        settings: Any = registry.get("reward", "episodic_curiosity").settings(config.reward)
        network, n_envs = Reachability(to_json(settings.space(task)), **settings.architecture()), config.n_envs
        alone, together = (_milliseconds(network, settings, n_envs, batch, n_calls) for batch in (1, n_envs))
        yield [name, n_envs, f"{alone:.2f}", f"{together:.2f}", f"{alone / together:.1f}x"]


def memory(_: argparse.Namespace) -> Rows:
    """The published network and frames: up to a checkpoint with a nearly full buffer, then 40 s of training."""
    buffer_steps = resolve([*CURIOUS.split(), "hyperparams=original"]).config.reward["buffer_steps"]
    saved_at = buffer_steps // 3072 * 3072
    with tempfile.TemporaryDirectory() as folder:
        more = f"hyperparams=original video.n_episodes=0 checkpoint.every={saved_at} hydra.run.dir={folder}"
        run = psutil.Popen([sys.executable, RUN, *CURIOUS.split(), *more.split()], stdout=subprocess.DEVNULL)
        peak, end = 0, np.inf
        while time.monotonic() < end:
            peak = max(peak, sum(process.memory_info().rss for process in [run, *run.children()]))
            if end == np.inf and Path(folder, "checkpoints", f"step_{saved_at:012d}.safetensors").exists():
                end = time.monotonic() + 40
            time.sleep(0.1)
        run.kill()
    yield ["peak GB"]
    yield [f"{peak / 1e9:.2f}"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (blind, coverage, tv, sparse, tracking, cost, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("runs", nargs="*", type=Path, help="for tracking: the first one's network is judged")
    parser.add_argument("--rewards", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=REPORT_SEEDS)
    parser.add_argument("--out", type=Path, help="keep the run folders here")
    parsed = parser.parse_args()
    torch.set_num_threads(1)
    table: Any = parts[parsed.part](parsed)
    print_table(next(table), table)
