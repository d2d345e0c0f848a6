"""The record of settings that this user has run themselves, and so need not be asked about."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from rlfb.data.identity import digest


def _mark(key: str, value: Any) -> Path:
    folder = Path(os.environ.get("RLFB_STATE_DIR") or user_state_path("rlfb")) / "trusted"
    return folder / digest([key, value])


def is_trusted(key: str, value: Any) -> bool:
    return _mark(key, value).exists()


def remember(key: str, value: Any) -> None:
    with suppress(OSError):  # with a read-only home, they will be asked for --trust instead
        _mark(key, value).parent.mkdir(parents=True, exist_ok=True)
        _mark(key, value).touch()
