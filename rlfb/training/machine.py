"""Choosing the device and the number of threads."""

import os

import psutil

from rlfb.config.schema import Config
from rlfb.protocols import IMAGES, Task

PARALLEL_JOBS = "RLFB_PARALLEL_JOBS"
"""Set in the jobs of a sweep: how many of them share this machine."""


def n_cores() -> int:
    usable = os.process_cpu_count() or 1
    return min(usable, psutil.cpu_count(logical=False) or usable)


def job_cores() -> int:
    return max(n_cores() // int(os.environ.get(PARALLEL_JOBS, "1")), 1)


def prepare(config: Config, task: Task) -> str:
    """Set torch's threads, and return the device. Only convolutions gain from a GPU or from a second thread."""
    import torch

    has_images = IMAGES in task.provides()
    # One core stays free: torch's threads wait for each other, so a busy core makes two of them slower than one.
    share = max((n_cores() - 1) // int(os.environ.get(PARALLEL_JOBS, "1")), 1)
    torch.set_num_threads((min(share, 8) if has_images else 1) if config.threads == "auto" else config.threads)
    if config.device != "auto":
        return config.device
    return "cuda" if has_images and torch.cuda.is_available() else "cpu"
