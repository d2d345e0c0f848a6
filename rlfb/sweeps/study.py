"""One study's trials: asking, following, pruning and telling. Only the sweeper touches the storage."""

import json
import math
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from optuna.distributions import distribution_to_json
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from rlfb.config.resolve import DEFAULT_TRIALS
from rlfb.data.folder import RunFolder
from rlfb.data.later import without_later_defaults
from rlfb.data.search import Candidate, Direction, StudyRecord, TrialRecord
from rlfb.data.text import number, printable
from rlfb.errors import ConfigError, suggest
from rlfb.sweeps.job import NOT_OF_THE_JOB
from rlfb.sweeps.problem import Outcome, Problem
from rlfb.sweeps.settings import AT, SweeperSettings
from rlfb.sweeps.slots import Step, Work
from rlfb.sweeps.space import Space
from rlfb.sweeps.storage import claim

KEEP_ONE_IN = 2
_STATES = {"RUNNING": "running", "COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "failed"}


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _objectives(known: dict[str, Direction], settings: SweeperSettings) -> dict[str, Direction]:
    names = [name.removeprefix("final.").removeprefix("eval/") for name in _as_list(settings.objective)]
    if not names and "" in known:
        raise ConfigError(
            "This env has no true reward, so the objective would be null. "
            f"Set {AT}.objective to one of: {', '.join(filter(None, known))}; or tune `rlfb fit-reward` on its labels."
        )
    known = {name: direction for name, direction in known.items() if name}
    names, directions = names or list(known)[:1], _as_list(settings.direction)
    problems = [f"{AT}.objective={n} is null or unknown here. {suggest(n, known)}" for n in names if n not in known]
    problems += [f"{AT}.objective names a metric twice."] * (len(set(names)) < len(names))
    if directions and len(directions) != len(names):
        problems.append(f"{AT}.direction needs one entry for each objective: {', '.join(names)}.")
    if problems:
        raise ConfigError(*problems)
    return dict(zip(names, directions or [known[name] for name in names], strict=True))


class Study:
    def __init__(self, problem: Problem, space: Space, settings: SweeperSettings, seeds: Sequence[int]) -> None:
        self.problem, self.space, self.settings = problem, space, settings
        view = space.variants[0].view
        problem.begin(view, space.keys)
        self.objectives = _objectives(problem.objectives(), settings)
        self.seeds = list(seeds) or [view.values["seed"] + i for i in range(settings.n_seeds)]
        self.n_trials = (settings.n_trials or DEFAULT_TRIALS) if space.keys else 1
        self.candidates: list[Candidate] = []
        self.sampler(0)
        values = {k: v for k, v in view.values.items() if k.partition(".")[0] not in (*NOT_OF_THE_JOB, "seed")}
        self.definition = {
            **{f"the space of {name}": str(d) for name, d in space.dimensions.items()},
            "the objective": ", ".join(f"{way} {name}" for name, way in self.objectives.items()),
            "the list of seeds": str(self.seeds),
            **{f"setting {key}": json.dumps(value) for key, value in without_later_defaults(values).items()},
        }

    def sampler(self, n_earlier_trials: int) -> optuna.samplers.BaseSampler:
        """Its seed moves on with the study, or a search that is carried on would draw its first trials again."""
        spec = self.settings.sampler
        if isinstance(spec.get("seed"), int) and n_earlier_trials:
            spec = spec | {"seed": int(np.random.default_rng([spec["seed"], n_earlier_trials]).integers(2**31))}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
                return instantiate(spec)
        except InstantiationException as error:
            raise ConfigError(f"{AT}.sampler cannot be made: {error.__cause__ or error}") from error

    def _pruner(self) -> optuna.pruners.BasePruner:
        if not (self.problem.budget and self.settings.pruner):
            return optuna.pruners.NopPruner()
        total, every = self.problem.budget
        first = max(round(self.settings.warmup * total / every), 1) * every
        if self.settings.pruner == "median":
            return optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=first)
        return optuna.pruners.SuccessiveHalvingPruner(first, KEEP_ONE_IN)

    def open(self, storage: BaseStorage, name: str, root: Path, slug: str) -> None:
        self._storage, self.name, self.root, self.slug = storage, name, root, slug
        self.study = optuna.create_study(
            storage=storage,
            study_name=name,
            directions=list(self.objectives.values()),
            pruner=self._pruner(),
            load_if_exists=True,
        )
        claim(self.study, self.definition, root)
        self.study.sampler = self.sampler(len(self._started()))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            self.study.set_metric_names(list(self.objectives))
        if not self.study.get_trials(deepcopy=False):
            self.study.enqueue_trial({d.name: d.param(value) for d, value in self.space.held_defaults()})

    def _started(self) -> list[FrozenTrial]:
        return [trial for trial in self.study.get_trials(deepcopy=False) if trial.state != TrialState.WAITING]

    def trials(self) -> Iterator[Work]:
        """First those that were interrupted. A new one is sampled only when a slot is free for it."""
        started, study_id = self._started(), self._storage.get_study_id_from_name(self.name)
        for frozen in started:
            if frozen.state == TrialState.RUNNING:
                trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, frozen.number)
                yield self._trial(optuna.Trial(self.study, trial_id), frozen.last_step or 0)
        for _ in range(self.n_trials - len(started)):
            yield self._trial(self.study.ask(), 0)

    def scores_of(self, outcome: Outcome) -> list[float] | str:
        """Or why there are none."""
        if outcome.status != "completed":
            return outcome.error or f"its run was {outcome.status}"
        scores: list[Any] = [outcome.scores.get(name) for name in self.objectives]
        for name, score in zip(self.objectives, scores, strict=True):
            if score is None or not math.isfinite(score):
                return f"its {name} is {'null' if score is None else score}"
        return scores

    def _trial(self, trial: optuna.Trial, reported: int) -> Work:
        if trial.number == 0:
            values = self.space.defaults()
            for d, _ in self.space.held_defaults():
                d.suggest(trial)
        else:
            values = dict(self.space.sample(trial))
        place, started = self.root / self.slug / "trials" / str(trial.number), time.monotonic()
        trial.set_user_attr("values", values)
        follower = _Follower(self, trial, reported)
        runs: list[list[float]] = []
        state, error = TrialState.COMPLETE, None
        for seed in self.seeds:
            folder = place / f"seed_{seed}" if len(self.seeds) > 1 else place
            call = partial(self.problem.run, values, seed, folder, self.name, f"trial {trial.number}", True)
            # Of several seeds, the first reports its curve, and then each the mean so far.
            outcome = yield Step(call, partial(follower.follow, folder) if not runs else lambda: None)
            RunFolder(folder).pruning_order.unlink(missing_ok=True)
            if isinstance(scores := self.scores_of(outcome), str):
                state, error = (TrialState.PRUNED, None) if outcome.status == "pruned" else (TrialState.FAIL, scores)
                break
            runs.append(scores)
            if len(runs) < len(self.seeds) and follower.report_runs(runs):
                state = TrialState.PRUNED
                break
        trial.set_user_attr("seconds", round(time.monotonic() - started, 2))
        if error:
            trial.set_user_attr("error", error[:2000])
        is_complete = state == TrialState.COMPLETE
        self._tell_user(self.study.tell(trial, np.mean(runs, 0).tolist() if is_complete else None, state))

    def _tell_user(self, trial: FrozenTrial) -> None:
        if trial.state == TrialState.COMPLETE:
            told = ", ".join(f"{n} {number(score)}" for n, score in zip(self.objectives, trial.values, strict=True))
        elif trial.state == TrialState.PRUNED:
            told = f"pruned at step {trial.last_step or 0:,} with {number(trial.value)}"
        else:
            told = f"failed: {trial.user_attrs['error']}"
        states = [other.state for other in self._started()]
        n_finished = sum(state.is_finished() for state in states)
        if len(self.objectives) == 1 and TrialState.COMPLETE in states:
            best = self.study.best_trial
            told += "; the best so far" if best.number == trial.number else f"; the best is {number(best.value)}"
        name = f"{self.problem.label} trial {trial.number}{' (defaults)' * (trial.number == 0)}".lstrip()
        print(printable(f"[{n_finished}/{self.n_trials}] {name}: {told}"), flush=True)

    def record(self) -> StudyRecord:
        trials = [
            TrialRecord(
                number=trial.number,
                state=_STATES[trial.state.name],  # type: ignore[arg-type]
                values=trial.user_attrs.get("values", {}),
                params=trial.params,
                scores=trial.values if trial.state == TrialState.COMPLETE else None,
                curve=trial.intermediate_values,
                error=trial.user_attrs.get("error"),
                seconds=trial.user_attrs.get("seconds", 0),
            )
            for trial in self._started()
        ]
        return StudyRecord(
            name=self.name,
            label=self.problem.label,
            notice=self.problem.notice,
            objectives=self.objectives,
            n_trials=self.n_trials,
            seeds=self.seeds,
            distributions={name: distribution_to_json(d.distribution) for name, d in self.space.dimensions.items()},
            trials=trials,
            candidates=self.candidates,
        )


class _Follower:
    """Passes a trial's evaluations to the pruner. Optuna prunes only where there is one objective."""

    def __init__(self, study: Study, trial: optuna.Trial, reported: int) -> None:
        self.problem, self.trial, self.reported, self.is_pruned = study.problem, trial, reported, False
        self.objective = next(iter(study.objectives)) if len(study.objectives) == 1 and study.problem.budget else None
        self._size = 0

    def _report(self, step: int, value: float) -> None:
        if step > self.reported and not self.is_pruned:
            self.trial.report(value, step)
            # The defaults always finish, but must be asked too: that is when a pruner notes what others must beat.
            self.reported, self.is_pruned = step, self.trial.should_prune() and self.trial.number > 0

    def follow(self, folder: Path) -> None:
        run = RunFolder(folder)
        if self.objective and run.metrics.exists() and (size := run.metrics.stat().st_size) != self._size:
            self._size = size
            for step, value in self.problem.curve(folder, self.objective).items():
                self._report(step, value)
            if self.is_pruned:
                run.pruning_order.touch()

    def report_runs(self, runs: list[list[float]]) -> bool:
        """Returns whether the trial is pruned."""
        if self.objective and self.problem.budget:
            self._report(len(runs) * self.problem.budget[0], float(np.mean(runs)))
        return self.is_pruned
