"""`hydra/launcher=processes`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from rlfb.config.resolve import call_as_job
from rlfb.sweeps.processes import Processes


def _call(
    singletons: Any, context: HydraContext, function: TaskFunction, master: DictConfig, number: int, lines: list[str]
) -> Any:
    Singleton.set_state(singletons)
    setup_globals()
    config = context.config_loader.load_sweep_config(master, lines)
    with open_dict(config):
        config.hydra.job.id = config.hydra.job.num = number
    return call_as_job(function, config, context.config_loader, in_sweep=True)


class LocalJobs:
    def __init__(self, context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.processes = Processes(config.hydra.launcher.n_jobs)
        self._setup = context, task_function, config

    def _launch_one(self, number: int, overrides: Sequence[str]) -> JobReturn:
        outcome = self.processes.run(partial(_call, Singleton.get_state(), *self._setup, number, list(overrides)))
        status = JobStatus.FAILED if isinstance(outcome, Exception) else JobStatus.COMPLETED
        job = JobReturn(overrides, status=status)
        job.return_value = outcome
        return job

    def launch(self, job_overrides: Sequence[Sequence[str]], first_number: int) -> list[JobReturn]:
        """Safe to call from several threads."""
        if len(job_overrides) == 1:
            return [self._launch_one(first_number, job_overrides[0])]
        with ThreadPoolExecutor(self.processes.n_jobs) as threads:
            numbers = range(first_number, first_number + len(job_overrides))
            return list(threads.map(self._launch_one, numbers, job_overrides))
