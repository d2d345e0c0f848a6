"""Waits for its input to end, then removes the engines that work in a folder, their shared memory, and the folder.

An engine outlives a run that is killed, and waits for ever. ViZDoom starts it as the run's own child, so it cannot
have a keeper over it as the hosted engines do. This imports nothing of rlfb, so that it stays small.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

ID_OPTION = "+viz_instance_id"


def kill_engines(name: str) -> list[str]:
    """Those that were given a path with this name in it, since ViZDoom tells no process ids. Returns their own ids."""
    ids = []
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if ID_OPTION in words[:-1] and any(name in word for word in words):
            ids.append(words[words.index(ID_OPTION) + 1])
            with suppress(psutil.NoSuchProcess):
                process.kill()
    return ids


def clean_up(folder: Path) -> None:
    """An engine that was still starting has left no marker, and one that died with the run has no process."""
    for instance_id in {*kill_engines(folder.name), *(marker.stem for marker in folder.glob("*.id"))}:
        for shared in Path("/dev/shm").glob(f"ViZDoom*{instance_id}"):
            shared.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(Path(sys.argv[1]))
