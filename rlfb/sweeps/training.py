"""Searching over training runs."""

import itertools
import shlex
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from hydra.core.override_parser.types import Override
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig

from rlfb.config.hydra_private import outcome_of
from rlfb.config.schema import GROUPS
from rlfb.config.validate import Checked, validate
from rlfb.data.folder import Result, RunFolder
from rlfb.data.nested import dotted, flatten, merged, unflatten
from rlfb.data.search import Direction
from rlfb.errors import ConfigError, RlfbError
from rlfb.protocols import TRUE_REWARD
from rlfb.reports.runs import read_curves
from rlfb.sweeps.job import MARK, NOT_OF_THE_JOB
from rlfb.sweeps.problem import Outcome, Problem, Values, View, as_lines, pinned_keys
from rlfb.training.launch import check_job
from rlfb.training.playing import play_randomly

_COSTS = ("labels", "env_steps", "wall_seconds")
_NOT_TUNABLE = dict.fromkeys((*NOT_OF_THE_JOB, "condition"), "it does not change what is learned") | {
    "eval": "it changes the measure, not the agent"
}
_FOR_TRIALS = {"video.n_episodes": 0, "checkpoint.every": 2**62, "checkpoint.every_seconds": 60, "checkpoint.keep": 1}
_JOB_NUMBERS = itertools.count()


def _view(checked: Checked) -> View:
    values, chosen = checked.config.model_dump(mode="json"), checked.chosen
    return View(
        flatten(values),
        {dotted(c.at, key): text for c in chosen for key, text in c.component.search_space(c.settings).items()},
        {c.choice.partition("=")[0] for c in chosen} | {"algo.policy"},
        {dotted(c.at, key): why for c in chosen for key, why in c.settings.unused(checked.task).items()} | _NOT_TUNABLE,
        lambda changes: _view(validate(merged(values, unflatten(changes)), for_training=False)),
    )


class Training(Problem):
    launcher: Launcher
    root: Path

    def __init__(self, fixed: Sequence[Override], label: str, compose: Callable[[list[str]], DictConfig]) -> None:
        self._lines, self.label, self._compose = [str(o.input_line) for o in fixed], label, compose
        self.pinned = pinned_keys(fixed)

    def _check(self, values: Values) -> Checked:
        return check_job(self._compose([*self._lines, *as_lines(values)]))

    def look(self, values: Values) -> View:
        self._checked = self._check(values)
        if unset := {key: value for key, value in self._checked.task.for_tuning.items() if key not in self.pinned}:
            self._lines += as_lines(unset)
            self.pinned |= unset.keys()
            self._checked = self._check(values)
        return _view(self._checked)

    def begin(self, defaults: View, searched: set[str]) -> None:
        values, checked = defaults.values, self._checked
        if people := [c.choice for c in checked.chosen if getattr(c.component.factory, "watches", False)]:
            raise ConfigError(
                f"With {people[0]}, people would have to label every trial. Collect labels once, then search with "
                "reward.labels=RUN reward.n_queries=0, or over `rlfb fit-reward`."
            )
        self._plugins = values["plugins"]
        self.notice = checked.task.notice
        if condition := values["condition"]:
            self.label = ", ".join([condition, *(p for p in self.label.split(", ") if p and "condition=" not in p)])
        if "total_timesteps" not in searched:  # presets would give each algorithm a budget of its own
            total = values["total_timesteps"]
            self._lines.append(f"total_timesteps={total}")
            self.budget = total, values["eval.every"] or max(total // 10, 1)

    def objectives(self) -> dict[str, Direction]:
        """An env names its metrics only when it has played."""
        task = self._checked.task
        with closing(task.make(1)) as envs:
            for _ in play_randomly(task, envs, 0, min(self._checked.config.eval.max_steps, 1000)):
                pass
            names = ["true_return"] * (TRUE_REWARD in task.capabilities) + [*envs.metrics(0), "episode_length"]
        lower = (*task.lower_is_better, *_COSTS)
        names = [task.headline * (task.headline in names), *names, *_COSTS]
        return {name: "minimize" if name in lower else "maximize" for name in names}

    def curve(self, folder: Path, objective: str) -> dict[int, float]:
        """A run evaluates when a rollout has crossed a multiple of `every`, and that multiple is what runs share."""
        assert self.budget
        total, every = self.budget
        try:
            points = read_curves(RunFolder(folder).metrics).get(f"eval/{objective}", np.zeros((2, 0)))
        except RlfbError:  # it is being written
            return {}
        return {int(step) // every * every: value for step, value in points.T.tolist() if step < total}

    def run(self, values: Values, seed: int, folder: Path, study: str, name: str, is_trial: bool) -> Outcome:
        ours = {"wandb.group": study if is_trial else f"{study} confirmation", "wandb.name": f"{name}, seed {seed}"}
        ours |= _FOR_TRIALS if is_trial else {}  # type: ignore[arg-type]
        own = {"seed": seed, "hydra.sweep.subdir": folder.relative_to(self.root).as_posix()}
        lines = [*as_lines(ours), *self._lines, *as_lines({**values, **own})]
        try:
            result = outcome_of(self.launcher.launch([lines], next(_JOB_NUMBERS))[0])
        except Exception as error:  # submitit's, about a job that left no result, or could not be submitted
            if not (folder / MARK).exists():
                raise RlfbError(f"A job could not be started: {error}") from error
            result = RlfbError(f"its job ended without a result: {str(error).splitlines()[0]}")
        if not isinstance(result, Result):
            cause = str(result) if isinstance(result, RlfbError) else f"{type(result).__name__}: {result}"
            return Outcome("failed", error=cause)
        if is_trial and result.status in ("completed", "pruned"):
            from rlfb.training.checkpoints import Checkpoints

            Checkpoints(RunFolder(folder).checkpoints).keep_only_policies()
        costs = result.labels.get("answered", 0), result.env_steps, result.wall_seconds
        return Outcome(result.status, (result.final or {}) | dict(zip(_COSTS, costs, strict=True)))

    def export(self, values: Values) -> dict[str, Any]:
        config = self._check(values).config.model_dump(mode="json")
        kept = ("total_timesteps", "n_envs", *GROUPS, "eval")
        return {"tuned": [key for key in values if key not in GROUPS]} | {key: config[key] for key in kept}

    def command(self, hyperparams: Path, seed: int) -> str:
        values = {"hyperparams": str(hyperparams), "seed": seed}
        values |= {"condition": condition} if (condition := self._checked.config.condition) else {}
        values |= {"plugins": self._plugins} if self._plugins else {}
        return shlex.join(["rlfb", "train", *as_lines(values)])
