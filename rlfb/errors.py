"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class RlfbError(Exception):
    """Its message names the cause and, where there is one, the way out."""


class ConfigError(RlfbError):
    """Everything that is wrong with a configuration, one problem per argument."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        return "\n".join([f"{len(self.args)} problems in the configuration:", *(f"  - {p}" for p in self.args)])


def suggest(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A sentence offering the known word nearest to `word`, or if none is near, `otherwise` or all of them."""
    by_lower_case = {name.lower(): name for name in known}
    for near in get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[near]}?"
    if otherwise:
        return otherwise
    return f"Choose from: {', '.join(sorted(by_lower_case.values()))}." if by_lower_case else "It takes none."


def check_version(what: object, found: object, newest: int) -> None:
    """Refuse a stored format that this release cannot know."""
    if not isinstance(found, int) or found < 1:
        raise RlfbError(f"{what} has no valid format version: it is damaged, or was not written by rlfb.")
    if found > newest:
        raise RlfbError(f"{what} has format version {found}, but this rlfb reads up to {newest}. Upgrade rlfb.")
