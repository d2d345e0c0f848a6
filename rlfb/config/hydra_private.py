"""What running jobs needs of Hydra beyond its public interface. The config loader's needs are in `resolve`."""

from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobReturn
from hydra.types import HydraContext
from omegaconf import DictConfig


def context_of(loader: ConfigLoader, config: DictConfig) -> HydraContext:
    return HydraContext(loader, Callbacks(config))


def combinations(overrides: list[Override]) -> list[list[str]]:
    """The jobs of a grid, in the order of Hydra's own sweeper."""
    return BasicSweeper.split_arguments(overrides, None)[0]


def outcome_of(job: JobReturn) -> Any:
    """What it returned or raised. Hydra's own accessor would print and raise."""
    return job._return_value
