"""Keeping a number of slots busy. Only the waiting happens in threads, so the studies need no locks."""

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, NamedTuple

SECONDS_BETWEEN_POLLS = 0.05


class Step(NamedTuple):
    call: Callable[[], Any]
    """Blocks. Its result is sent back to the work that asked for it."""
    poll: Callable[[], None] = lambda: None


Work = Generator[Step, Any]
"""Holds one slot until it ends."""


def _in_thread(call: Callable[[], Any]) -> Future:
    """Unlike an executor's, the thread does not keep the program from ending."""
    future: Future = Future()

    def settle() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    return future


def fill_slots(works: Iterator[Work], n_slots: int, is_stopping: Callable[[], bool]) -> None:
    running: dict[Future, tuple[Work, Step]] = {}

    def advance(work: Work, result: Any) -> None:
        with suppress(StopIteration):
            step = work.send(result)
            running[_in_thread(step.call)] = work, step

    while True:
        while len(running) < n_slots and not is_stopping() and (work := next(works, None)):
            advance(work, None)
        if not running:
            return
        done = wait(running, SECONDS_BETWEEN_POLLS, FIRST_COMPLETED).done
        for _, step in running.values():
            step.poll()
        for future in done:
            work, _ = running.pop(future)
            if not is_stopping():
                advance(work, future.result())
