"""The global generators, which SB3, torch and some envs draw from."""
# ruff: noqa: NPY002

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def get_state() -> dict[str, Any]:
    cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return {
        "python": np.array(random.getstate()[1]),
        "gauss": random.getstate()[2],
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state(),
        "cuda": cuda,
    }


def set_state(state: dict[str, Any]) -> None:
    random.setstate((random.Random.VERSION, tuple(state["python"].tolist()), state["gauss"]))
    np.random.set_state(tuple(state["numpy"]))
    torch.set_rng_state(state["torch"])
    if torch.cuda.is_initialized():
        torch.cuda.set_rng_state_all(state["cuda"][: torch.cuda.device_count()])


@contextmanager
def separate_stream(seed: int) -> Iterator[None]:
    """Draw from freshly seeded generators inside, and leave the outer ones untouched."""
    outer = get_state()
    seed_all(seed)
    try:
        yield
    finally:
        set_state(outer)
