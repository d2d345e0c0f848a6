"""A run's account of itself: `result.json`, `metrics.csv`, and their mirror in W&B."""

import time
from pathlib import Path

from rlfb.config.validate import Checked
from rlfb.data.folder import Result, RunFolder
from rlfb.protocols import Metrics, Reward
from rlfb.training.metrics import MetricsFile
from rlfb.training.tracking import Tracker
from rlfb.training.watch import DriftWatch


def new_result(checked: Checked, folder: Path) -> Result:
    config, task = checked.config, checked.task
    return Result(
        folder,
        "running",
        env=config.env["name"],
        env_backend=task.backend,
        algo=config.algo["name"],
        reward=config.reward["name"],
        condition=config.condition,
        seed=config.seed,
        env_id=config.env.get("id"),
        headline=task.headline,
        key_metrics=list(task.key_metrics),
        lower_is_better=list(task.lower_is_better),
        notice=task.notice,
        simulated=checked.simulated,
    )


class Journal:
    def __init__(
        self, checked: Checked, folder: RunFolder, result: Result, rows: list[Metrics], started: float
    ) -> None:
        """`rows` were logged before a resume. `started` is the monotonic time from which the run's seconds count."""
        self._folder, self._result, self._started = folder, result, started
        self.metrics = MetricsFile(folder.metrics, rows)
        self.watch = DriftWatch(rows, checked.config.total_timesteps)
        self.tracker = Tracker(checked.config, result, folder.about())

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 2)

    def log(self, env_steps: int, metrics: Metrics, seconds: float | None = None) -> None:
        row = {"env_steps": env_steps, "wall_seconds": self.seconds if seconds is None else seconds, **metrics}
        self.metrics.add(row)
        self.tracker.log(row)
        self.watch.look()

    def note_progress(self, env_steps: int, reward: Reward, faults: dict[str, int]) -> None:
        result = self._result
        result.env_steps, result.wall_seconds, result.faults = env_steps, self.seconds, faults
        result.labels = dict.fromkeys(("asked", "answered", "tied", "skipped"), 0) | reward.labels()
        result.teacher, result.reward_model = reward.taught_by, reward.fingerprint

    def write(self) -> None:
        self._folder.write_result(self._result)
        self.metrics.write()

    def close(self, model_files: list[Path]) -> None:
        self.tracker.flush()
        try:
            self.write()
        except OSError:
            if self._result.status != "failed":  # if the disk is full, the first error has said so
                raise
        finally:
            self.tracker.finish(model_files)
