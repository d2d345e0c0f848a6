"""The program of a process that steps envs for a run. It imports no torch, unless the env does."""

import os
import pickle
import random
import signal
import time
import traceback
from contextlib import closing, suppress
from copy import deepcopy
from typing import Any, BinaryIO, NamedTuple

import gymnasium
import numpy as np

from rlfb import registry
from rlfb.config.tasks import build_task
from rlfb.data.transitions import obs_columns
from rlfb.errors import RlfbError
from rlfb.protocols import FIRST_TRAINING_SEED, Envs, Task

PROBE_STEPS, PROBE_SECONDS = 20, 0.2


class Order(NamedTuple):
    env: dict[str, Any]
    plugins: list[str]
    spec: bytes
    """Gymnasium's, or None, pickled. It may need the plugins."""
    n_envs: int
    seed: list[int]
    played: list[bytes] | None
    """What `probe` must give."""


def probe(task: Task, n_steps: int | None = None) -> tuple[float, list[bytes]]:
    """The median seconds of a step, and what each gave, in an env made for this."""
    space, row, seconds, played = deepcopy(task.action_space), np.arange(1), [], []
    space.seed(0)
    with closing(task.make(1)) as envs:
        envs.reset(row, row + FIRST_TRAINING_SEED)
        for _ in range(n_steps or PROBE_STEPS):
            action, start = np.array([space.sample()]), time.perf_counter()
            obs, *rest = envs.step(row, action)
            seconds.append(time.perf_counter() - start)
            played.append(b"".join(part.tobytes() for part in (*obs_columns("obs", obs).values(), *rest)))
            if np.any(rest[1:]) or (not n_steps and sum(seconds) > PROBE_SECONDS):
                break
    return float(np.median(seconds)), played


def answer(envs: Envs, method: str, *arguments: Any) -> Any:
    """A step's has all that the run may ask about it, since a message costs more than that."""
    value = getattr(envs, method)(*arguments)
    return (*value, envs.lost(arguments[0]), envs.faults()) if method == "step" else value


def _envs(order: Order) -> Envs:
    registry.load_plugins(order.plugins)
    if spec := pickle.loads(order.spec):
        gymnasium.registry[spec.id] = spec
    random.seed(str(order.seed))
    np.random.seed(order.seed)  # noqa: NPY002 (for envs that draw from it)
    task = build_task(order.env)
    if order.played and probe(task, len(order.played))[1] != order.played:
        raise RlfbError("from the same seed and actions, the env plays otherwise there. workers=N would accept that.")
    return task.make(order.n_envs)


def _reply(output: BinaryIO, error: str | None, value: Any = None) -> None:
    pickle.dump((error, value), output, pickle.HIGHEST_PROTOCOL)
    output.flush()


def serve() -> None:
    """The run decides when to stop, since it first finishes its rollout."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    orders, output = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # an env may print
    with suppress(BrokenPipeError):
        try:
            with closing(_envs(pickle.load(orders))) as envs:
                _reply(output, None)
                while orders.peek(1):
                    _reply(output, None, answer(envs, *pickle.load(orders)))
        except Exception as error:
            _reply(output, str(error) if isinstance(error, RlfbError) else traceback.format_exc())
