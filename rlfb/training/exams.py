"""A run's evaluations and videos: made on the spot, or by a sidecar while training goes on, with the same results."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import closing
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rlfb import registry
from rlfb.config.schema import Config
from rlfb.config.tasks import build_task
from rlfb.policies.actor import Actor, restore_actor
from rlfb.protocols import TRUE_REWARD, Envs, Reward, Task
from rlfb.training import machine, video
from rlfb.training.evaluation import Episode, evaluate
from rlfb.training.randomness import separate_stream
from rlfb.training.sidecar import Sidecar

log = logging.getLogger(__name__)

SIDECAR_REPAYS_STEPS = 10_000
"""A shorter run would end before its sidecar had started."""
MOST_OPEN = 8
"""Training waits for a sidecar that is so many exams behind."""


class Exam(NamedTuple):
    """What is to be done with the policy of one moment."""

    env_steps: int
    seconds: float
    """Into the run."""
    policy: dict[str, Any]
    """A snapshot."""
    n_episodes: int | None = None
    """To evaluate; None is the full evaluation."""
    video: str | None = None
    """With a name, it is filmed instead."""

    @property
    def is_full(self) -> bool:
        """Whether it is the evaluation before or after training."""
        return not (self.n_episodes or self.video)

    @property
    def is_periodic(self) -> bool:
        return not (self.is_full or self.video in ("before", "after"))


class Outcome(NamedTuple):
    episodes: list[Episode]
    validation: list[Episode]
    why_no_video: str | None
    faults: dict[str, int]
    """Of the examiner's envs, so far."""


class Examiner:
    def __init__(self, config: Config, task: Task, videos: Path, on_step: Callable[[], None] = lambda: None) -> None:
        self._config, self._task, self._videos, self._on_step = config, task, videos, on_step
        self._envs: Envs | None = None
        self._film_faults = Counter[str]()

    def __call__(self, exam: Exam, actor: Actor | None = None, reward: Reward | None = None) -> Outcome:
        """`actor` is the exam's policy, if that is at hand. A video plots the `reward`, if that is a bonus."""
        with separate_stream(self._config.eval.seed):
            actor = actor or restore_actor(exam.policy)
            if exam.video:
                return Outcome([], [], self._film(exam.video, actor, reward), self.faults())
            return Outcome(*self._evaluate(actor, exam.n_episodes), None, self.faults())

    def _evaluate(self, actor: Actor, n_episodes: int | None) -> tuple[list[Episode], list[Episode]]:
        settings, validation = self._config.eval, []
        self._envs = self._envs or self._task.make(
            min(settings.n_envs, max(settings.most_episodes, settings.n_episodes_during))
        )
        episodes = evaluate(self._task, self._envs, actor, settings, n_episodes, self._on_step)
        if settings.validation_seed is not None:
            apart = settings.model_copy(update={"seed": settings.validation_seed})
            validation = evaluate(self._task, self._envs, actor, apart, settings.n_shared, self._on_step)
        if self._task.is_external:
            self._envs.close()
        return episodes, validation

    def _film(self, name: str, actor: Actor, reward: Reward | None) -> str | None:
        path, limits = self._videos / f"{name}.mp4", (self._config.video.n_episodes, self._config.video.max_steps)
        try:
            self._film_faults.update(video.record(path, self._task, actor, self._config.eval, *limits, reward))
        except Exception as error:  # any renderer, failing in any way, is no reason to lose the run
            return str(error) or type(error).__name__
        return None

    def faults(self) -> dict[str, int]:
        total = self._film_faults.copy()
        total.update(self._envs.faults() if self._envs else {})
        return dict(total)

    def close(self) -> None:
        if self._envs:
            self._envs.close()


def _examiner_in_sidecar(config: Config, videos: Path) -> closing[Examiner]:
    torch.set_num_threads(1)
    registry.load_plugins(config.plugins)
    return closing(Examiner(config, build_task(config.env), videos))


def sidecar_pays(config: Config, task: Task, actor: Actor, remaining_steps: int) -> bool:
    """Whether a sidecar would save time, and give the very numbers that this process would."""
    has_spare_core = machine.job_cores() > 1
    computes_alike = torch.get_num_threads() == 1 and actor.device.type == "cpu"
    # Without a measure of the env's own, the best checkpoint is chosen by the reward as it is at that moment.
    has_measure = TRUE_REWARD in task.capabilities or task.headline != "true_return"
    is_long = remaining_steps >= SIDECAR_REPAYS_STEPS
    return has_spare_core and computes_alike and has_measure and is_long and not task.is_external


class Exams:
    """Outcomes come back in the order of asking, whoever made them."""

    def __init__(self, examiner: Examiner, reward: Reward, while_waiting: Callable[[], None]) -> None:
        self._examiner, self._reward, self._while_waiting = examiner, reward, while_waiting
        self._sidecar: Sidecar | None = None
        self._sidecar_faults: dict[str, int] = {}
        self._open: deque[tuple[Exam, Outcome | futures.Future[Outcome]]] = deque()

    def start_sidecar(self, config: Config, videos: Path) -> None:
        self._sidecar = Sidecar(partial(_examiner_in_sidecar, config, videos.resolve()))

    def ask(self, exam: Exam, actor: Actor, here: bool = False) -> None:
        """`actor` is the exam's policy. With `here`, this process does the work, and now."""
        exam = deepcopy(exam) if self._sidecar else exam  # training goes on before the outcome is taken
        plots_bonus = exam.video and self._reward.watcher()
        if self._sidecar and not (here or plots_bonus):
            self._open.append((exam, self._sidecar.submit(exam)))
        else:
            self._open.append((exam, self._examiner(exam, actor, self._reward)))

    def finished(self, wait: bool) -> Iterator[tuple[Exam, Outcome]]:
        """Those that are ready, or with `wait`, all."""
        while self._open:
            exam, outcome = self._open[0]
            if isinstance(outcome, futures.Future):
                if not (outcome.done() or wait or len(self._open) > MOST_OPEN):
                    return
                while not outcome.done():
                    self._while_waiting()
                    futures.wait([outcome], 0.05)
                outcome = self._from_sidecar(exam, outcome)
            self._open.popleft()
            yield exam, outcome

    def _from_sidecar(self, exam: Exam, future: futures.Future[Outcome]) -> Outcome:
        try:
            outcome = future.result()
        except EOFError, OSError, futures.CancelledError:
            if self._sidecar:
                log.warning("The process that evaluates beside training has ended, so evaluation goes on in this one.")
                self.close()
            return self._examiner(exam)
        self._sidecar_faults = outcome.faults
        return outcome

    def unfinished(self) -> list[Exam]:
        return [exam for exam, _ in self._open]

    def faults(self) -> dict[str, int]:
        total = Counter(self._sidecar_faults)
        total.update(self._examiner.faults())
        return dict(total)

    def close(self) -> None:
        if self._sidecar:
            self._sidecar.close()
            self._sidecar = None
