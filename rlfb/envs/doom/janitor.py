"""Waits for its input to end, then removes the engines that work in a folder, their shared memory, and the folder.

An engine outlives a run that is killed, and waits for ever. This imports nothing of rlfb, so that it stays small.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil


def clean_up(folder: Path) -> None:
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if "+viz_instance_id" in words and any(Path(word).parent == folder for word in words):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    for marker in folder.glob("*.id"):
        for shared in Path("/dev/shm").glob(f"ViZDoom*{marker.stem}"):
            shared.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(Path(sys.argv[1]))
