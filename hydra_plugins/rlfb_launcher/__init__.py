"""The entry by which Hydra finds rlfb's launcher. Every Hydra program imports this, so it stays light."""

from collections.abc import Sequence

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class ProcessLauncher(Launcher):
    def __init__(self, n_jobs: int | None = None) -> None:
        """`n_jobs` is read from the config."""

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from rlfb.sweeps.launcher import LocalJobs

        self.jobs = LocalJobs(hydra_context, task_function, config)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        return self.jobs.launch(job_overrides, initial_job_idx)
