"""Runs a worker, and kills all that descends from it when the worker or this script's input ends.

The input ends with the run, however that dies. A process group would not do, because MineRL starts Java in a session
of its own and a watcher as a daemon. It imports nothing of rlfb, so that it starts at once and stays small.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress

import psutil

PR_SET_CHILD_SUBREAPER = 36
SECONDS_BETWEEN_LOOKS = 0.1


def keep(python: str, script: str, connection: str, memory: str, env_id: str) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans become this process's children
    # A scheduler sends it to every process of a job. The run then saves, and ends this one in good order.
    signal.signal(signal.SIGTERM, lambda *_: None)
    descriptors = int(connection), int(memory)
    with tempfile.TemporaryDirectory(prefix="rlfb-engine-") as folder:  # MineRL writes logs where it stands
        command = [python, script, connection, memory, env_id]
        worker = subprocess.Popen(command, stdin=subprocess.DEVNULL, cwd=folder, pass_fds=descriptors)
        os.close(descriptors[0])
        while worker.poll() is None and not select.select([sys.stdin], [], [], SECONDS_BETWEEN_LOOKS)[0]:
            pass
        while descendants := psutil.Process().children(recursive=True):
            for process in descendants:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            os.wait()


if __name__ == "__main__":
    keep(*sys.argv[1:])
