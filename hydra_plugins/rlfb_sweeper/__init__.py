"""The entry by which Hydra finds rlfb's sweeper. Every Hydra program imports this, so it stays light."""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class RlfbSweeper(Sweeper):
    def __init__(self, **settings: Any) -> None:
        """The settings are read from the config, and checked, when the sweep begins."""

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self._setup = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from rlfb.sweeps.sweeper import run_sweep

        run_sweep(*self._setup, arguments)
