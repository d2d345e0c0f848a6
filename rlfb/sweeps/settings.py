"""The keys under `hydra.sweeper`. Defaults and their meanings are in `conf/hydra/sweeper/rlfb.yaml`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf
from pydantic import Field, PositiveInt

from rlfb import registry
from rlfb.config.checking import check, plain
from rlfb.config.resolve import as_override, parse
from rlfb.data.nested import flatten
from rlfb.data.search import Direction
from rlfb.errors import ConfigError
from rlfb.registry import Settings, Text

AT = "hydra.sweeper"


class Conditional(Settings):
    when: Annotated[dict[str, Any], Field(min_length=1)]
    params: dict[str, Any]


class SweeperSettings(Settings):
    n_trials: PositiveInt | None
    n_jobs: int | None
    params: dict[str, Any] | None
    conditional: list[Conditional]
    default_space: bool
    objective: str | Annotated[list[str], Field(min_length=1)] | None
    direction: Direction | list[Direction] | None
    n_seeds: Annotated[int, Field(ge=1, le=100)]
    sampler: dict[str, Any]
    pruner: Literal["halving", "median"] | None
    warmup: Annotated[float, Field(gt=0, le=1)]
    confirm_trials: Annotated[int, Field(ge=0, le=100)]
    confirm_seeds: Annotated[int, Field(ge=1, le=100)]
    storage: Annotated[Text, Field(min_length=1)] | None
    study_name: Annotated[Text, Field(min_length=1, max_length=200)] | None

    @property
    def asks_for_search(self) -> bool:
        return any(getattr(self, k) != v for k, v in _defaults().items() if k not in ("n_jobs", "params"))


def _defaults() -> dict[str, Any]:
    values = plain(OmegaConf.load(registry.CONF_DIR / "hydra" / "sweeper" / "rlfb.yaml"))
    return {key: value for key, value in values.items() if key in SweeperSettings.model_fields}


def take_settings(config: DictConfig) -> SweeperSettings:
    """Check them, and remove them from the config: it goes to every job, and a storage's URL can hold a password."""
    values = {key: value for key, value in plain(config.hydra.sweeper, resolve=True).items() if key[0] != "_"}
    for key in ("direction", "pruner"):
        values[key] = values[key].lower() if isinstance(values.get(key), str) else values.get(key)
    settings, problems = check(SweeperSettings, values, _defaults() | {"sampler": {}}, AT, [])
    if problems or settings is None:
        raise ConfigError(*problems)
    config.hydra.sweeper.storage = None
    config.hydra.overrides.hydra = [line for line in config.hydra.overrides.hydra if not line.startswith(f"++{AT}.")]
    launcher_jobs = config.hydra.launcher.get("n_jobs") if is_local(config) else None
    for key, n_jobs in ((f"{AT}.n_jobs", settings.n_jobs), ("hydra.launcher.n_jobs", launcher_jobs)):
        if n_jobs is not None and (not isinstance(n_jobs, int) or n_jobs < 1):
            raise ConfigError(f"{key}={n_jobs} should be at least 1, or null for one per core.")
    settings.n_jobs = settings.n_jobs or launcher_jobs
    return settings


def settle_folder(config: DictConfig, default: Path) -> Path:
    """The sweep's folder, from now on the same for every job."""
    hydra = config.hydra
    folder = default if hydra.sweep.dir == "auto" else Path(hydra.sweep.dir).expanduser()
    hydra.sweep.dir = str(folder)
    hydra.overrides.hydra.append(f"hydra.sweep.dir={as_override(str(folder))}")
    return folder


def is_local(config: DictConfig) -> bool:
    return config.hydra.launcher._target_.endswith(".ProcessLauncher")


def as_overrides(params: dict[str, Any] | None) -> list[Override]:
    flat = flatten(params or {})
    return parse([f"{key}={value if isinstance(value, str) else as_override(value)}" for key, value in flat.items()])
