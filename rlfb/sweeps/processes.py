"""One process per job: a job that fails, or is killed, takes no other with it."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import cloudpickle
from hydra.core.utils import env_override

from rlfb.errors import RlfbError
from rlfb.training.machine import PARALLEL_JOBS, n_cores
from rlfb.training.sidecar import end_with_parent

START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
"""macOS has fork too, but its system libraries are not safe after one."""
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def _work(payload: bytes, environment: dict[str, str], reply: Connection) -> None:
    os.environ.clear()
    os.environ.update(environment)
    del sys.argv[1:]  # the sweep's, which can hold the storage's password. W&B would upload them.
    end_with_parent()
    try:
        outcome = cloudpickle.loads(payload)()
    except RlfbError as error:
        outcome = error
    except KeyboardInterrupt:
        return
    except Exception as error:
        traceback.print_exc()
        outcome = RlfbError(f"{type(error).__name__}: {error}")
    reply.send_bytes(cloudpickle.dumps(outcome))


@contextmanager
def _as_interpreters_start() -> Iterator[None]:
    """The variables that a new Python reads before `_work` can set any.

    It must find the modules that this one does, but the fork server ignores the path that it is handed, and looks in
    the working folder first. And in every job, NumPy would start a thread for each core.
    """
    ours = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with env_override(ours | {name: os.environ.get(name, "1") for name in _BLAS_THREADS}):
        yield


def start_fork_server() -> None:
    """Call it early: it imports torch while the sweep is being checked."""
    if START_METHOD == "forkserver":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["rlfb.sweeps.preload"])
        with _as_interpreters_start():
            forkserver.ensure_running()


class Processes:
    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_jobs, self.is_stopping = n_jobs or n_cores(), False
        self._running: set[Any] = set()
        self._lock = threading.Lock()  # starting a process polls the others, which two threads must not do at once
        self._context: Any = multiprocessing.get_context(START_METHOD)
        start_fork_server()

    def run(self, function: Callable[[], Any]) -> Any:
        """The function's result, or an `RlfbError`. Any number of threads can wait here."""
        with self._lock:
            if self.is_stopping:
                return RlfbError("not started")
            receiver, sender = self._context.Pipe(duplex=False)
            arguments = cloudpickle.dumps(function), os.environ | {PARALLEL_JOBS: str(self.n_jobs)}, sender
            process = self._context.Process(target=_work, args=arguments)
            with _as_interpreters_start():
                process.start()
            sender.close()
            self._running.add(process)
        outcome = None
        with suppress(EOFError, BrokenPipeError), receiver:  # it died; Windows says so by the second
            if wait([receiver, process.sentinel]) and receiver.poll():
                outcome = cloudpickle.loads(receiver.recv_bytes())
        wait([process.sentinel])
        with self._lock:
            process.join()
            self._running.remove(process)
            code = process.exitcode
            process.close()
        if outcome is None and code < 0:
            time.sleep(1)  # if the whole sweep is being killed, this is not the job's fault, and must not be recorded
            return RlfbError(f"its process was killed by {signal.Signals(-code).name}")
        return RlfbError(f"its process died with exit code {code}") if outcome is None else outcome

    def _terminate(self) -> None:
        for process in list(self._running):
            with suppress(ValueError):  # it has just been closed
                process.terminate()

    @contextmanager
    def stopping_cleanly(self) -> Iterator[None]:
        """After Ctrl-C or SIGTERM, running jobs save and no new one starts."""

        def stop(number: int, frame: object) -> None:
            self.is_stopping = True
            if number == signal.SIGTERM:  # a terminal sends Ctrl-C to the jobs itself
                self._terminate()

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            self._terminate()
            for number, handler in before.items():
                signal.signal(number, handler)
