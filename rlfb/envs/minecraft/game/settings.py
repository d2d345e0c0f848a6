"""The schema of the real game's envs. Defaults and their meanings are in `conf/env/minerl_*.yaml`."""

from collections.abc import Iterator
from typing import Any

from pydantic import PositiveFloat

from rlfb.envs.hosted.instance import Instance
from rlfb.envs.hosted.settings import HostedSettings, interpreter_problems
from rlfb.envs.minecraft.game import worker
from rlfb.envs.minecraft.settings import MinecraftSettings

HOW_TO_INSTALL = "`make minerl` builds one, and `rlfb doctor` checks it."


def launch(python: str, env_id: str) -> Instance:
    return Instance(python, env_id, worker.__file__, worker.FRAME_SHAPE)


class GameSettings(HostedSettings, MinecraftSettings):
    max_memory_gb: PositiveFloat

    def trusted_keys(self) -> list[str]:
        return ["python"]

    def mismatches(self, task: Any, at: str) -> Iterator[str]:
        if task.is_external:
            yield from interpreter_problems(str(self.python), HOW_TO_INSTALL)
