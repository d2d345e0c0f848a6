"""Keeping keys, tokens and passwords out of what a run stores."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from rlfb.data.nested import dotted

HIDDEN = "***"
SHORTEST = 8
"""A shorter text is taken for an ordinary value, whatever it is called."""
_NAME = re.compile(
    r"(^|_)((api|access|secret|private)_?key|secret|passw(or)?d|(access|api|auth|bearer|github|hf)_?token)$|^token$",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"(\w://[^/\s:@]*:)[^/\s]+(?=@)")


def without_secrets(text: str) -> str:
    """With the passwords of URLs hidden, and the values of environment variables that are named like secrets."""
    for name, value in os.environ.items():
        if len(value) >= SHORTEST and value in text and (_NAME.search(name) or name.endswith("_TOKEN")):
            text = text.replace(value, HIDDEN)
    return _PASSWORD_IN_URL.sub(rf"\1{HIDDEN}", text)


def keys_with_secrets(values: Any, at: str = "") -> Iterator[str]:
    """The dotted keys whose values hold one of those, or that are named like secrets themselves."""
    if isinstance(values, Mapping | list):
        for key, value in values.items() if isinstance(values, Mapping) else enumerate(values):
            yield from keys_with_secrets(value, dotted(at, key))
    elif isinstance(values, str):
        is_named_so = len(values) >= SHORTEST and _NAME.search(at.rpartition(".")[2])
        if is_named_so or without_secrets(values) != values:
            yield at
