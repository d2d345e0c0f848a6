"""Searching over `rlfb fit-reward`, by the loss on held-out labels."""

import json
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override

from rlfb import registry
from rlfb.config.fitting import typed_values
from rlfb.data.files import write_text
from rlfb.data.identity import digest
from rlfb.data.nested import dotted, flatten, merged, unflatten
from rlfb.data.search import Direction
from rlfb.errors import ConfigError
from rlfb.sweeps.problem import Outcome, Problem, Values, View, as_lines, pinned_keys
from rlfb.sweeps.processes import Processes
from rlfb.training.fit_reward import UNNAMED, Fit, held_out_scores

_OBJECTIVES: dict[str, Direction] = {"heldout_loss": "minimize", "heldout_accuracy": "maximize"}
_UNUSED = dict.fromkeys(("device", "threads", "plugins", "reward.normalize"), "it does not change held-out scores")
_UNUSED |= dict.fromkeys(("folds", "study.left_out"), "it changes the measure, not the model")


def _score(sources: Sequence[Path], values: dict[str, Any], name: str) -> dict[str, Any]:
    with ExitStack() as cleanup:
        fit = Fit(sources, values, cleanup)
        return held_out_scores(fit.fitter(name), fit.config.folds)


class Fitting(Problem):
    """Of one condition's labels."""

    def __init__(
        self, fit: Fit, name: str, sources: Sequence[Path], fixed: Sequence[Override], processes: Processes
    ) -> None:
        self._fit, self._name, self._sources, self._processes = fit, name, sources, processes
        self._values, self.pinned = typed_values([str(o.input_line) for o in fixed]), pinned_keys(fixed)
        self.label = name * (name != UNNAMED)
        self.notice = "Every trial is scored on the same held-out labels, so the winner's score is optimistic."
        labels = fit.sets[name].labels
        self._labels = digest([[str(label.pair), str(label.choice), label.participant] for label in labels])[:12]
        if not fit.config.folds or len({label.pair for label in labels}) < 2:
            raise ConfigError("The objective would be null: a search needs folds of at least 2, and at least 2 labels.")

    def look(self, values: Values) -> View:
        self._fit.configure(merged(self._values, unflatten(values)))
        model, space = self._fit.config.reward, dict[str, str]()
        for kind, name, _, at in model.parts():
            component = registry.get(kind, name)
            declared = component.search_space(component.settings(getattr(model, at)))
            space |= {dotted("reward", at, key): text for key, text in declared.items()}
        space |= {f"reward.{key}": text for key, text in model.search_space().items()}
        choices = {f"reward.{part.name_key}" for part in model.parts()}
        flat = flatten(self._fit.config.model_dump(mode="json")) | {"labels": self._labels}
        return View(flat, space, choices, _UNUSED, lambda changes: self.look({**values, **changes}))

    def objectives(self) -> dict[str, Direction]:
        return _OBJECTIVES

    def run(self, values: Values, seed: int, folder: Path, study: str, name: str, is_trial: bool) -> Outcome:
        path, settings = folder / "scores.json", merged(self._values, unflatten(values), {"seed": seed})
        about = digest([settings, self._labels])
        if not path.exists() or json.loads(path.read_bytes()).get("of") != about:
            scores = self._processes.run(partial(_score, self._sources, settings, self._name))
            if isinstance(scores, Exception):
                return Outcome("failed", error=str(scores))
            folder.mkdir(parents=True, exist_ok=True)
            write_text(path, json.dumps(scores | {"of": about}, indent=2) + "\n")
        return Outcome("completed", json.loads(path.read_bytes()))

    def export(self, values: Values) -> dict[str, Any]:
        self.look(values)
        return self._fit.config.model_dump(mode="json", include={"folds", "study", "reward"})

    def command(self, hyperparams: Path, seed: int) -> str:
        values = {"hyperparams": str(hyperparams), "seed": seed}
        values |= {"plugins": plugins} if (plugins := self._fit.config.plugins) else {}
        return shlex.join(["rlfb", "fit-reward", *map(str, self._sources), *as_lines(values)])
