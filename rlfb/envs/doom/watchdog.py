"""A time limit for calls that block in C, where Python cannot interrupt them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

SECONDS_BETWEEN_LOOKS = 1.0


@dataclass
class Call:
    seconds_left: float

    @property
    def is_overdue(self) -> bool:
        return self.seconds_left < 0


class Watchdog:
    """A thread that calls `release` while its `call` is overdue. The blocked call must have let go of the GIL.

    It counts its own looks rather than reading a clock, so a run that is suspended for an hour has not hung.
    """

    def __init__(self, release: Callable[[], object]) -> None:
        self.call: Call | None = None
        self._release, self._has_ended = release, threading.Event()
        threading.Thread(target=self._watch, name="rlfb-watchdog", daemon=True).start()

    def _watch(self) -> None:
        seen = None
        while not self._has_ended.wait(SECONDS_BETWEEN_LOOKS):
            before, seen = seen, self.call
            if seen and seen is before:
                seen.seconds_left -= SECONDS_BETWEEN_LOOKS
                if seen.is_overdue:
                    self._release()

    def end(self) -> None:
        self._has_ended.set()
