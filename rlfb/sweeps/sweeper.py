"""`hydra/sweeper=rlfb`: a grid, or a search."""

import itertools
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, ValueType
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from rlfb.config.resolve import parse
from rlfb.data.folder import new_folder
from rlfb.errors import ConfigError, RlfbError
from rlfb.reports.command import print_comparison
from rlfb.sweeps.grid import Grid
from rlfb.sweeps.job import quietly
from rlfb.sweeps.processes import Processes, start_fork_server
from rlfb.sweeps.settings import SweeperSettings, as_overrides, is_local, settle_folder, take_settings

CLUSTER_JOBS = 4
_ALWAYS_APART = ("condition", "experiment", "hyperparams", "env", "env.id")
_APART_IF_LISTED = ("algo", "reward")
"""In a search, each of their values gets a study of its own; only choice(...) makes them compete in one."""


def merge(params: list[Override], arguments: list[Override]) -> list[Override]:
    """A key's last override wins. A plain value before a range stays, as the default that a search starts from."""
    overrides = [*params, *arguments]
    last = {override.key_or_group: override for override in overrides}
    return [o for o in overrides if not o.is_sweep_override() or last[o.key_or_group] is o]


def is_range(override: Override) -> bool:
    """Whether a grid cannot take it."""
    return override.is_sweep_override() and (override.is_interval_sweep() or bool(getattr(override.value(), "tags", 0)))


def _is_apart(override: Override) -> bool:
    is_listed = override.value_type != ValueType.CHOICE_SWEEP
    return override.key_or_group in _ALWAYS_APART or (override.key_or_group in _APART_IF_LISTED and is_listed)


class _Sweep:
    def __init__(self, context: HydraContext, function: TaskFunction, config: DictConfig) -> None:
        self.context, self.function, self.config = context, function, config
        self.settings: SweeperSettings = take_settings(config)
        self.compose = partial(context.config_loader.load_sweep_config, config)
        if is_local(config):
            start_fork_server()

    def launcher(self, default_folder: Path, function: TaskFunction, n_jobs: int) -> tuple[Launcher, Processes | None]:
        self.folder = settle_folder(self.config, default_folder)
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=self.context, task_function=function, config=self.config
        )
        processes = launcher.jobs.processes if is_local(self.config) else None  # type: ignore[attr-defined]
        if processes:
            processes.n_jobs = min(self.settings.n_jobs or processes.n_jobs, n_jobs)
        return launcher, processes

    def grid(self, overrides: list[Override]) -> None:
        grid = Grid(overrides, self.compose)
        launcher, processes = self.launcher(new_folder("sweep"), self.function, len(grid.jobs))
        is_numbered = not any("hydra.sweep.subdir=" in line for line in self.config.hydra.overrides.hydra)
        try:
            with processes.stopping_cleanly() if processes else nullcontext():
                grid.run(launcher, self.folder, is_numbered)
        except RlfbError:
            if processes and processes.is_stopping:
                print(f"To carry on, repeat the command with hydra.sweep.dir={self.folder}", flush=True)
                raise KeyboardInterrupt from None
            print_comparison(self.folder)
            raise
        print_comparison(self.folder)

    def search(self, overrides: list[Override]) -> None:
        from rlfb.sweeps.search import Search
        from rlfb.sweeps.training import Training

        if not is_local(self.config) and "submitit" not in self.config.hydra.launcher._target_:
            raise ConfigError("A search needs a process for each job: hydra/launcher=processes or submitit_slurm.")
        fixed, sweeps = ([o for o in overrides if o.is_sweep_override() is swept] for swept in (False, True))
        apart = [[f"{o.key_or_group}={text}" for text in o.sweep_string_iterator()] for o in sweeps if _is_apart(o)]
        problems = [
            Training([*fixed, *parse(lines)], ", ".join(lines), self.compose) for lines in itertools.product(*apart)
        ]
        search = Search(problems, [o for o in sweeps if not _is_apart(o)], self.settings)
        n_trials = sum(study.n_trials for study in search.studies)
        n_runs = max(n_trials, self.settings.confirm_trials * self.settings.confirm_seeds)
        launcher, processes = self.launcher(search.default_folder, partial(quietly, self.function), n_runs)
        for problem in problems:
            problem.launcher, problem.root = launcher, self.folder
        search.run(self.folder, processes.n_jobs if processes else self.settings.n_jobs or CLUSTER_JOBS, processes)
        if len(problems) > 1:
            print_comparison(self.folder)


def run_sweep(context: HydraContext, function: TaskFunction, config: DictConfig, arguments: Sequence[str]) -> None:
    sweep = _Sweep(context, function, config)
    typed = OverridesParser.create(context.config_loader).parse_overrides(list(arguments))
    overrides = merge(as_overrides(sweep.settings.params), typed)
    (sweep.search if sweep.settings.asks_for_search or any(map(is_range, overrides)) else sweep.grid)(overrides)
