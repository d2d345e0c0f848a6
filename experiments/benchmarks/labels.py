"""How much each method makes of few labels. All teachers are simulated.

Runs share one process. With --out they are kept, for `rlfb report`, and one that is there already is not repeated.
"""

import argparse
import contextlib
import hashlib
import io
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import print_table

import rlfb
from rlfb.data.statistics import estimate, iqm

QUIET = "wandb.mode=disabled video.n_episodes=0 threads=1 eval.every=100000000 checkpoint.every=100000000"
SMALL_SAC = (
    "n_envs=8 algo.net_arch=[64,64] algo.train_freq=1 algo.gradient_steps=3 algo.target_update_interval=1 "
    "algo.batch_size=128 algo.learning_rate=3e-3 algo.lr_schedule=linear algo.gamma=0.98 algo.tau=0.02"
)
"""The agent of every method in `TASKS`."""
SHORT = "reward.window=2000 reward.fragment_length=25"
"""The clips of every method there."""
TUNED = (
    "reward.net=standard reward.hidden_sizes=[256,256] reward.normalize=true reward.learning_rate=1e-3 "
    "reward.stop_accuracy=null reward.epochs=20 reward.n_rounds=20 reward.initial_fraction=0.2 "
    "reward.first_round_step=1000 reward.last_round_at=0.6"
)
"""What was best for PEBBLE at this scale, on the tuning seeds. Its published values learn little in so few steps."""
METHODS = {
    "true reward": "reward=env",
    "default": f"reward=preference {SHORT}",
    "pebble": f"hyperparams=pebble {TUNED} {SHORT}",
    "qpa": f"hyperparams=qpa {TUNED} {SHORT} algo.recent_steps=2000",
    "rune": f"hyperparams=rune {TUNED} {SHORT} reward.uncertainty_decay=4e-4",
    "surf": f"hyperparams=surf {TUNED} {SHORT} reward.fragment_length=31 reward.teacher_kwargs.unseen_ends=3",
}


class Task(NamedTuple):
    overrides: str
    n_labels: int


TASKS = {
    "Pendulum": Task("env=gym env.id=Pendulum-v1 total_timesteps=12000 algo.ent_coef=auto_0.2 eval.n_episodes=20", 6),
    "Reacher": Task(
        "env=gym env.id=Reacher-v5 total_timesteps=8000 algo.ent_coef=auto_0.05 algo.normalize_observations=true "
        "eval.n_episodes=20",
        20,
    ),
    "cheetah-run": Task(
        "env=dmc env.id=cheetah-run env.action_repeat=4 env.max_episode_steps=100 total_timesteps=12000 "
        "algo.ent_coef=auto_0.2 algo.normalize_observations=true algo.n_steps=3 eval.n_episodes=5",
        10,
    ),
}
MORE_LABELS, MANY_LABELS = 40, 150
PREFPPO = (
    "env=gym env.id=Pendulum-v1 hyperparams=prefppo reward.net=standard reward.hidden_sizes=[64,64] "
    "reward.normalize=true reward.learning_rate=3e-3 reward.n_rounds=20 reward.last_round_at=0.4 "
    "reward.first_round_step=8000 reward.fragment_length=25 "
    "reward.n_queries=200 total_timesteps=150000 n_envs=8 algo.net_arch=[64,64] algo.n_steps=128 algo.batch_size=256 "
    "algo.n_epochs=10 algo.learning_rate=2e-3 algo.lr_schedule=linear algo.gamma=0.95 algo.clip_range=0.2 "
    "algo.ent_coef=0.02 eval.n_episodes=20"
)

Row = list[object]


class Runs(NamedTuple):
    folder: Path
    seeds: list[int]

    def _result(self, overrides: str) -> dict[str, Any]:
        run = self.folder / hashlib.sha256(overrides.encode()).hexdigest()[:12]
        path = run / "result.json"
        if not (path.exists() and json.loads(path.read_text())["status"] == "completed"):
            shutil.rmtree(run, ignore_errors=True)
            with contextlib.redirect_stdout(io.StringIO()):
                rlfb.train([*QUIET.split(), *overrides.split(), f"hydra.run.dir='{run}'"])
        return json.loads(path.read_text())

    def scores(self, overrides: str, when: str = "final", metric: str = "true_return") -> np.ndarray:
        return np.array([self._result(f"{overrides} seed={seed}")[when][metric] for seed in self.seeds])


def scaled(task: str, method: str, n_labels: int = 0) -> str:
    return f"{SMALL_SAC} {TASKS[task].overrides} {METHODS[method]}" + f" reward.n_queries={n_labels}" * bool(n_labels)


def shown(scores: np.ndarray) -> Row:
    value, low, high = estimate(iqm, scores)
    interval = "" if low is None else f" ({low:.4g} to {high:.4g})"
    return [f"{value:.4g}{interval}", " / ".join(f"{score:.4g}" for score in scores)]


def half(runs: Runs) -> Iterator[Row]:
    for name, (_, n) in TASKS.items():
        for method, n_labels in (("default", n), ("pebble", n), ("pebble", 2 * n), ("true reward", 0)):
            yield [f"{name}, {method}, {n_labels} labels", *shown(runs.scores(scaled(name, method, n_labels)))]


def published(runs: Runs) -> Iterator[Row]:
    for method in ("default", "pebble", "qpa", "surf", "rune"):
        overrides = scaled("cheetah-run", method, TASKS["cheetah-run"].n_labels)
        yield [f"cheetah-run, {method}", *shown(runs.scores(overrides))]


def prefppo(runs: Runs) -> Iterator[Row]:
    for teacher in ("oracle", "shuffled"):
        yield [f"Pendulum, prefppo, {teacher}", *shown(runs.scores(f"{PREFPPO} reward.teacher={teacher}"))]


def mistakes(runs: Runs) -> Iterator[Row]:
    for n_labels, task in itertools.product((MANY_LABELS, MORE_LABELS), TASKS):
        name, overrides = f"{task}, {n_labels} labels", scaled(task, "default", n_labels)
        start, oracle = runs.scores(overrides, "initial"), runs.scores(overrides)
        mistaken = runs.scores(f"{overrides} reward.teacher=mistake")
        kept = (iqm(mistaken) - iqm(start)) / (iqm(oracle) - iqm(start))
        yield [f"{name}, oracle", *shown(oracle)]
        yield [f"{name}, mistake: {kept:.0%} of the oracle's gain over the start policy", *shown(mistaken)]


def teachers(runs: Runs) -> Iterator[Row]:
    for teacher in ("noisy", "skip", "equal", "myopic", "shuffled"):
        overrides = f"{scaled('Pendulum', 'default', MORE_LABELS)} reward.teacher={teacher}"
        yield [f"Pendulum, {teacher}", *shown(runs.scores(overrides))]


def pendulum(runs: Runs) -> Iterator[Row]:
    yield ["10 labels", *shown(runs.scores("env=gym env.id=Pendulum-v1 reward=preference reward.n_queries=10"))]


def untuned(runs: Runs, envs: tuple[str, ...] = ("CartPole-v1", "Acrobot-v1")) -> Iterator[Row]:
    for env in envs:
        yield [f"{env}, start", *shown(runs.scores(f"env=gym env.id={env} reward=preference", "initial"))]
        for reward in ("preference", "env"):
            yield [f"{env}, reward={reward}", *shown(runs.scores(f"env=gym env.id={env} reward={reward}"))]


def hopper(runs: Runs) -> Iterator[Row]:
    """PPO's default for continuous actions was chosen on it."""
    return untuned(runs, ("Hopper-v5 algo=ppo total_timesteps=250000",))


def image(runs: Runs) -> Iterator[Row]:
    return untuned(runs, ("reach:Reach-v0",))


def findcave(runs: Runs) -> Iterator[Row]:
    overrides = "env=minerl_findcave reward=preference reward.n_queries=100 total_timesteps=240000"
    for metric in ("success_rate", "entered_rate"):
        yield [f"100 labels, {metric}", *shown(runs.scores(overrides, metric=metric))]


PARTS = {
    part.__name__: part
    for part in (half, published, prefppo, mistakes, teachers, pendulum, untuned, hopper, image, findcave)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", choices=PARTS, nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts:
            rows = PARTS[part](Runs(arguments.out or Path(scratch), arguments.seeds))
            print_table([part, "IQM (95% interval)", "runs"], rows)
