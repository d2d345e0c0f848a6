"""One job of a sweep. Launched again, as after a kill or a pre-emption, it carries on."""

import os
import sys

from filelock import FileLock
from hydra.core.hydra_config import HydraConfig
from hydra.types import TaskFunction
from omegaconf import DictConfig

from rlfb.config.schema import Config
from rlfb.data.folder import Result
from rlfb.data.identity import INCIDENTAL, digest
from rlfb.data.later import without_later_defaults
from rlfb.training.launch import check_job, job_folder

MARK = ".job"
"""A file with the digest of the job that the folder belongs to."""
NOT_OF_THE_JOB = (*INCIDENTAL, "hyperparams", "experiment")
"""Keys that can change without making it another job. The last two only say where its values came from."""


def job_digest(config: Config) -> str:
    return digest(without_later_defaults(config.model_dump(mode="json", exclude=set(NOT_OF_THE_JOB))))


def sweep_job(config: DictConfig) -> Result:
    """Hydra's task function."""
    from rlfb.training.run import run

    checked, folder = check_job(config), job_folder()
    ours, mark = job_digest(checked.config), folder.path / MARK
    overrides: list[str] | None = list(HydraConfig.get().overrides.task)
    # On a cluster, the job that a killed sweep had launched may still be at work here.
    with FileLock(folder.path / f"{MARK}.lock"):
        if not mark.is_file() or mark.read_text("utf-8") != ours:
            folder.check_unused()
            mark.write_text(ours, "utf-8")
        elif not (folder.path / "run.json").exists():
            folder.clear_unbegun()
        elif (folder.path / "result.json").exists() and folder.read_result().status in ("completed", "pruned"):
            return folder.read_result()
        else:
            overrides = None
        result = run(checked, folder, overrides, f"[job {folder.path.name}] ")
    if result.status == "interrupted" and os.environ.get("SUBMITIT_EXECUTOR") == "slurm":
        os._exit(143)  # a result would end the job for the sweep, but Slurm may be about to requeue it
    return result


def quietly(task_function: TaskFunction, config: DictConfig) -> Result:
    """All that the job's process prints from now on goes to its folder."""
    sys.stdout.flush()
    log = (job_folder().path / "log.txt").open("a", buffering=1, encoding="utf-8", errors="backslashreplace")
    for stream in (1, 2):
        os.dup2(log.fileno(), stream)
    sys.stdout = sys.stderr = log  # on Windows, the old ones can write to nothing but a console
    return task_function(config)
