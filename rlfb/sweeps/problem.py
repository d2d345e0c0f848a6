"""What a search asks of the thing that it tunes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.override_parser.types import Override

from rlfb.config.resolve import as_override
from rlfb.data.nested import flatten
from rlfb.data.search import Direction

Values = Mapping[str, Any]
"""By dotted key."""


def as_lines(values: Values) -> list[str]:
    return [f"{key}={as_override(value)}" for key, value in values.items()]


def pinned_keys(fixed: Iterable[Override]) -> set[str]:
    """A mix has no weights but those that are typed, so typing them all at once only says where to start."""
    return set(flatten({o.key_or_group: o.value() for o in fixed if not o.key_or_group.endswith(".weights")}))


class View(NamedTuple):
    """A valid configuration."""

    values: Values
    space: dict[str, str]
    """What its components declare for `search=default`."""
    choices: set[str]
    """The keys that name its components."""
    unused: dict[str, str]
    """Keys and sections that have no effect, with the reason."""
    vary: Callable[[Values], View]
    """Quickly, without presets. Raises `ConfigError`."""


class Outcome(NamedTuple):
    status: str
    """A run's."""
    scores: Mapping[str, float | None] = {}
    error: str | None = None


class Problem(ABC):
    label: str = ""
    notice: str | None = None
    pinned: set[str]
    """The keys that the user has set."""
    budget: tuple[int, int] | None = None
    """If runs report on their way: their env steps, and those between two reports."""

    @abstractmethod
    def look(self, values: Values) -> View:
        """The configuration with these values. Raises `ConfigError`."""

    @abstractmethod
    def objectives(self) -> dict[str, Direction]:
        """What can be optimised, the default first. Its name is empty if it is null."""

    def begin(self, defaults: View, searched: set[str]) -> None:  # noqa: B027
        """Called once the space is known."""

    def curve(self, folder: Path, objective: str) -> dict[int, float]:
        """What the run in the folder has reported so far."""
        return {}

    @abstractmethod
    def run(self, values: Values, seed: int, folder: Path, study: str, name: str, is_trial: bool) -> Outcome:
        """Blocks, in a thread of its own. Work that the folder holds already is not done again."""

    @abstractmethod
    def export(self, values: Values) -> dict[str, Any]:
        """The content of a `hyperparams` file."""

    @abstractmethod
    def command(self, hyperparams: Path, seed: int) -> str:
        """Repeats the run of that file and seed."""
