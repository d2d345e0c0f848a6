"""The keys that choose an engine's interpreter and its patience."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeInt

from rlfb.registry import Settings, Text

Timeout = Annotated[float, Field(gt=0, le=86400)]


def interpreter(name: str) -> str:
    """Absolute, but with links kept: a virtual environment's python is a link to the one that it was made from."""
    return str(Path(shutil.which(name) or name).expanduser().absolute())


def interpreter_problems(python: str, how_to_install: str) -> Iterator[str]:
    if sys.platform == "win32":  # the worker inherits file descriptors
        yield "rlfb cannot run this env's engine on Windows. Use WSL 2, Linux or macOS."
    elif not (Path(python).is_file() and os.access(python, os.X_OK)):
        inside = Path(python, "bin", "python")
        hint = f"Did you mean {inside}?" if inside.is_file() else how_to_install
        yield f"env.python={python} is not a Python interpreter. {hint}"


class Patience(Settings):
    """The keys of every env whose engine can hang or die."""

    step_timeout: Timeout = 60
    reset_timeout: Timeout = 600
    retries: NonNegativeInt = 3


class HostedSettings(Patience):
    python: Annotated[Text, Field(min_length=1), AfterValidator(interpreter)] | None
