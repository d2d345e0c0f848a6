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
from rlfb.data.secrets import keys_with_secrets
from rlfb.errors import ConfigError

_HOLDS_A_SECRET = (
    "seems to hold a key or password, and a run's config is stored in its folder and sent to W&B. "
    "Have the code that needs it read an environment variable or ~/.netrc instead."
)


def check_job(config: DictConfig) -> Checked:
    values = values_of(config)
    if keys := list(keys_with_secrets(values)):
        raise ConfigError(*(f"{key} {_HOLDS_A_SECRET}" for key in keys))
    registry.load_plugins(values["plugins"])
    return validate(values)


def resolve(overrides: Sequence[str], config_dir: str | Path | None = None) -> Checked:
    """The checked configuration that these overrides give."""
    return check_job(make_hydra(config_dir).compose_config("config", list(overrides), RunMode.RUN))


def job_folder() -> RunFolder:
    """The one that Hydra has made for the running job."""
    folder = Path(HydraConfig.get().runtime.output_dir)
    return RunFolder(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)


def _start(checked: Checked, sidecar: bool) -> Result:
    from rlfb.training.run import run

    return run(checked, job_folder(), list(HydraConfig.get().overrides.task), sidecar=sidecar)


def _resume(folder: RunFolder, overrides: list[Override], sidecar: bool) -> Result:
    from rlfb.training.run import run

    stored = folder.read_config()
    checked = resumed(stored, folder.path, overrides)
    if (folder.path / "result.json").exists():
        result = folder.read_result()
        if result.status == "completed" and result.env_steps >= checked.config.total_timesteps:
            print(f"{folder.path} is complete, with {result.env_steps:,} steps. To train on, raise total_timesteps.")
            return result
    return run(checked, folder, None, sidecar=sidecar)


def train(overrides: Sequence[str], config_dir: str | Path | None = None, *, sidecar: bool = False) -> Result:
    """Run one job from Hydra overrides, such as `["env=gym", "env.id=Pendulum-v1"]` or `["resume=outputs/RUN"]`.

    With `sidecar`, a second process evaluates and films on a spare core, as for `rlfb train`. It is spawned, so it
    imports your script anew: call this under `if __name__ == "__main__"`.
    """
    if isinstance(overrides, str):
        raise ConfigError(f"rlfb.train takes a list of overrides, as in {overrides.split()}.")
    # A path is taken as typed: Hydra's grammar would stumble over its spaces and commas.
    if paths := [override.partition("=")[2].strip("'\"") for override in overrides if is_resume(override)]:
        return _resume(RunFolder(paths[-1]), parse([word for word in overrides if not is_resume(word)]), sidecar)
    hydra = make_hydra(config_dir)
    config = hydra.compose_config("config", list(overrides), RunMode.RUN)
    checked = check_job(config)
    return call_as_job(lambda _: _start(checked, sidecar), config, hydra.config_loader, in_sweep=False)


def is_resume(override: str) -> bool:
    return override.lstrip("+").startswith("resume=")
