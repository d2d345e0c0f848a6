"""Ctrl-C and SIGTERM during a run."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def signals_calling(ask_to_stop: Callable[[], None]) -> Iterator[None]:
    """Inside, they only call this. A Ctrl-C after that interrupts as usual."""
    has_asked = False

    def handle(number: int, frame: object) -> None:
        nonlocal has_asked
        if has_asked and number == signal.SIGINT:  # Slurm's SIGTERM arrives twice
            raise KeyboardInterrupt
        has_asked = True
        ask_to_stop()
        os.write(2, b"\nStopping at the next checkpoint. Press Ctrl-C again to stop without one.\n")

    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
