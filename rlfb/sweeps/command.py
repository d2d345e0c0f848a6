"""`rlfb train -m`, and `rlfb fit-reward` with a search."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from hydra.core.override_parser.types import ValueType
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import RunMode

from rlfb.config.hydra_private import context_of
from rlfb.config.resolve import make_hydra, parse
from rlfb.data.folder import new_folder
from rlfb.errors import ConfigError
from rlfb.sweeps.job import sweep_job
from rlfb.sweeps.processes import Processes
from rlfb.sweeps.settings import as_overrides, is_local, settle_folder, take_settings
from rlfb.sweeps.sweeper import merge
from rlfb.training.launch import is_resume


def sweep(overrides: Sequence[str], config_dir: str | Path | None = None) -> None:
    """Run Hydra's multirun; raises if it failed."""
    if any(map(is_resume, overrides)):
        raise ConfigError("resume= continues one run, so it cannot be used with -m.")
    hydra = make_hydra(config_dir)
    try:
        config = hydra.compose_config("config", list(overrides), RunMode.MULTIRUN)
        if not config.hydra.sweeper._target_.endswith(".RlfbSweeper"):
            settle_folder(config, new_folder("sweep"))
        context = context_of(hydra.config_loader, config)
        sweeper = Plugins.instance().instantiate_sweeper(hydra_context=context, task_function=sweep_job, config=config)
        sweeper.sweep(list(config.hydra.overrides.task))
    except HydraException as error:
        raise ConfigError(str(error)) from error


def _is_for_sweeper(key: str) -> bool:
    return key == "search" or key.startswith(("hydra.", "hydra/"))


def asks_for_search(overrides: Sequence[str]) -> bool:
    return any(
        _is_for_sweeper(o.key_or_group) or (o.is_sweep_override() and o.value_type != ValueType.SIMPLE_CHOICE_SWEEP)
        for o in parse(overrides)
    )


def search_fit(sources: Sequence[Path], overrides: Sequence[str], out: Path | None) -> None:
    """One study for each condition of the labels."""
    parsed = parse(overrides)
    lines = [str(o.input_line) for o in parsed if _is_for_sweeper(o.key_or_group)]
    config = make_hydra().compose_config("config", lines, RunMode.MULTIRUN)
    settings = take_settings(config)
    if not is_local(config):
        raise ConfigError("A search over fit-reward runs on this machine, so it takes no hydra/launcher.")
    processes = Processes(settings.n_jobs)

    from rlfb.config.fitting import typed_values
    from rlfb.sweeps.fitting import Fitting
    from rlfb.sweeps.search import Search
    from rlfb.training.fit_reward import Fit

    parsed = merge(as_overrides(settings.params), [o for o in parsed if not _is_for_sweeper(o.key_or_group)])
    fixed, sweeps = ([o for o in parsed if o.is_sweep_override() is swept] for swept in (False, True))
    with ExitStack() as cleanup:
        fit = Fit(sources, typed_values([str(o.input_line) for o in fixed]), cleanup)
        search = Search([Fitting(fit, name, sources, fixed, processes) for name in fit.sets], sweeps, settings)
        search.run(out or settle_folder(config, search.default_folder), processes.n_jobs, processes)
