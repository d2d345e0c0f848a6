"""A Hydra launcher with one process per job: a job that fails, or is killed, takes no other with it."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, cast

import cloudpickle
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from rlfb.config.resolve import call_as_job
from rlfb.errors import ConfigError, RlfbError
from rlfb.training.launch import check_job
from rlfb.training.machine import PARALLEL_JOBS, n_cores


def _work(payload: bytes, n_parallel: int, reply: Connection) -> None:
    os.environ[PARALLEL_JOBS] = str(n_parallel)
    singletons, context, task_function, config = cloudpickle.loads(payload)
    Singleton.set_state(singletons)
    setup_globals()
    try:
        outcome = call_as_job(task_function, config, context.config_loader, in_sweep=True)
    except RlfbError as error:
        outcome = error
    except KeyboardInterrupt:
        return
    except Exception as error:
        traceback.print_exc()
        outcome = RlfbError(f"{type(error).__name__}: {error}")
    reply.send_bytes(cloudpickle.dumps(outcome))


class Sweep:
    def __init__(
        self, context: HydraContext, task_function: TaskFunction, config: DictConfig, n_jobs: int | None
    ) -> None:
        if n_jobs is not None and n_jobs < 1:
            raise ConfigError(f"hydra.launcher.n_jobs={n_jobs} should be at least 1, or null for one per core.")
        self.context, self.task_function, self.config, self.n_jobs = context, task_function, config, n_jobs or n_cores()
        self._is_stopping = False

    def launch(self, job_overrides: Sequence[Sequence[str]], first_number: int) -> list[JobReturn]:
        jobs = dict(enumerate(job_overrides, start=first_number))
        configs = {number: self._job_config(number, overrides) for number, overrides in jobs.items()}
        outcomes: dict[int, Any] = {}
        for number, config in configs.items():
            try:
                check_job(config)
            except ConfigError as error:
                outcomes[number] = error
        if len(outcomes) == len(jobs):
            raise ConfigError(*dict.fromkeys(problem for error in outcomes.values() for problem in error.args))
        for number, overrides in jobs.items():
            print(
                f"[job {number}] {' '.join(overrides)}"
                + (f"\n  refused: {outcomes[number]}" if number in outcomes else ""),
                flush=True,
            )
        outcomes |= self._run({number: config for number, config in configs.items() if number not in outcomes})

        shared = set.intersection(*map(set, jobs.values()))
        print(f"Sweep in {self.config.hydra.sweep.dir}:")
        returns = []
        for number, overrides in jobs.items():
            outcome = outcomes.get(number, RlfbError("not started"))
            told = f"failed: {outcome}" if isinstance(outcome, Exception) else outcome.one_line()
            failed = isinstance(outcome, Exception) or outcome.status != "completed"
            print(
                f"  job {number}",
                *(override for override in overrides if override not in shared),
                f"- {told}",
                flush=True,
            )
            outcome = RlfbError(f"Not every job completed. Job {number} {told}") if failed else outcome
            status = JobStatus.FAILED if failed else JobStatus.COMPLETED
            returns.append(JobReturn(overrides=overrides, status=status, _return_value=outcome))
        if self._is_stopping:
            raise KeyboardInterrupt
        return returns

    def _job_config(self, number: int, overrides: Sequence[str]) -> DictConfig:
        config = self.context.config_loader.load_sweep_config(self.config, list(overrides))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
            config.hydra.sweep.dir = self.config.hydra.sweep.dir
        return config

    def _run(self, configs: dict[int, DictConfig]) -> dict[int, Any]:
        """Keep `n_jobs` processes busy. After Ctrl-C or SIGTERM, running jobs save and no new one starts."""
        spawn, n_parallel = multiprocessing.get_context("spawn"), min(self.n_jobs, len(configs))
        waiting, outcomes = list(configs), {}
        running: dict[Any, tuple[int, Any]] = {}

        def stop(number: int, frame: object) -> None:
            self._is_stopping = True
            waiting.clear()
            if number == signal.SIGTERM:  # a terminal sends Ctrl-C to the jobs itself
                for _, process in running.values():
                    process.terminate()

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            while waiting or running:
                while waiting and len(running) < n_parallel:
                    number = waiting.pop(0)
                    payload = cloudpickle.dumps(
                        (Singleton.get_state(), self.context, self.task_function, configs[number])
                    )
                    receiver, sender = spawn.Pipe(duplex=False)
                    process = spawn.Process(target=_work, args=(payload, n_parallel, sender))
                    process.start()
                    sender.close()
                    running[receiver] = number, process
                for ready in wait(list(running)):
                    number, process = running.pop(ready)
                    with suppress(EOFError), cast(Connection, ready) as pipe:
                        outcomes[number] = cloudpickle.loads(pipe.recv_bytes())
                    process.join()
                    outcomes.setdefault(number, RlfbError(f"its process died with exit code {process.exitcode}"))
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        return outcomes
