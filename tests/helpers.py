import csv
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import torch

import rlfb
from rlfb.data.history import History
from rlfb.data.transitions import Transitions
from rlfb.training.assemble import assemble
from rlfb.training.launch import resolve

RUN = [sys.executable, str(Path(__file__).parents[1] / "experiments" / "run.py")]
QUICK = "wandb.mode=disabled video.n_episodes=0 eval.n_episodes=4 eval.n_episodes_during=2 eval.every=100000 threads=1"
FINDCAVE = "env=minerl_findcave env.max_episode_steps=12 n_envs=4 algo.n_steps=8"
SMALL_OFF_POLICY = "algo.net_arch=[16] algo.learning_starts=40 algo.batch_size=16 algo.gradient_steps=1"
NAVIGATION = f"experiment=navigation env.max_episode_steps=30 n_envs=4 total_timesteps=200 {SMALL_OFF_POLICY}"
DIAL = "env.id=toy_envs:Dial-v0 env.kwargs.x=1.0 n_envs=1 algo.n_steps=4 algo.n_epochs=1 total_timesteps=40"
FEW_LABELS = "reward.n_queries=12 reward.n_rounds=3 reward.fragment_length=4 reward.epochs=2"


def train(folder, overrides):
    return rlfb.train([*QUICK.split(), *overrides.split(), f"hydra.run.dir={folder}"])


def resume(folder, overrides=""):
    return rlfb.train([f"resume={folder}", *overrides.split()])


def command(arguments, **options):
    return subprocess.run([*RUN, *arguments.split()], capture_output=True, text=True, timeout=300, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


@contextmanager
def assembled(folder, overrides):
    with ExitStack() as cleanup:
        yield assemble(resolve([*QUICK.split(), "device=cpu", *overrides.split()]), folder, cleanup)


def metrics(folder, name):
    """A metric's values by env step."""
    with (folder / "metrics.csv").open() as file:
        return {int(row["env_steps"]): float(row[name]) for row in csv.DictReader(file) if row[name]}


def weights(folder, checkpoint="latest"):
    return rlfb.load_policy(folder, checkpoint).actor.state_dict()


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def history_of(terminated, truncated, capacity=None):
    """Flags are [time, env]. An observation is (env, time), or (env, -1 - time) at an episode's end."""
    history = History(terminated.shape[1], capacity or len(terminated))
    envs, first = np.arange(history.n_envs), np.ones(history.n_envs, bool)
    for t, flags in enumerate(zip(terminated, truncated, strict=True)):
        done = flags[0] | flags[1]
        columns = {
            "obs": np.column_stack([envs, np.full_like(envs, t)]),
            "next_obs": np.column_stack([envs, np.where(done, -1 - t, t + 1)]),
            "action": envs,
            "env_reward": np.full(history.n_envs, t, np.float32),
        }
        history.add(Transitions(columns | {"first": first, "terminated": flags[0], "truncated": flags[1] & ~flags[0]}))
        first = done
    return history
