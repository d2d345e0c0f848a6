"""Mirroring a run to Weights & Biases. The folder is the truth: whatever W&B does, training goes on."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

from rlfb.config.schema import Config
from rlfb.data.folder import Result
from rlfb.protocols import Metrics
from rlfb.wandb_account import is_logged_in, quieten

log = logging.getLogger(__name__)

INIT_TIMEOUT_SECONDS, FINISH_TIMEOUT_SECONDS = 20, 120
# W&B would store the command line, the git remote's URL, the script and the git diff. Any of them can hold a password.
_NOTHING_PRIVATE: dict[str, Any] = {"x_disable_meta": True, "disable_git": True, "save_code": False}


@contextmanager
def _guard(failed_to: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning(f"W&B could not {failed_to}: {str(error) or type(error).__name__}")


class Tracker:
    """A thread makes the calls, in order, so training does not wait for the server."""

    def __init__(self, config: Config, result: Result, about: dict[str, Any]) -> None:
        """`about` is the folder's `run.json`."""
        self._config, self._result, self._about = config, result, about
        self._thread = ThreadPoolExecutor(1, "wandb")
        self._run: Any = None
        self._can_log = False
        self.where: str | None = None
        """A link, or the command that uploads an offline run."""
        mode: str = config.wandb.mode
        if mode == "auto":
            mode = os.environ.get("WANDB_MODE", mode).lower().replace("dryrun", "offline")
        if mode != "disabled":
            quieten()
            with _guard("start, so this run is only in its folder"):
                import_module("wandb")  # here, since two threads that import the same libraries can trip each other
                self._thread.submit(self._connect, mode)

    def _connect(self, mode: str) -> None:
        run_id = str(self._about["id"])
        if mode != "offline":
            with _guard("go online, so this run is logged offline"):
                if is_logged_in():
                    online_id, run_id = run_id, f"{run_id}-offline"  # W&B keeps hold of an id that failed to start
                    self._start(online_id, "online")
                elif mode == "online":
                    raise PermissionError("you are not logged in; run `wandb login`")
        if self._run is None:
            with _guard("start, so this run is only in its folder"):
                self._start(run_id, "offline")

    def _start(self, run_id: str, mode: Any) -> None:
        import wandb

        result, settings = self._result, self._config.wandb
        names = [result.env_id or result.env, result.algo, result.reward]
        group = result.condition or "-".join(names)
        self._run = wandb.init(
            id=run_id,
            name=settings.name or f"{group}-seed{result.seed}",
            project=settings.project,
            entity=settings.entity,
            group=settings.group or group,
            tags=[tag[:64] for tag in (f"env_backend:{result.env_backend}", *names, *settings.tags)],
            config=self._config.model_dump(mode="json")
            | {"env_backend": result.env_backend, "git": self._about.get("git")},
            dir=result.path,
            mode=mode,
            resume="allow" if mode == "online" else None,
            reinit="create_new",
            settings=wandb.Settings(
                console="off",
                init_timeout=INIT_TIMEOUT_SECONDS,
                finish_timeout=FINISH_TIMEOUT_SECONDS,
                finish_timeout_raises=True,
                x_save_requirements=False,
                **_NOTHING_PRIVATE,
            ),
        )
        entity = self._run.entity if mode == "online" else settings.entity
        result.wandb = {"id": run_id, "mode": mode, "project": settings.project, "entity": entity or ""}
        # W&B's own step only ever rises, so after a resume it would drop points; plots use ours.
        self._run.define_metric("*", step_metric="env_steps")
        self._can_log = True
        self.where = (
            self._run.url if mode == "online" else f"offline; upload with: wandb sync {Path(self._run.dir).parent}"
        )

    def log(self, row: Metrics) -> None:
        self._thread.submit(self._log, dict(row))

    def _log(self, row: Metrics) -> None:
        if self._can_log:
            self._can_log = False
            with _guard("log, so the rest of this run is only in its folder"):
                self._run.log(row)
                self._can_log = True

    def log_video(self, path: Path, env_steps: int) -> None:
        self._thread.submit(self._log_video, path, env_steps)

    def _log_video(self, path: Path, env_steps: int) -> None:
        if self._can_log:
            with _guard(f"log {path.name}"):
                import wandb

                name = "during" if path.stem.startswith("step_") else path.stem
                self._run.log({f"videos/{name}": wandb.Video(str(path), format="mp4"), "env_steps": env_steps})

    def flush(self) -> None:
        """Wait for the thread. Then the result says where the run is, and nothing more can be logged."""
        self._thread.shutdown()

    def finish(self, files: list[Path]) -> None:
        """Close the run, with these files as its model artifact."""
        self.flush()
        if self._run is None:
            return
        with _guard("store the result"):
            import wandb

            self._run.summary.update({key: value for key, value in asdict(self._result).items() if key != "path"})
            if files:
                artifact = wandb.Artifact(f"model-{self._run.id}", type="model")
                for path in files:
                    artifact.add_file(str(path))
                self._run.log_artifact(artifact, aliases=["final"])
        with _guard("close the run"):
            self._run.finish(exit_code=int(self._result.status not in ("completed", "pruned")))
