"""What teachers have in common who are people: clips to watch, and answers that take time."""

import time
from typing import Literal

from pydantic import PositiveFloat

from rlfb.data.labels import LabelStore
from rlfb.labelling.camera import Camera
from rlfb.protocols import RunContext
from rlfb.registry import Settings
from rlfb.rewards.preference.teachers import Stage, Teacher

SECONDS_BETWEEN_LOOKS = 0.2


class PersonSettings(Settings):
    wait: Literal["first_and_last", "each", "first"] = "first_and_last"
    """The rounds whose answers training waits for."""
    patience: PositiveFloat | None = None
    """Seconds without an answer, after which training goes on."""
    view: str | None = None


class Person(Teacher):
    watches = True
    where: str
    """At which to label."""

    def __init__(self, context: RunContext, settings: PersonSettings) -> None:
        self.context, self.settings = context, settings
        self.view = settings.view or context.task.views[0]
        self.camera = Camera(context.task, [self.view])

    def offer(self, store: LabelStore, n_queries: int) -> None:
        """Put the first so many queries before the person."""
        raise NotImplementedError

    def collect(self, store: LabelStore, n_queries: int) -> None:
        """Get the answers so far into the store."""
        raise NotImplementedError

    def serve(self, store: LabelStore, n_queries: int, stage: Stage, name: str) -> None:
        host, wait = self.context.host, self.settings.wait

        def n_open() -> int:
            is_released = store.about().get("released", 0) >= n_queries
            return 0 if is_released or host.is_stopping() else n_queries - store.counts(n_queries)["answered"]

        if waiting := n_open() if wait == "each" or stage in wait.split("_and_") else 0:
            host.say(f"Waiting for {waiting} label{'s' * (waiting > 1)} at {self.where}")
            store.set_about({"waiting_for": n_queries})
        self.offer(store, n_queries)
        host.meanwhile()
        self.collect(store, n_queries)
        if not waiting:
            return
        waiting, answered_at = n_open(), time.monotonic()
        while waiting:
            time.sleep(SECONDS_BETWEEN_LOOKS)
            host.meanwhile()
            self.collect(store, n_queries)
            if waiting != (waiting := n_open()):
                answered_at = time.monotonic()
            elif self.settings.patience and time.monotonic() - answered_at > self.settings.patience:
                host.say(f"No answer for {self.settings.patience:g} seconds. Training goes on.")
                store.set_about({"released": n_queries})
                break
        store.set_about({"waiting_for": 0})

    def close(self) -> None:
        self.camera.close()
