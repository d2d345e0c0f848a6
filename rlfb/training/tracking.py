"""Mirroring a run to Weights & Biases. The folder is the truth: whatever W&B does, training goes on."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlfb.config.schema import Config
from rlfb.data.folder import Result
from rlfb.protocols import Metrics
from rlfb.wandb_account import is_logged_in, quieten

log = logging.getLogger(__name__)

INIT_TIMEOUT_SECONDS, FINISH_TIMEOUT_SECONDS = 20, 120


class Tracker:
    def __init__(self, config: Config, result: Result, run_id: str) -> None:
        self._run: Any = None
        self.where: str | None = None
        """A link, or the command that uploads an offline run."""
        mode: str = config.wandb.mode
        if mode == "auto":
            mode = os.environ.get("WANDB_MODE", mode).lower().replace("dryrun", "offline")
        if mode == "disabled":
            return
        quieten()
        if mode != "offline":
            with self._guard("go online, so this run is logged offline"):
                if is_logged_in():
                    online_id, run_id = run_id, f"{run_id}-offline"  # W&B keeps hold of an id that failed to start
                    self._start(config, result, online_id, "online")
                elif mode == "online":
                    raise PermissionError("you are not logged in; run `wandb login`")
        if self._run is None:
            with self._guard("start, so this run is only in its folder"):
                self._start(config, result, run_id, "offline")

    @contextmanager
    def _guard(self, failed_to: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning(f"W&B could not {failed_to}: {str(error) or type(error).__name__}")

    def _start(self, config: Config, result: Result, run_id: str, mode: Any) -> None:
        import wandb

        names = [result.env_id or result.env, result.algo, result.reward]
        tags = [f"env_backend:{result.env_backend}", *names, *config.wandb.tags]
        self._run = wandb.init(
            id=run_id,
            name=config.wandb.name
            or f"{'-'.join([result.condition] if result.condition else names)}-seed{result.seed}",
            project=config.wandb.project,
            entity=config.wandb.entity,
            group=config.wandb.group or result.condition or "-".join(names),
            tags=[tag[:64] for tag in tags],
            config=config.model_dump(mode="json") | {"env_backend": result.env_backend},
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
            ),
        )
        entity = self._run.entity if mode == "online" else config.wandb.entity
        result.wandb = {"id": run_id, "mode": mode, "project": config.wandb.project, "entity": entity or ""}
        # W&B's own step only ever rises, so after a resume it would drop points; plots use ours.
        self._run.define_metric("*", step_metric="env_steps")
        self.where = (
            self._run.url if mode == "online" else f"offline; upload with: wandb sync {Path(self._run.dir).parent}"
        )

    def log(self, row: Metrics) -> None:
        if self._run is not None:
            run, self._run = self._run, None
            with self._guard("log, so the rest of this run is only in its folder"):
                run.log(dict(row))
                self._run = run

    def log_video(self, path: Path, env_steps: int) -> None:
        if self._run is not None:
            with self._guard(f"log {path.name}"):
                import wandb

                name = "during" if path.stem.startswith("step_") else path.stem
                self._run.log({f"videos/{name}": wandb.Video(str(path), format="mp4"), "env_steps": env_steps})

    def finish(self, result: Result, files: list[Path]) -> None:
        """Close the run, with these files as its model artifact."""
        if self._run is None:
            return
        with self._guard("store the result"):
            import wandb

            self._run.summary.update({key: value for key, value in asdict(result).items() if key != "path"})
            if files:
                artifact = wandb.Artifact(f"model-{self._run.id}", type="model")
                for path in files:
                    artifact.add_file(str(path))
                self._run.log_artifact(artifact, aliases=["final"])
        with self._guard("close the run"):
            self._run.finish(exit_code=int(result.status not in ("completed", "pruned")))
