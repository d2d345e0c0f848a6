"""`reward=mix`."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ConfigDict, ValidationError

from rlfb import registry
from rlfb.data.history import History
from rlfb.data.transitions import Transitions
from rlfb.errors import suggest
from rlfb.protocols import Metrics, Reward, RunContext, Watcher
from rlfb.registry import Part, Settings, around


class MixSettings(Settings):
    """Beside `weights`, each part's own settings stand under its name."""

    model_config = ConfigDict(extra="allow")
    weights: dict[str, float]
    offset: float

    def parts(self) -> list[Part]:
        return [Part("reward", name, "weights", name) for name in self.weights if name != "mix"]

    def search_space(self) -> dict[str, str]:
        """The first weight stays, since it is their ratios that matter."""
        return {
            f"weights.{name}": around(weight, 10) if weight > 0 else f"interval({3 * weight}, 0.0)"
            for name, weight in [item for item in self.weights.items() if item[1]][1:]
        }

    def unused(self, task: Any) -> dict[str, str]:
        return {name: "its weight is 0" for name, weight in self.weights.items() if not weight}

    def _balanced_simulates(self) -> bool:
        try:
            return registry.get("reward", "balanced").settings(getattr(self, "balanced", {})).simulates()
        except ValidationError, AttributeError:  # its own check says so
            return False

    def conflicts(self, at: str) -> Iterator[str]:
        if not any(self.weights.values()):
            yield f"{at}.weights needs a reward whose weight is not 0, as in {at}.weights='{{env:1,preference:0.5}}'."
        if "mix" in self.weights:
            yield f"{at}.weights: a mix cannot hold another mix."
        if self.weights.get("preference") and self.weights.get("balanced") and self._balanced_simulates():
            yield (
                f"{at}.weights: preference and balanced would both keep their labels and model in the run's folder. "
                f"Give balanced a fitted model, with {at}.balanced.model_dir."
            )
        for key in (self.model_extra or {}).keys() - self.weights.keys():
            hint = suggest(key, ["weights", "offset", *self.weights], f"A part's own keys go under {at}.PART.{key}.")
            yield f"{at}.{key} is not a setting, nor a part named in {at}.weights. {hint}"


class Mix(Reward):
    """A part with weight 0 is not built at all, so the run is exactly the run without it."""

    def __init__(self, context: RunContext, settings: MixSettings) -> None:
        self.offset = settings.offset
        self.weights = {name: weight for name, weight in settings.weights.items() if weight}
        self.parts: dict[str, Reward] = {}
        with ExitStack() as closers:  # a part may have started a server by the time that a later one is refused
            for name in self.weights:
                part = registry.get("reward", name).build(getattr(settings, name, {}), replace(context, part=name))
                self.parts[name] = part
                closers.callback(part.close)
            self._closers = closers.pop_all()
        self.learned = any(part.learned for part in self.parts.values())
        self.judges_endings = all(part.judges_endings for part in self.parts.values() if part.learned)
        self.changes_often = any(part.changes_often for part in self.parts.values())
        self.has_audience = any(part.has_audience for part in self.parts.values())
        self.senses = tuple(dict.fromkeys(name for part in self.parts.values() for name in part.senses))
        self.taught_by = next((part.taught_by for part in self.parts.values() if part.taught_by), None)
        self.fingerprint = next((part.fingerprint for part in self.parts.values() if part.fingerprint), None)
        self._follow_parts()

    def _follow_parts(self) -> None:
        self.ready = all(part.ready for part in self.parts.values())
        self.version = sum(part.version for part in self.parts.values())

    def observe(self, step: Transitions) -> Mapping[str, np.ndarray]:
        return {name: values for part in self.parts.values() for name, values in (part.observe(step) or {}).items()}

    def update(self, history: History) -> Metrics:
        metrics = {name: value for part in self.parts.values() for name, value in part.update(history).items()}
        self._follow_parts()
        return metrics

    def breakdown(self, batch: Transitions) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        scores = {name: np.asarray(part.score(batch)) for name, part in self.parts.items()}
        return np.sum([self.weights[name] * values for name, values in scores.items()], axis=0) + self.offset, scores

    def score(self, batch: Transitions) -> np.ndarray:
        return self.breakdown(batch)[0]

    def watcher(self) -> Watcher | None:
        """The weighted sum of the parts that are bonuses."""
        found = [(self.weights[name], watcher) for name, part in self.parts.items() if (watcher := part.watcher())]
        return (lambda step: np.sum([weight * watcher(step) for weight, watcher in found], axis=0)) if found else None

    def labels(self) -> dict[str, int]:
        return {name: count for part in self.parts.values() for name, count in part.labels().items()}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(state[name])
        self._follow_parts()

    def close(self) -> None:
        self._closers.close()
