"""An object that lives in a second process, so that it can work on a spare core."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NoReturn

from rlfb.imports import importing

SECONDS_TO_CLOSE = 2
_SAFE_PATH = "PYTHONSAFEPATH"
"""Without it, a spawned Python first looks for its standard modules in the working folder."""


def end_with_parent() -> None:
    """Call it in a child process, which then does not outlive a parent that is killed."""

    def watch() -> NoReturn:
        parent = multiprocessing.parent_process()
        assert parent
        wait([parent.sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _serve(pipe: Connection) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):  # a terminal or Slurm sends them to both, and the parent decides
        signal.signal(number, lambda *_: None)
    end_with_parent()
    os.environ.pop(_SAFE_PATH, None)
    with suppress(Exception):  # the parent then makes the call itself, and so meets any error where it can be handled
        with importing():
            made = pickle.loads(pipe.recv_bytes())()
        with made as function:
            while True:  # until the parent closes the pipe
                pipe.send_bytes(pickle.dumps(function(pickle.loads(pipe.recv_bytes()))))
    os._exit(0)


class Sidecar:
    """Calls what `make` gives, in order. Once a call fails or the process dies, all further ones fail.

    The process is spawned, on every system, so `make` must be importable and the main module safe to import.
    """

    def __init__(self, make: Callable[[], AbstractContextManager[Callable[[Any], Any]]]) -> None:
        from hydra.core.utils import env_override  # not above: the new process must soon be ready for Ctrl-C

        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        with env_override({_SAFE_PATH: "1"}):
            self._process.start()
        theirs.close()
        self._thread = ThreadPoolExecutor(1, "sidecar")
        self._newest: Future[Any] = self._thread.submit(self._pipe.send_bytes, pickle.dumps(make))

    def submit(self, argument: Any) -> Future[Any]:
        # Plain pickles: multiprocessing's own would move tensors to shared memory, of which containers have little.
        self._newest = self._thread.submit(self._call, pickle.dumps(argument))
        return self._newest

    def _call(self, argument: bytes) -> Any:
        self._pipe.send_bytes(argument)
        return pickle.loads(self._pipe.recv_bytes())

    def close(self) -> None:
        """Any call that is unfinished fails."""
        if self._newest.done():
            self._pipe.close()
            self._process.join(SECONDS_TO_CLOSE)
        self._process.kill()
        self._process.join()
        self._thread.shutdown(cancel_futures=True)
        self._pipe.close()
