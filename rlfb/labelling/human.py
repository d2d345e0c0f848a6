"""`reward.teacher=human`. The page is served by a process of its own, so that training never slows it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from rlfb.data.labels import LabelStore
from rlfb.labelling.address import LOOPBACK, Address, is_loopback
from rlfb.labelling.person import Person, PersonSettings
from rlfb.protocols import RunContext
from rlfb.rewards.preference.teachers import Lesson


def start_server(path: Path, address: Address) -> subprocess.Popen[str]:
    """It inherits the socket, and Ctrl-C passes it by. It ends when its input does, so with this process."""
    descriptor = address.socket.fileno()
    options: dict[str, Any] = {"pass_fds": [descriptor], "start_new_session": True}
    if sys.platform == "win32":
        address.socket.set_inheritable(True)
        handles = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [descriptor]})
        options = {"startupinfo": handles, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    command = [sys.executable, "-P", "-m", "rlfb.labelling.server"]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, text=True, **options)
    print(json.dumps([str(path), descriptor, address.token]), file=server.stdin, flush=True)
    return server


class HumanSettings(PersonSettings):
    instruction: str | None = None
    host: str = LOOPBACK
    port: Annotated[int, Field(ge=0, le=65535)] = 0

    def trusted_keys(self) -> list[str]:
        return [] if is_loopback(self.host) else ["host"]


class Human(Person):
    def __init__(self, context: RunContext, settings: HumanSettings) -> None:
        super().__init__(context, settings)
        self._instruction = settings.instruction or context.task.instruction
        self._address = Address(settings.host, settings.port)
        self._server: subprocess.Popen[str] | None = None
        self.where = self._address.url

    def begin(self, store: LabelStore, n_queries: int) -> None:
        facts = {"instruction": self._instruction, "conditions": {"": self.view}, "fps": self.context.task.fps}
        store.set_about(facts | {"n_queries": n_queries, "waiting_for": 0, "released": 0})
        self.collect(store, 0)
        self.context.host.say(f"Label at {self.where}")

    def offer(self, store: LabelStore, n_queries: int) -> None:
        self.camera.film_all(store, self.context.host.is_stopping)

    def collect(self, store: LabelStore, n_queries: int) -> None:
        """The server writes the answers itself, so all there is to do is to keep it running."""
        if self._server is None or self._server.poll() is not None:
            self._server = start_server(store.path, self._address)

    def show(self, store: LabelStore, lesson: Lesson) -> None:
        summary = {
            "env_steps": lesson.env_steps,
            "total_steps": self.context.total_timesteps,
            "rewards": lesson.rewards.tolist(),
            "heldout": lesson.heldout,
            "doubts": [{"pair": number, "chance": chance} for number, chance in lesson.doubts.items()],
        }
        store.set_review(summary, self.camera.film(lesson.episode)[self.view])

    def close(self) -> None:
        if self._server:
            self._server.communicate()
        self._address.socket.close()
        super().close()
