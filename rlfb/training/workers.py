"""Stepping slow Gymnasium envs in worker processes, while this one steps its own share."""

import logging
import math
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from rlfb.config.schema import Config
from rlfb.data.spaces import Obs, concatenated, take
from rlfb.envs.gym import GymTask
from rlfb.errors import ConfigError, RlfbError
from rlfb.protocols import Envs, Step, Task
from rlfb.training import machine, randomness
from rlfb.training.worker import Order, answer, probe

log = logging.getLogger(__name__)

LEAST_SECONDS_PER_MESSAGE = 5e-4
"""A worker's share of a vector step. Below this, sending it takes about as long as it saves."""
LEAST_SECONDS_SAVED = 10.0
"""Over the run. Starting workers takes a few."""
LEAST_STEPS = 1000
SECONDS_TO_CLOSE = 10


class Worker:
    """It ends when its input does, and so also when this process is killed."""

    def __init__(self, order: Order) -> None:
        # Not multiprocessing, which would run the user's own script again.
        program = f"import sys; sys.path[:] = {sys.path!r}; from rlfb.training.worker import serve; serve()"
        self._process = subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._input: Any = self._process.stdin
        self._output: Any = self._process.stdout
        self.send(order)

    def send(self, message: Any) -> None:
        with suppress(OSError):  # `receive` says why
            pickle.dump(message, self._input, pickle.HIGHEST_PROTOCOL)
            self._input.flush()

    def receive(self) -> Any:
        try:
            error, answer = pickle.load(self._output)
        except EOFError, pickle.UnpicklingError:
            error = f"it died with exit code {self._process.wait()}"
        if error:
            raise RlfbError(f"An env's worker process failed: {error}")
        return answer

    def close(self) -> None:
        for pipe in (self._input, self._output):
            with suppress(OSError):
                pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(SECONDS_TO_CLOSE)
        self._process.kill()
        self._process.wait()


class SpreadEnvs(Envs):
    """Row r is env r // n of process r % n. The last process is this one."""

    def __init__(self, own: Envs, workers: list[Worker]) -> None:
        self._own, self._workers = own, workers
        self._lost: np.ndarray | None = None
        self._faults: Sequence[dict[str, int]] = ()

    def _in_all(self, call: tuple[str, ...], rows: np.ndarray, *columns: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """Each process's answer, and the order that puts them back into that of `rows`."""
        local, process = np.divmod(rows, len(self._workers) + 1)
        shares = [(process == number).nonzero()[0] for number in range(len(self._workers) + 1)]
        calls = [(*call, local[at], *(column[at] for column in columns)) for at in shares]
        asked = [number for number in range(len(self._workers)) if len(shares[number])]
        for number in asked:
            self._workers[number].send(calls[number])
        own = [answer(self._own, *calls[-1])] if len(shares[-1]) else []
        return [self._workers[number].receive() for number in asked] + own, np.concatenate(shares).argsort()

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Obs:
        return _joined(*self._in_all(("reset",), rows, seeds))

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        answers, order = self._in_all(("step",), rows, actions)
        *columns, self._faults = zip(*answers, strict=True)
        *outcome, self._lost = (_joined(parts, order) for parts in columns)
        return Step(*outcome)

    def sense(self, name: str, rows: np.ndarray) -> np.ndarray:
        return _joined(*self._in_all(("sense", name), rows))

    def lost(self, rows: np.ndarray) -> np.ndarray | None:
        return self._lost

    def faults(self) -> dict[str, int]:
        names = {name: None for counts in self._faults for name in counts}
        return {name: sum(counts.get(name, 0) for counts in self._faults) for name in names}

    def render(self, row: int) -> np.ndarray:
        raise RlfbError("Training's envs are not filmed.")

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._own.close()


def _joined(parts: Any, order: np.ndarray) -> Any:
    return None if parts[0] is None else take(concatenated(parts), order)


def n_worthwhile(step_seconds: float, n_envs: int, total_timesteps: int, n_cores: int) -> int:
    """The number of workers that `workers=auto` means."""
    n_processes = min(n_cores, n_envs, int(n_envs * step_seconds / LEAST_SECONDS_PER_MESSAGE))
    if n_processes < 2:
        return 0
    longest = math.ceil(n_envs / n_processes)
    saved = total_timesteps * step_seconds * (1 - longest / n_envs)
    return math.ceil(n_envs / longest) - 1 if saved >= LEAST_SECONDS_SAVED else 0


def training_envs(config: Config, task: Task) -> Envs:
    """By default, workers serve only if they play a short episode exactly as this process does."""
    if config.workers == "auto":
        is_hopeless = min(machine.job_cores(), config.n_envs) < 2 or config.total_timesteps < LEAST_STEPS
        if is_hopeless or not isinstance(task, GymTask):
            return task.make(config.n_envs)
        with randomness.separate_stream(0):
            seconds, played = probe(task)
        n_workers = n_worthwhile(seconds, config.n_envs, config.total_timesteps, machine.job_cores())
        try:
            return _spread(config, task, n_workers, played)
        except (RlfbError, pickle.PicklingError, TypeError) as error:
            log.warning(f"This env is slow, but is stepped in one process. {error}")
            return task.make(config.n_envs)
    if config.workers and not isinstance(task, GymTask):
        raise ConfigError(f"workers={config.workers} is for Gymnasium envs. This one steps its own batch.")
    return _spread(config, task, min(config.workers, config.n_envs - 1), None)


def _spread(config: Config, task: Task, n_workers: int, played: list[bytes] | None) -> Envs:
    if not n_workers:
        return task.make(config.n_envs)
    # The user's script may have registered the env.
    spec = cloudpickle.dumps(gymnasium.registry.get(str(config.env.get("id"))))
    with ExitStack() as on_failure:
        workers = []
        for number in range(n_workers):
            n_envs = len(range(number, config.n_envs, n_workers + 1))
            workers.append(Worker(Order(config.env, config.plugins, spec, n_envs, [config.seed, number], played)))
            on_failure.callback(workers[-1].close)
        own = task.make(config.n_envs // (n_workers + 1))
        on_failure.callback(own.close)
        for worker in workers:
            worker.receive()
        on_failure.pop_all()
    return SpreadEnvs(own, workers)
