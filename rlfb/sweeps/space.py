"""A search space. A choice of component, or of a key that a `when` tests, splits it into variants."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import optuna

from rlfb.config.resolve import as_override, parse
from rlfb.config.schema import GROUPS
from rlfb.data.nested import flatten, is_under, unflatten
from rlfb.errors import ConfigError, suggest
from rlfb.sweeps.dimensions import Choice, Dimension, Range, dimension
from rlfb.sweeps.problem import Problem, Values, View
from rlfb.sweeps.settings import AT, Conditional, as_overrides

MOST_VARIANTS = 64
_ABSENT: Any = object()


class Variant(NamedTuple):
    chosen: dict[str, Any]
    dimensions: list[Dimension]
    """Those of `chosen` come first, in the order in which they split the space."""
    view: View


def _value(view: View, key: str) -> Any:
    if (name := f"{key}.name" if key in GROUPS else key) in view.values:
        return view.values[name]
    return unflatten({k[len(key) + 1 :]: v for k, v in view.values.items() if is_under(k, key)}) or _ABSENT


def _holds(when: Values, view: View) -> bool:
    """Each key has the given value, or one of a list."""
    return all(_value(view, k) == v or (isinstance(v, list) and _value(view, k) in v) for k, v in when.items())


class Space:
    def __init__(
        self, problem: Problem, typed: Sequence[Dimension], conditional: Sequence[Conditional], with_default: bool
    ) -> None:
        self._problem, self._with_default = problem, with_default
        self._typed = {d.key: d for d in typed}
        self._conditional = [(flatten(c.when), [*map(dimension, as_overrides(c.params))]) for c in conditional]
        self._conditional_keys = {d.key for _, dimensions in self._conditional for d in dimensions}
        self._tested = {key for when, _ in self._conditional for key in when}
        self.idle: dict[str, list[str]] = {}
        """Why a key that was asked for is not searched, in some variant."""
        self._known: set[str] = set(GROUPS)
        variants: list[Variant] = []
        for variant in self._expand({}, []):
            if len(variants) == MOST_VARIANTS:
                raise ConfigError(f"The choices of components and `when` keys make over {MOST_VARIANTS} combinations.")
            variants.append(variant)
        self.variants = [v._replace(dimensions=[self._named(d, v, variants) for d in v.dimensions]) for v in variants]
        self.keys = {d.key for variant in variants for d in variant.dimensions}

    def _declared(self, view: View) -> dict[str, Dimension]:
        """By the components, for the keys that the user has not set. Each is widened to hold its default."""
        lines = [f"{key}={text}" for key, text in view.space.items() if key not in self._problem.pinned]
        dimensions = map(dimension, parse(lines if self._with_default else []))
        return {d.key: d if (default := _value(view, d.key)) is _ABSENT else d.including(default) for d in dimensions}

    def _by_condition(self, view: View) -> dict[str, Dimension]:
        """From the conditions that hold, for the keys that the user has not fixed."""
        fixed = self._problem.pinned - self._typed.keys()
        holding = [dimensions for when, dimensions in self._conditional if _holds(when, view)]
        return {d.key: d for dimensions in holding for d in dimensions if d.key not in fixed}

    def _wanted(self, view: View) -> dict[str, Dimension]:
        """A typed range wins, but for a key that a condition also searches, it is only the last resort."""
        wanted = self._declared(view) | self._by_condition(view)
        settled = wanted.keys() & self._conditional_keys
        return wanted | {key: d for key, d in self._typed.items() if key not in settled}

    def _expand(self, chosen: dict[str, Any], splits: list[Dimension]) -> Iterator[Variant]:
        """The variant that holds the defaults comes first."""
        view: Any = None
        if open_groups := [d for key, d in self._typed.items() if key in GROUPS and key not in chosen]:
            with suppress(ConfigError):  # the default component may be none of those to choose from
                view = self._problem.look(chosen)
            dimensions = open_groups
        else:
            view = self._problem.look(chosen)
            self._known |= view.values.keys()
            dimensions = self._effective(view, [d for key, d in self._wanted(view).items() if key not in chosen])
        splitting = {*GROUPS, *self._tested, *(view.choices if view else ())}
        if not (split := next((d for d in dimensions if d.key in splitting), None)):
            yield Variant(chosen, splits + dimensions, view)
            return
        if not isinstance(split, Choice):
            raise ConfigError(f"{split.key}={split} must be a choice(...), since other keys depend on it.")
        for value in sorted(split.values, key=lambda value: not view or value != _value(view, split.key)):
            yield from self._expand(chosen | {split.key: value}, [*splits, split])

    def _effective(self, view: View, dimensions: list[Dimension]) -> list[Dimension]:
        """Those that are settings here and change something. Ends and choices that are impossible are refused."""
        kept, views, problems = [], [view], []
        for d in dimensions:
            if isinstance(d, Range) and not d.step and all(end == int(end) for end in d.values):
                is_whole = any("integer" in p for p in _try(view, d.key, d.low + 0.5)[1] if p.startswith(f"{d.key}="))
                d = d.whole() if is_whole else d
            tried = [_try(view, d.key, value) for value in d.values]
            views += [found for found, _ in tried if found]
            impossible = [p for _, faults in tried for p in faults if p.startswith(f"{d.key}=")]
            if impossible or any(found for found, _ in tried):
                problems += [f"In {d.key}={d}: {problem}" for problem in impossible]
                kept.append(d)
            else:
                self.idle.setdefault(d.key, []).extend(tried[0][1])
        if problems:
            raise ConfigError(*problems)
        # One searched key can give another its effect, so a key is unused only if it is so at every value tried.
        for d in list(kept):
            reasons = [next((why for at, why in v.unused.items() if is_under(d.key, at)), None) for v in views]
            if all(reasons):
                self.idle.setdefault(d.key, []).append(f"Searching {d.key} would have no effect: {reasons[0]}.")
                kept.remove(d)
        return kept

    @staticmethod
    def _named(d: Dimension, variant: Variant, variants: list[Variant]) -> Dimension:
        """A key is one parameter of the study only where it means the same: one algo's rate is not another's."""
        above = dict(list(variant.chosen.items())[: [*variant.chosen, d.key].index(d.key)])
        groups = {key: value for key, value in above.items() if key in GROUPS and is_under(d.key, key)}
        alike = [other for v in variants if groups.items() <= v.chosen.items() for other in v.dimensions]
        context = groups if all(other == d for other in alike if other.key == d.key) else above
        told = ", ".join(f"{key}={as_override(value)}" for key, value in context.items())
        return replace(d, name=f"{d.key} ({told})" if told else d.key)

    @property
    def dimensions(self) -> dict[str, Dimension]:
        return {d.name: d for variant in self.variants for d in variant.dimensions}

    def defaults(self) -> dict[str, Any]:
        values = {d.key: _value(self.variants[0].view, d.key) for d in self.variants[0].dimensions}
        return {key: value for key, value in values.items() if value is not _ABSENT}

    def held_defaults(self) -> list[tuple[Dimension, Any]]:
        """The defaults that lie in the space."""
        values = self.defaults()
        return [(d, values[d.key]) for d in self.variants[0].dimensions if d.key in values and d.holds(values[d.key])]

    def sample(self, trial: optuna.Trial) -> Values:
        values, variants = {}, self.variants
        while d := next((d for d in variants[0].dimensions if d.key not in values), None):
            values[d.key] = value = d.suggest(trial)
            variants = [variant for variant in variants if variant.chosen.get(d.key, value) == value]
        return values


def _try(view: View, key: str, value: Any) -> tuple[View | None, tuple[str, ...]]:
    try:
        return view.vary({key: value}), ()
    except ConfigError as error:
        return None, error.args


def idle_keys(spaces: Sequence[Space]) -> Iterator[str]:
    """Messages about the keys that were asked for, but that no study searches or has."""
    searched, known = (set().union(*(getattr(space, name) for space in spaces)) for name in ("keys", "_known"))
    for space in spaces:
        asked = {*space._typed, *space._conditional_keys}
        for key, reasons in space.idle.items():
            if key in asked and key not in searched:
                yield from reasons
        for key in sorted(space._tested - known):
            yield f"{AT}.conditional tests {key}, which is not a setting. {suggest(key, known, ' ')}".strip()
