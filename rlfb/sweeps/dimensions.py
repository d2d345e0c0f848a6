"""One searched key: from Hydra's sweep syntax to a distribution of Optuna's."""

import math
from dataclasses import dataclass, replace
from typing import Any

import optuna
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from rlfb.config.resolve import as_override, parse
from rlfb.errors import ConfigError


def listed(override: Override) -> list[Any]:
    """The values of a discrete sweep, as a grid has them, or the one value of a plain override."""
    if not override.is_sweep_override():
        return [override.value()]
    if not override.is_discrete_sweep():
        raise ConfigError(f"{override.input_line} cannot be a range of real numbers. List its values: a,b,c.")
    return [parse([f"key={text}"])[0].value() for text in override.sweep_string_iterator()]


def _label(value: Any) -> Any:
    """Optuna stores only scalars."""
    return as_override(value) if isinstance(value, list | dict) else value


@dataclass(frozen=True)
class Choice:
    key: str
    values: tuple[Any, ...]
    name: str = ""
    """In the study."""

    @property
    def distribution(self) -> BaseDistribution:
        return CategoricalDistribution([_label(value) for value in self.values])

    def holds(self, value: Any) -> bool:
        return value in self.values

    def param(self, value: Any) -> Any:
        return _label(self.values[self.values.index(value)])

    def including(self, value: Any) -> Choice:
        return self if self.holds(value) else replace(self, values=(*self.values, value))

    def suggest(self, trial: optuna.Trial) -> Any:
        labels = [_label(value) for value in self.values]
        return self.values[labels.index(trial.suggest_categorical(self.name, labels))]

    def __str__(self) -> str:
        return f"choice({','.join(map(as_override, self.values))})"


@dataclass(frozen=True)
class Range:
    """Both ends are included. It is of whole numbers if they are ints."""

    key: str
    low: Any
    high: Any
    step: Any = None
    log: bool = False
    name: str = ""

    @property
    def values(self) -> tuple[Any, ...]:
        """Those to validate."""
        return self.low, self.high

    @property
    def distribution(self) -> BaseDistribution:
        if isinstance(self.low, int):
            return IntDistribution(self.low, self.high, self.log, self.step or 1)
        return FloatDistribution(self.low, self.high, self.log, self.step)

    def holds(self, value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        steps = (value - self.low) / step if (step := self.step or isinstance(self.low, int)) else 0
        return math.isclose(steps, round(steps), abs_tol=1e-8)

    def param(self, value: Any) -> Any:
        return type(self.low)(value)

    def including(self, value: Any) -> Range:
        if self.step or not isinstance(value, int | float) or (self.log and value <= 0):
            return self
        return replace(self, low=self.param(min(self.low, value)), high=self.param(max(self.high, value)))

    def whole(self) -> Range:
        return replace(self, low=int(self.low), high=int(self.high))

    def suggest(self, trial: optuna.Trial) -> Any:
        if isinstance(self.low, int):
            return trial.suggest_int(self.name, self.low, self.high, step=self.step or 1, log=self.log)
        return trial.suggest_float(self.name, self.low, self.high, step=self.step, log=self.log)

    def __str__(self) -> str:
        if self.step:
            return f"range({self.low},{self.high},{self.step})"
        text = f"interval({self.low},{self.high})"
        return f"tag(log,{text})" if self.log else text


Dimension = Choice | Range


def dimension(override: Override) -> Dimension:
    """As in Hydra's Optuna sweeper, a `range` includes its end, and a shuffled one has no order."""
    key, sweep, typed = override.key_or_group, override.value(), override.input_line
    tags: set[str] = getattr(sweep, "tags", set())
    if tags - {"log"} or (tags and not isinstance(sweep, IntervalSweep | RangeSweep)):
        raise ConfigError(f"{typed}: the only tag is log, around an interval or a range.")
    if isinstance(sweep, IntervalSweep):
        numbers = [sweep.start, sweep.end]
    elif isinstance(sweep, RangeSweep) and not sweep.shuffle:
        numbers = [sweep.start, sweep.stop, sweep.step]
    else:
        values = {as_override(value): value for value in listed(override)}
        if not values:
            raise ConfigError(f"{typed} has no values.")
        return Choice(key, tuple(values.values()))
    kind = int if all(isinstance(number, int) for number in numbers) else float
    low, high, step = (*map(kind, numbers), None)[:3]  # type: ignore[arg-type]
    assert low is not None and high is not None
    if not (-math.inf < low <= high < math.inf) or (step is not None and step <= 0):
        raise ConfigError(f"{typed} should go up, between finite ends.")
    if tags and (low <= 0 or not (step is None or (step == 1 and kind is int))):
        raise ConfigError(f"{typed}: a log scale needs ends above 0, and takes no step.")
    if step:
        high = kind(round(low + math.floor((high - low) / step + 1e-8) * step, 12))
    return Range(key, low, high, None if tags or (kind is int and step == 1) else step, bool(tags))
