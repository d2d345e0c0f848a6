"""The schema of the real game's envs. Defaults and their meanings are in `conf/env/minerl_*.yaml`."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat

from rlfb.envs.minecraft.settings import MinecraftSettings
from rlfb.registry import Text

Timeout = Annotated[float, Field(gt=0, le=86400)]
HOW_TO_INSTALL = "`make minerl` builds one, and `rlfb doctor` checks it."


def interpreter(name: str) -> str:
    """Absolute, but with links kept: a virtual environment's python is a link to the one that it was made from."""
    return str(Path(shutil.which(name) or name).expanduser().absolute())


def interpreter_problems(python: str, how_to_install: str = HOW_TO_INSTALL) -> Iterator[str]:
    if not (Path(python).is_file() and os.access(python, os.X_OK)):
        inside = Path(python, "bin", "python")
        hint = f"Did you mean {inside}?" if inside.is_file() else how_to_install
        yield f"env.python={python} is not a Python interpreter. {hint}"


class GameSettings(MinecraftSettings):
    python: Annotated[Text, Field(min_length=1), AfterValidator(interpreter)] | None
    step_timeout: Timeout
    reset_timeout: Timeout
    retries: NonNegativeInt
    max_memory_gb: PositiveFloat

    def trusted_keys(self) -> list[str]:
        return ["python"]

    def mismatches(self, task: Any, at: str) -> Iterator[str]:
        if task.is_external:
            yield from interpreter_problems(str(self.python))
