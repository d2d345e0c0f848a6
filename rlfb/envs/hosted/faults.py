"""How an engine fails, and how often it is started again."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable

from rlfb.data.text import printable
from rlfb.errors import RlfbError

log = logging.getLogger(__name__)


class Fault(Exception):
    """`kind` is hangs, crashes or error_frames; or unusable, if the interpreter has no such env to begin with."""

    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(" ".join(printable(cause).split()))
        self.kind = kind

    @classmethod
    def silence(cls, seconds: float) -> Fault:
        return cls("hangs", f"no answer in {seconds:g} seconds")


class Restarts:
    """The faults of one env. `explain(fault, count)` words the error for the one that ends the run."""

    def __init__(self, name: str, retries: int, explain: Callable[[Fault, int], str]) -> None:
        self._name, self._retries, self._explain = name, retries, explain
        self.counts, self._in_a_row = Counter(hangs=0, crashes=0), 0

    def failed(self, fault: Fault) -> None:
        """Returns if the engine may be started again."""
        self._in_a_row += 1
        if fault.kind == "unusable":
            raise RlfbError(self._explain(fault, self._in_a_row)) from fault
        self.counts[fault.kind] += 1
        if self._in_a_row > self._retries:
            raise RlfbError(self._explain(fault, self._in_a_row)) from fault
        log.warning(f"{self._name} failed, and is restarted: {fault}")

    def stepped(self) -> None:
        """A reset proves nothing: an engine that fails at each first step would be restarted for ever."""
        self._in_a_row = 0

    @property
    def is_lost(self) -> bool:
        """After a step: whether it failed."""
        return self._in_a_row > 0


def total_faults(restarts: Iterable[Restarts], **more: int) -> dict[str, int]:
    total = Counter(more)
    for one in restarts:
        total.update(one.counts)
    return dict(total)
