"""One run, from its first evaluation to its summary."""

import logging
import secrets
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from rlfb.config.stored import remember_as_trusted
from rlfb.config.validate import Checked
from rlfb.data.folder import Evaluation, Result, RunFolder
from rlfb.data.guarded import reading
from rlfb.data.secrets import without_secrets
from rlfb.errors import RlfbError
from rlfb.policies.actor import Actor
from rlfb.protocols import KEPT_TRACES, Host, Metrics
from rlfb.training import console, randomness
from rlfb.training.assemble import assemble
from rlfb.training.best import Best
from rlfb.training.checkpoints import Checkpoints, step_name
from rlfb.training.evaluation import Episode, summarize
from rlfb.training.exams import Exam, Examiner, Exams, Outcome, sidecar_pays
from rlfb.training.failures import check_finite, explaining
from rlfb.training.journal import Journal, new_result
from rlfb.training.signals import signals_calling
from rlfb.training.stored import actor_of

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS = 0.02


class _Stop(BaseException):
    """Leaves the training loop at a moment when a checkpoint is consistent."""


class _Pruned(BaseException):
    """Leaves it without a checkpoint."""


def _video_name(env_steps: int) -> str:
    return f"step_{env_steps:09d}"


def run(
    checked: Checked, folder: RunFolder, overrides: list[str] | None, prefix: str = "", sidecar: bool = False
) -> Result:
    """Start a run from these overrides, or with None, carry on the one in the folder.

    With `sidecar`, a second process evaluates and films, where that saves time.
    """
    with ExitStack() as cleanup:
        cleanup.enter_context(folder.locked())
        screen = cleanup.enter_context(console.Console(prefix).showing_warnings())
        return _Run(checked, folder, overrides, screen, cleanup).execute(sidecar)


class _Run:
    def __init__(
        self,
        checked: Checked,
        folder: RunFolder,
        overrides: list[str] | None,
        screen: console.Console,
        cleanup: ExitStack,
    ) -> None:
        self.config, self.task = config, task = checked.config, checked.task
        self.folder, self.console, self.checkpoints = folder, screen, Checkpoints(folder.checkpoints)
        started = self._saved_at = self._looked_at = time.monotonic()
        self._stop_asked, self._can_film = False, config.video.n_episodes > 0
        if overrides is not None:
            folder.claim()
        saved = self.checkpoints.to_resume() if overrides is None else None
        self.result = new_result(checked, folder.path)
        screen.say(console.heading(self.result))

        host = Host(screen.say, lambda: self._stop_asked, self._meanwhile)
        self.algo = assemble(checked, folder.path, cleanup, saved, host)
        examiner = cleanup.enter_context(closing(Examiner(config, task, folder.videos, self._stop_if_asked)))
        self.exams = cleanup.enter_context(closing(Exams(examiner, self.algo.feed.reward, self._stop_if_asked)))
        self.best = Best(task, self.algo.feed, config.eval_interval)
        self._last: dict[str, int] = {}
        """The env step at which each periodic job was last begun."""
        self._evaluations: dict[int, Evaluation | None] = {}
        """By env step."""
        self._unasked: list[tuple[Exam, Actor]] = []
        """Those that were unfinished at the checkpoint of a resume."""
        self._past_faults = Counter[str]()
        """From before a resume."""
        with reading(f"the checkpoint in {folder.path}"):
            rows, seconds = self._restore(saved) if saved else ([], 0.0)

        values = config.model_dump(mode="json")
        remember_as_trusted(values)
        folder.write_config(values)
        if overrides is not None:
            folder.create(secrets.token_hex(5), overrides)
        self.journal = Journal(checked, folder, self.result, rows, started - seconds)

    # The run, in the order in which things happen.

    def execute(self, sidecar: bool) -> Result:
        model_files = []
        try:
            model_files = self._train(sidecar)
            self.result.status = "completed"
        except _Stop, KeyboardInterrupt:
            self.result.status = "interrupted"
        except _Pruned:
            self.result.status = "pruned"
        except Exception as error:
            self.result.status, self.result.error = "failed", without_secrets(f"{type(error).__name__}: {error}")
            raise
        finally:
            self.console.stop()
            self._note_progress()
            self.journal.close(model_files)
        self.console.say(console.summary(self.result, self.journal.tracker.where, self.journal.watch.drift()))
        return self.result

    def _train(self, sidecar: bool) -> list[Path]:
        with explaining(self.folder.path, self.algo.agent), signals_calling(self._ask_to_stop):
            try:
                self._begin(sidecar)
                self.algo.run(self.config.total_timesteps, self._at_boundary)
                return self._end()
            except _Stop:
                self._save()
                raise

    def _begin(self, sidecar: bool) -> None:
        steps, total = self.algo.num_timesteps, self.config.total_timesteps
        self._note_progress()
        self.journal.write()
        if sidecar and sidecar_pays(self.config, self.task, self.algo.agent, total - steps):
            self.exams.start_sidecar(self.config, self.folder.videos)
        is_fresh = self.result.initial is None and steps == 0
        if not self.algo.feed.reward.has_audience:
            self._examine_start(self.algo.agent if is_fresh else None)
        while self._unasked:
            self.exams.ask(*self._unasked[0])
            del self._unasked[0]
        self._collect()
        if is_fresh:
            self._save_policy("initial", self._exam())
            self._save()
        self.console.start(steps, total)

    def _at_boundary(self) -> None:
        """Between two rollouts."""
        config, steps, total = self.config, self.algo.num_timesteps, self.config.total_timesteps
        self._stop_if_asked()
        if time.monotonic() - self._looked_at > SECONDS_BETWEEN_LOOKS:
            self._looked_at = time.monotonic()
            if self.folder.pruning_order.exists():
                raise _Pruned
        if config.video.every and self._is_due("video", config.video.every):
            self._film(_video_name(steps))
            self._last["video"] = steps
        if is_evaluation := self._is_due("eval", config.eval_interval):
            self.exams.ask(self._exam(n_episodes=config.eval.n_episodes_during), self.algo.agent)
            self._last["eval"] = steps
        if is_evaluation or self._is_due("log", config.log_every or total // 100) or self.algo.feed.has_news:
            self._log_training()
        self._collect()
        is_overdue = time.monotonic() - self._saved_at > config.checkpoint.every_seconds
        if self._is_due("checkpoint", config.checkpoint.every or total // 10) or is_overdue:
            self._save()
        self.console.progress(steps)

    def _end(self) -> list[Path]:
        """Returns the files of the trained models."""
        reward = self.algo.feed.reward
        self.console.progress(self.algo.num_timesteps)
        self.console.stop()
        self._stop_if_asked()
        if not reward.ready:
            counts = ", ".join(f"{count} {name}" for name, count in reward.labels().items())
            cause = f"The teacher gave no usable label ({counts})" if counts else "The reward never became ready"
            raise RlfbError(f"{cause}, so nothing was trained.")
        self._examine_start()
        self.console.say("Evaluating the trained policy.")
        self._log_training()
        self._film("after")
        self.exams.ask(self._exam(), self.algo.agent, here=True)  # while a sidecar films
        self._collect(wait=True)
        self._last["eval"] = self._last["video"] = self.algo.num_timesteps
        final = self._save()
        self.algo.agent.export(self.folder.path)
        return [final, *self.folder.path.glob("*.safetensors")]

    def _is_due(self, job: str, every: int) -> bool:
        return self.algo.num_timesteps // max(every, 1) > self._last.get(job, 0) // max(every, 1)

    def _log_training(self) -> None:
        check_finite(self.algo.agent)
        faults = {f"faults/{name}": count for name, count in self._faults().items()}
        self.journal.log(self.algo.num_timesteps, self.algo.pop_metrics() | self.algo.feed.pop_metrics() | faults)
        self._last["log"] = self.algo.num_timesteps

    def _ask_to_stop(self) -> None:
        self._stop_asked = True

    def _stop_if_asked(self) -> None:
        if self._stop_asked:
            raise _Stop

    # Evaluations and videos: asking for them, and taking in their outcomes.

    def _exam(self, **what: Any) -> Exam:
        """Of the policy as it is now, whose tensors it shares."""
        check_finite(self.algo.agent)
        return Exam(self.algo.num_timesteps, self.journal.seconds, self.algo.agent.snapshot(), **what)

    def _film(self, name: str) -> None:
        if self._can_film:
            self.exams.ask(self._exam(video=name), self.algo.agent)

    def _examine_start(self, actor: Actor | None = None) -> None:
        """Unless that has been asked for. Without an `actor`, the start policy comes from its checkpoint."""
        if self.result.initial is None and not any(exam.is_full for exam in self.exams.unfinished()):
            self.console.say("Evaluating the start policy.")
            actor = actor or self._actor_of(self.checkpoints.load("initial"))
            exam = Exam(0, self.journal.seconds, actor.snapshot())
            if self._can_film:
                self.exams.ask(exam._replace(video="before"), actor)
                self._collect()
            self.exams.ask(exam, actor)

    def _meanwhile(self) -> None:
        """In the middle of a rollout, where a stop must wait for the boundary."""
        with suppress(_Stop):
            self._stop_if_asked()
            self._examine_start()
            self._collect()

    def _collect(self, wait: bool = False) -> None:
        for exam, outcome in self.exams.finished(wait):
            if not exam.video:
                self._take_evaluation(exam, outcome)
            elif not outcome.why_no_video:
                self.journal.tracker.log_video(self.folder.videos / f"{exam.video}.mp4", exam.env_steps)
            elif self._can_film:
                self._can_film = False
                log.warning(f"This run will have no videos: {outcome.why_no_video}")
        self.journal.metrics.write()

    def _take_evaluation(self, exam: Exam, outcome: Outcome) -> None:
        steps, episodes = exam.env_steps, outcome.episodes
        evaluation = self._evaluations[steps] = summarize(episodes)
        self.console.show_score(self.task.headline, evaluation)
        if exam.is_full and steps == 0:
            self.result.initial = evaluation
            self.console.say(console.advice(self.config, self.task, self.algo.feed.reward, episodes))
        elif exam.is_full:
            self._conclude(evaluation, episodes)
        # Every evaluation begins with the same episodes, so the best one is chosen on those that all of them share.
        deciding = summarize(outcome.validation or episodes[: self.config.eval.n_shared])
        if self.best.is_beaten_by(steps, deciding):
            self._save_policy("best", exam, score=self.best.score)
        for name in [step_name(steps), *["initial"] * (steps == 0)]:
            if self.checkpoints.path(name).exists():  # it was saved before its evaluation was known
                self._save_policy(name, exam)
        splits = {"eval": evaluation} | ({"validation": deciding} if outcome.validation else {})
        metrics = {f"{split}/{k}": v for split, means in splits.items() for k, v in means.items() if v is not None}
        self.journal.log(steps, metrics, exam.seconds)

    def _conclude(self, evaluation: Evaluation, episodes: list[Episode]) -> None:
        self.result.final, traces = evaluation, [episode.trace for episode in episodes if episode.trace]
        self.folder.write_episodes([episode.metrics for episode in episodes], traces[:KEPT_TRACES])
        self.console.say(self.task.conclude(self.folder.path, self.config.seed, traces))

    # Checkpoints.

    def _faults(self) -> dict[str, int]:
        total = self._past_faults.copy()
        for source in (self.algo.recorder.envs, self.exams):
            total.update(source.faults())
        return dict(total)

    def _note_progress(self) -> None:
        self.result.best = self.best.score
        self.journal.note_progress(self.algo.num_timesteps, self.algo.feed.reward, self._faults())

    def _policy_parts(self, exam: Exam) -> dict[str, Any]:
        parts = {"env_steps": exam.env_steps, "policy": exam.policy, "deterministic": self.config.eval.deterministic}
        return parts | {"evaluation": self._evaluations.get(exam.env_steps)}

    def _save_policy(self, name: str, exam: Exam, **more: Any) -> Path:
        return self.checkpoints.save(name, self._policy_parts(exam) | more)

    def _save(self) -> Path:
        """Write `latest`, and the policy alone under its step. Returns the latter's path."""
        now = self._exam()
        self._last["checkpoint"] = now.env_steps
        self._note_progress()
        self.journal.write()
        progress = {
            "initial": self.result.initial,
            "wall_seconds": self.result.wall_seconds,
            "rows": self.journal.metrics.rows,
            "last": self._last,
            "faults": self.result.faults,
            "has_same_judge": self.best.has_same_judge,
            "exams": [
                self._policy_parts(exam) | {"seconds": exam.seconds, "is_video": bool(exam.video)}
                for exam in (*self.exams.unfinished(), *(exam for exam, _ in self._unasked))
                if exam.is_periodic
            ],
        }
        algo, feed = self.algo.state_dict(), self.algo.feed.state_dict()
        path = self._save_policy(step_name(now.env_steps), now)  # first, since a resume would not write it again
        self._save_policy("latest", now, run=progress, algo=algo, feed=feed, random=randomness.get_state())
        self.checkpoints.prune(self.config.checkpoint.keep)
        self._saved_at = time.monotonic()
        return path

    def _actor_of(self, checkpoint: dict[str, Any]) -> Actor:
        with randomness.separate_stream(0):
            return actor_of(checkpoint, self.folder.path).to(self.algo.agent.device)

    def _restore(self, saved: dict[str, Any]) -> tuple[list[Metrics], float]:
        """Take up the run's own part of a checkpoint. Returns the metrics logged up to it, and the seconds spent."""
        progress = saved["run"]
        self.result.initial, self._last = progress["initial"], progress["last"]
        self._evaluations[saved["env_steps"]] = saved["evaluation"]
        for stored in progress.get("exams", []):
            exam = Exam(stored["env_steps"], stored["seconds"], stored["policy"], self.config.eval.n_episodes_during)
            exam = exam._replace(n_episodes=None, video=_video_name(exam.env_steps)) if stored["is_video"] else exam
            self._unasked.append((exam, self._actor_of(stored)))
        self._past_faults.update(progress.get("faults", {}))
        if self.checkpoints.path("best").exists():
            self.best.restore(self.checkpoints.load("best", ("score",))["score"], progress.get("has_same_judge", False))
        self.console.say(f"Resuming from step {saved['env_steps']:,}.")
        if saved["evaluation"]:
            self.console.show_score(self.task.headline, saved["evaluation"])
        return progress["rows"], float(progress["wall_seconds"])
