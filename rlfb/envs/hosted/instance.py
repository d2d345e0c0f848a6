"""One Minecraft or DeepMind Lab as rlfb sees it: a keeper, the worker under it, and a frame in shared memory."""

import json
import math
import mmap
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from rlfb.envs.hosted.faults import Fault

_HERE = Path(__file__).parent
_SHARED_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None
LOG_TAIL_BYTES = 300


def environment_for(python: str) -> dict[str, str]:
    """As if it were activated: MineRL starts its watcher with whichever `python` is first on the path."""
    own = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
    return own | {"PATH": os.pathsep.join([str(Path(python).parent), *os.get_exec_path()])}


class Instance:
    """Its files have no names, so none is left behind."""

    def __init__(self, python: str, env_id: str, script: str, shape: tuple[int, ...]) -> None:
        self.connection, theirs = Pipe()
        self.deadline = self._timeout = math.inf
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs, tempfile.TemporaryFile(dir=_SHARED_MEMORY) as memory:
            memory.write(bytes(math.prod(shape)))
            memory.flush()
            self.frame = np.frombuffer(mmap.mmap(memory.fileno(), 0), np.uint8).reshape(shape)
            descriptors = theirs.fileno(), memory.fileno()
            # In a session of its own, Ctrl-C passes it by.
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", _HERE / "keeper.py", python, script, *map(str, descriptors), env_id],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                env=environment_for(python),
                pass_fds=descriptors,
                start_new_session=True,
            )

    def ask(self, verb: str, arguments: dict[str, Any], timeout: float) -> None:
        self.deadline, self._timeout = time.monotonic() + timeout, timeout
        with suppress(ConnectionError):  # `reply` will say that it is gone
            self.connection.send_bytes(json.dumps([verb, arguments]).encode())

    def reply(self) -> dict[str, Any]:
        """Waits until the deadline."""
        try:
            if not self.connection.poll(max(self.deadline - time.monotonic(), 0)):
                raise Fault.silence(self._timeout)
            reply = json.loads(self.connection.recv_bytes())
        except (EOFError, ConnectionError) as error:
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES, 0))
            last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise Fault("crashes", f"its worker ended. {last_line}") from error
        if "fault" in reply:
            raise Fault(reply["fault"], reply["cause"])
        return reply

    def resident_bytes(self) -> int:
        with suppress(psutil.Error):
            return sum(p.memory_info().rss for p in psutil.Process(self._keeper.pid).children(recursive=True))
        return 0

    def stop(self, grace: float = 0) -> None:
        """The worker gets so many seconds to close its engine. Nothing of it is left when this returns."""
        self.connection.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._keeper.wait(grace)
        finally:
            self._keeper.communicate()
            self._log.close()


def as_they_answer(asked: dict[int, Instance]) -> Iterator[int]:
    """Takes out and yields each key whose instance has replied or is overdue. More may be put in meanwhile."""
    while asked:
        soonest = min(instance.deadline for instance in asked.values())
        ready = wait([instance.connection for instance in asked.values()], max(soonest - time.monotonic(), 0))
        for key, instance in list(asked.items()):
            if instance.connection in ready or instance.deadline <= time.monotonic():
                del asked[key]
                yield key
