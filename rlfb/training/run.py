"""One run, from its first evaluation to its summary."""

import logging
import math
import os
import secrets
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from rlfb.config.stored import remember_as_trusted
from rlfb.config.validate import Checked
from rlfb.data.folder import Evaluation, Result, RunFolder
from rlfb.errors import RlfbError
from rlfb.policies.actor import Actor
from rlfb.protocols import KEPT_TRACES, Host, Metrics
from rlfb.training import randomness, video
from rlfb.training.assemble import assemble
from rlfb.training.checkpoints import Checkpoints
from rlfb.training.console import Console, summary
from rlfb.training.evaluation import Episode, evaluate, summarize
from rlfb.training.metrics import MetricsFile
from rlfb.training.stored import actor_of
from rlfb.training.tracking import Tracker
from rlfb.training.watch import DriftWatch

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS = 0.02
JUDGED_STEPS = 4096


class _Stop(BaseException):
    """Leaves the training loop at a moment when a checkpoint is consistent."""


class _Pruned(BaseException):
    """Leaves it without a checkpoint."""


def run(checked: Checked, folder: RunFolder, overrides: list[str] | None, prefix: str = "") -> Result:
    """Start a run from these overrides, or with None, carry on the one in the folder."""
    console = Console(prefix)
    with ExitStack() as cleanup:
        cleanup.enter_context(folder.locked())
        logging.getLogger("rlfb").addHandler(console)
        cleanup.callback(logging.getLogger("rlfb").removeHandler, console)
        return _Run(checked, folder, overrides, console, cleanup).execute()


class _Run:
    def __init__(
        self, checked: Checked, folder: RunFolder, overrides: list[str] | None, console: Console, cleanup: ExitStack
    ) -> None:
        self.config, self.task = config, task = checked.config, checked.task
        self.folder, self.console, self.checkpoints = folder, console, Checkpoints(folder.checkpoints)
        self._started = self._saved_at = self._looked_at = time.monotonic()
        self._stop_asked, self._can_film = False, config.video.n_episodes > 0
        saved = None
        if overrides is not None:
            folder.check_unused()
        elif self.checkpoints.path("latest").exists():
            saved = self.checkpoints.load("latest")
            if "run" not in saved:
                raise RlfbError(f"{folder.path} cannot be resumed: of a search's runs, only the policy is kept.")
        env, algo, reward = config.env["name"], config.algo["name"], config.reward["name"]
        self.result = Result(folder.path, "running", env, task.backend, algo, reward, config.condition, config.seed)
        self.result.env_id, self.result.simulated, self.result.notice = (
            config.env.get("id"),
            checked.simulated,
            task.notice,
        )
        self.result.headline, self.result.key_metrics = task.headline, list(task.key_metrics)
        self.result.lower_is_better = list(task.lower_is_better)
        if task.notice:
            console.say(task.notice)
        if checked.simulated:
            console.say(
                "The reward model is fitted to a simulated teacher, so this run says nothing about real people."
            )
        choices = f"algo={algo} reward={reward}" + f" condition={config.condition}" * bool(config.condition)
        console.say(f"{self.result.env_id or env}: {choices} seed={config.seed}, in {folder.path}")

        n_eval_envs = min(config.eval.n_envs, max(config.eval.most_episodes, config.eval.n_episodes_during))
        self.eval_envs = cleanup.enter_context(closing(task.make(n_eval_envs)))
        host = Host(console.say, lambda: self._stop_asked, self._meanwhile)
        self.algo = assemble(checked, folder.path, cleanup, saved, host)
        self.result.teacher, self.result.reward_model = (
            self.algo.feed.reward.taught_by,
            self.algo.feed.reward.fingerprint,
        )
        self._last: dict[str, int] = {}
        """The env step at which each periodic job last ran."""
        self._evaluation: Evaluation | None = None
        self._past_faults = Counter[str]()
        """Of envs that are gone: those that filmed, and those from before a resume."""
        self._judged_by: int | None = None
        """The version of the learned reward that gave the best checkpoint its score, if one did."""
        rows = self._restore(saved) if saved else []

        values = config.model_dump(mode="json")
        remember_as_trusted(values)
        folder.write_config(values)
        if overrides is not None:
            folder.create(secrets.token_hex(5), overrides)
        self.metrics = MetricsFile(folder.metrics, rows)
        self.watch = DriftWatch(self.metrics.rows, config.total_timesteps)
        self._write_result()

    def _restore(self, saved: dict[str, Any]) -> list[Metrics]:
        """Take up the run's own part of a checkpoint. Returns the metrics logged up to it."""
        progress = saved["run"]
        self.result.initial, self._last, self._evaluation = progress["initial"], progress["last"], saved["evaluation"]
        self._started -= progress["wall_seconds"]
        self._past_faults.update(progress.get("faults", {}))
        self._judged_by = self.algo.feed.reward.version if progress.get("has_same_judge") else None
        if self.checkpoints.path("best").exists():
            self.result.best = self.checkpoints.load("best", ("score",))["score"]
        self.console.say(f"Resuming from step {saved['env_steps']:,}.")
        if self._evaluation:
            self.console.show_score(self.task.headline, self._evaluation)
        return progress["rows"]

    def execute(self) -> Result:
        self.tracker = Tracker(self.config, self.result, self.folder.about())
        files = []
        try:
            with self._stopping_cleanly():
                if self.result.initial is None:
                    self._begin()
                self.console.start(self.algo.num_timesteps, self.config.total_timesteps)
                self.algo.run(self.config.total_timesteps, self._at_boundary)
                files = self._end()
            self.result.status = "completed"
        except (_Stop, KeyboardInterrupt):
            self.result.status = "interrupted"
        except _Pruned:
            self.result.status = "pruned"
        except Exception as error:
            self.result.status, self.result.error = "failed", f"{type(error).__name__}: {error}"
            raise
        finally:
            self.console.stop()
            self.tracker.flush()
            self._write_result()
            self.tracker.finish(files)
        self.console.say(summary(self.result, self.tracker.where, self.watch.drift()))
        return self.result

    def _begin(self) -> None:
        if not self.algo.feed.reward.has_audience:
            self._evaluate_start(self.algo.agent)
        if self.algo.num_timesteps == 0:
            self._save_policy("initial")
            self._save()

    def _meanwhile(self) -> None:
        """In the middle of a rollout, where a stop must wait for the boundary."""
        with suppress(_Stop):
            self._stop_if_asked()
            self._catch_up_on_start()

    def _catch_up_on_start(self) -> None:
        if self.result.initial is None:
            with randomness.separate_stream(0):
                actor = actor_of(self.checkpoints.load("initial"), self.folder.path)
            self._evaluate_start(actor.to(next(self.algo.agent.parameters()).device))

    def _evaluate_start(self, actor: Actor) -> None:
        self.console.say("Evaluating the start policy.")
        self._film("before", start=actor)
        episodes, metrics = self._evaluate(start=actor)
        self.result.initial = summarize(episodes)
        if any(episode.capped for episode in episodes):
            self.console.say(
                f"Episodes that do not end are cut at eval.max_steps={self.config.eval.max_steps} in evaluation."
            )
        reward = self.algo.feed.reward
        if (
            reward.learned
            and not (reward.judges_endings or self.task.holds_last_state)
            and any(e.terminated for e in episodes)
        ):
            self.console.say(
                "Episodes of this env can end early, so the sign of a learned reward alone can teach the agent to end "
                "or prolong them."
                + " env.fixed_horizon=true makes all episodes equally long."
                * ("fixed_horizon" in self.config.env)
            )
        self._log(metrics, env_steps=0)

    def _at_boundary(self) -> None:
        """Between two rollouts."""
        config, total = self.config, self.config.total_timesteps
        self._stop_if_asked()
        if time.monotonic() - self._looked_at > SECONDS_BETWEEN_LOOKS:
            self._looked_at = time.monotonic()
            if self.folder.pruning_order.exists():
                raise _Pruned
        if config.video.every and self._is_due("video", config.video.every):
            self._film(f"step_{self.algo.num_timesteps:09d}")
        is_evaluation = self._is_due("eval", self._eval_interval)
        if self._is_due("log", config.log_every or total // 100) or is_evaluation or self.algo.feed.has_news:
            evaluation = self._evaluate(config.eval.n_episodes_during)[1] if is_evaluation else {}
            self._log(self._training_metrics() | evaluation)
        is_overdue = time.monotonic() - self._saved_at > config.checkpoint.every_seconds
        if self._is_due("checkpoint", config.checkpoint.every or total // 10) or is_overdue:
            self._save()
        self.console.progress(self.algo.num_timesteps)

    def _end(self) -> list[Path]:
        self.console.progress(self.algo.num_timesteps)
        self.console.stop()
        self._stop_if_asked()
        if not self.algo.feed.reward.ready:
            counts = ", ".join(f"{count} {name}" for name, count in self.algo.feed.reward.labels().items())
            cause = f"The teacher gave no usable label ({counts})" if counts else "The reward never became ready"
            raise RlfbError(f"{cause}, so nothing was trained.")
        self._catch_up_on_start()
        self.console.say("Evaluating the trained policy.")
        self._log(self._training_metrics())
        episodes, metrics = self._evaluate()
        self.result.final = summarize(episodes)
        traces = [episode.trace for episode in episodes if episode.trace]
        self.folder.write_episodes([episode.metrics for episode in episodes], traces[:KEPT_TRACES])
        if conclusion := self.task.conclude(self.folder.path, self.config.seed, traces):
            self.console.say(conclusion)
        self._log(metrics)
        final = self._save()
        self._film("after")
        self.algo.agent.export(self.folder.path)
        return [final, *self.folder.path.glob("*.safetensors")]

    def _is_due(self, job: str, every: int) -> bool:
        return self.algo.num_timesteps // max(every, 1) > self._last.get(job, 0) // max(every, 1)

    def _evaluate(self, n_episodes: int | None = None, start: Actor | None = None) -> tuple[list[Episode], Metrics]:
        """The policy as it is, or as it was at the `start`."""
        settings, headline = self.config.eval, self.task.headline
        actor, steps = (start, 0) if start else (self.algo.agent, self.algo.num_timesteps)
        episodes = evaluate(self.task, self.eval_envs, actor, settings, n_episodes, self._stop_if_asked)
        # Every evaluation begins with the same episodes, so the best one is chosen on those that all of them share.
        n_shared = min(settings.most_episodes, settings.n_episodes_during)
        evaluation, deciding = summarize(episodes), summarize(episodes[:n_shared])
        logged = {"eval": evaluation}
        if settings.validation_seed is not None:
            apart = settings.model_copy(update={"seed": settings.validation_seed})
            validation = evaluate(self.task, self.eval_envs, actor, apart, n_shared, self._stop_if_asked)
            logged["validation"] = deciding = summarize(validation)
        if self.task.is_external:
            self.eval_envs.close()
        if steps == self.algo.num_timesteps:
            self._evaluation, self._last["eval"] = evaluation, steps
        self.console.show_score(headline, evaluation)
        score = deciding.get(headline)
        by, value, judge = (headline, score, None) if score is not None else self._score_without_truth(steps)
        best, sign = self.result.best, -1 if by in self.task.lower_is_better else 1
        is_better = best is None or (by == best["by"] and sign * value >= sign * best["value"])
        if is_better or (steps and judge != self._judged_by):
            self.result.best, self._judged_by = {"env_steps": steps, "by": by, "value": value}, judge
            self._save_policy("best", actor, env_steps=steps, evaluation=evaluation, score=self.result.best)
        return episodes, {
            f"{split}/{k}": v for split, means in logged.items() for k, v in means.items() if v is not None
        }

    def _score_without_truth(self, steps: int) -> tuple[str, float, int | None]:
        """What `best` goes by where the env has no measure, the score, and the version of the reward that gave it.

        Scores from different versions do not compare, so each new one starts the choice afresh.
        """
        reward, history = self.algo.feed.reward, self.algo.feed.history
        if not (steps and reward.learned and reward.ready):
            return "recency", steps, None
        n_steps = min(JUDGED_STEPS, self._eval_interval)
        newest = history.at(*history.index(history.stop - math.ceil(n_steps / history.n_envs)))
        return "learned_reward", float(reward.score(newest).mean()), reward.version

    @property
    def _eval_interval(self) -> int:
        return max(self.config.eval.every or self.config.total_timesteps // 10, 1)

    def _faults(self) -> dict[str, int]:
        total = self._past_faults.copy()
        for envs in (self.algo.recorder.envs, self.eval_envs):
            total.update(envs.faults())
        return dict(total)

    def _film(self, name: str, start: Actor | None = None) -> None:
        path, settings = self.folder.videos / f"{name}.mp4", self.config.video
        actor, steps = (start, 0) if start else (self.algo.agent, self.algo.num_timesteps)
        self._last["video"] = self.algo.num_timesteps
        if self._can_film:
            try:
                limits = settings.n_episodes, settings.max_steps
                faults = video.record(path, self.task, actor, self.config.eval, *limits, self.algo.feed.reward)
                self._past_faults.update(faults)
                self.tracker.log_video(path, steps)
            except Exception as error:  # any renderer, failing in any way, is no reason to lose the run
                self._can_film = False
                log.warning(f"This run will have no videos: {error}")

    def _training_metrics(self) -> Metrics:
        faults = {f"faults/{name}": count for name, count in self._faults().items()}
        return self.algo.pop_metrics() | self.algo.feed.pop_metrics() | faults

    def _log(self, metrics: Metrics, env_steps: int | None = None) -> None:
        row = {
            "env_steps": self.algo.num_timesteps if env_steps is None else env_steps,
            "wall_seconds": round(time.monotonic() - self._started, 2),
            **metrics,
        }
        self._last["log"] = self.algo.num_timesteps
        self.metrics.log(row)
        self.tracker.log(row)
        self.watch.look()

    def _save_policy(self, name: str, actor: Actor | None = None, **more: Any) -> Path:
        steps = self.algo.num_timesteps
        parts = {"env_steps": steps, "evaluation": self._evaluation if self._last.get("eval") == steps else None}
        return self.checkpoints.save(
            name, actor or self.algo.agent, parts | {"deterministic": self.config.eval.deterministic} | more
        )

    def _save(self) -> Path:
        """Write `latest`, and the policy alone under its step. Returns the latter's path."""
        self._last["checkpoint"] = self.algo.num_timesteps
        self._write_result()
        progress = {
            "initial": self.result.initial,
            "wall_seconds": self.result.wall_seconds,
            "rows": self.metrics.rows,
            "last": self._last,
            "faults": self.result.faults,
            "has_same_judge": self._judged_by == self.algo.feed.reward.version,
        }
        self._save_policy(
            "latest",
            run=progress,
            algo=self.algo.state_dict(),
            feed=self.algo.feed.state_dict(),
            random=randomness.get_state(),
        )
        path = self._save_policy(f"step_{self.algo.num_timesteps:012d}")
        self.checkpoints.prune(self.config.checkpoint.keep)
        self._saved_at = time.monotonic()
        return path

    def _write_result(self) -> None:
        result = self.result
        result.env_steps, result.wall_seconds = self.algo.num_timesteps, round(time.monotonic() - self._started, 2)
        result.labels = dict.fromkeys(("asked", "answered", "tied", "skipped"), 0) | self.algo.feed.reward.labels()
        result.faults = self._faults()
        self.folder.write_result(result)

    def _stop_if_asked(self) -> None:
        if self._stop_asked:
            raise _Stop

    @contextmanager
    def _stopping_cleanly(self) -> Iterator[None]:
        """Ctrl-C or SIGTERM waits for the end of the rollout and saves. Another Ctrl-C stops at once."""

        def ask_to_stop(number: int, frame: object) -> None:
            if self._stop_asked and number == signal.SIGINT:  # Slurm's SIGTERM arrives twice
                raise KeyboardInterrupt
            self._stop_asked = True
            os.write(2, b"\nStopping at the next checkpoint. Press Ctrl-C again to stop without one.\n")

        is_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, ask_to_stop) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
        try:
            yield
        except _Stop:
            self._save()
            raise
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
