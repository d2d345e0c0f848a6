"""Importing large libraries quickly, in a process that is rlfb's own."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Imports make a million objects that never die. Searching those for garbage would take half a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
