"""Starting a run, or resuming one."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig

from rlfb import registry
from rlfb.config.resolve import call_as_job, make_hydra, parse, values_of
from rlfb.config.stored import resumed
from rlfb.config.validate import Checked, validate
from rlfb.data.folder import Result, RunFolder
from rlfb.errors import ConfigError


def check_job(config: DictConfig) -> Checked:
    values = values_of(config)
    registry.load_plugins(values["plugins"])
    return validate(values)


def resolve(overrides: Sequence[str], config_dir: str | Path | None = None) -> Checked:
    """The checked configuration that these overrides give."""
    return check_job(make_hydra(config_dir).compose_config("config", list(overrides), RunMode.RUN))


def job_folder() -> RunFolder:
    """The one that Hydra has made for the running job."""
    folder = Path(HydraConfig.get().runtime.output_dir)
    return RunFolder(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)


def _start(checked: Checked) -> Result:
    from rlfb.training.run import run

    return run(checked, job_folder(), list(HydraConfig.get().overrides.task))


def _resume(folder: RunFolder, overrides: list[Override]) -> Result:
    from rlfb.training.run import run

    stored = folder.read_config()
    checked = resumed(stored, folder.path, overrides)
    if (folder.path / "result.json").exists():
        result = folder.read_result()
        if result.status == "completed" and result.env_steps >= checked.config.total_timesteps:
            print(f"{folder.path} is complete, with {result.env_steps:,} steps. To train on, raise total_timesteps.")
            return result
    return run(checked, folder, None)


def train(overrides: Sequence[str], config_dir: str | Path | None = None) -> Result:
    """Run one job from Hydra overrides, such as `["env=gym", "env.id=Pendulum-v1"]` or `["resume=outputs/RUN"]`."""
    if isinstance(overrides, str):
        raise ConfigError(f"rlfb.train takes a list of overrides, as in {overrides.split()}.")
    # A path is taken as typed: Hydra's grammar would stumble over its spaces and commas.
    if paths := [override.partition("=")[2].strip("'\"") for override in overrides if is_resume(override)]:
        return _resume(RunFolder(paths[-1]), parse([override for override in overrides if not is_resume(override)]))
    hydra = make_hydra(config_dir)
    config = hydra.compose_config("config", list(overrides), RunMode.RUN)
    checked = check_job(config)
    return call_as_job(lambda _: _start(checked), config, hydra.config_loader, in_sweep=False)


def is_resume(override: str) -> bool:
    return override.lstrip("+").startswith("resume=")
