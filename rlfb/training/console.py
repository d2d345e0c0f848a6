"""What a run prints: notices, progress and the closing summary."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from tqdm import tqdm

from rlfb.config.schema import Config
from rlfb.data.drift import Drift
from rlfb.data.folder import Evaluation, Result
from rlfb.data.text import number
from rlfb.protocols import Reward, Task
from rlfb.training.evaluation import Episode

SECONDS_BETWEEN_LINES = 15
_BEST_BY = {"learned_reward": "chosen by the learned one", "recency": "only the newest"}

tqdm.set_lock(threading.RLock())  # its own is shared among processes, and a killed run would leave it behind


class Console(logging.Handler):
    """A bar on a terminal, and plain lines elsewhere or when `prefix` tells parallel jobs apart."""

    def __init__(self, prefix: str = "") -> None:
        super().__init__(logging.WARNING)
        self._prefix, self._score = prefix, ""
        self._bar: tqdm | None = None
        self._start_steps = self._total = 0
        self._started = self._last_line = time.monotonic()

    def say(self, text: str) -> None:
        if text:
            tqdm.write("\n".join(self._prefix + line for line in text.splitlines()))
            sys.stdout.flush()

    @contextmanager
    def showing_warnings(self) -> Iterator[Self]:
        logging.getLogger("rlfb").addHandler(self)
        try:
            yield self
        finally:
            logging.getLogger("rlfb").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self.say(f"Warning: {record.getMessage()}")

    def start(self, env_steps: int, total: int) -> None:
        self._start_steps, self._total, self._started = env_steps, total, time.monotonic()
        if sys.stdout.isatty() and not self._prefix:
            shape = "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} steps, {remaining} left{postfix}"
            self._bar = tqdm(
                total=total,
                initial=env_steps,
                file=sys.stdout,
                unit_scale=True,
                bar_format=shape,
                postfix=self._score,
                smoothing=0,
                dynamic_ncols=True,
            )

    def show_score(self, name: str, evaluation: Evaluation) -> None:
        value = evaluation.get(name)
        self._score, self._last_line = "" if value is None else f"{name} {number(value)}", 0
        if self._bar is not None:
            self._bar.set_postfix_str(self._score)

    def progress(self, env_steps: int) -> None:
        now, env_steps = time.monotonic(), min(env_steps, self._total)
        if self._bar is not None:
            self._bar.update(env_steps - self._bar.n)
        elif now - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line, done = now, env_steps - self._start_steps
            left = tqdm.format_interval((now - self._started) * (self._total - env_steps) / done) if done else "?"
            line = f"{env_steps / self._total:4.0%}  {env_steps:,}/{self._total:,} steps, {left} left, {self._score}"
            self.say(line.rstrip(", "))

    def stop(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def heading(result: Result) -> str:
    lines = [result.notice] if result.notice else []
    if result.simulated:
        lines.append("The reward model is fitted to a simulated teacher, so this run says nothing about real people.")
    choices = f"algo={result.algo} reward={result.reward}" + f" condition={result.condition}" * bool(result.condition)
    return "\n".join([*lines, f"{result.env_id or result.env}: {choices} seed={result.seed}, in {result.path}"])


def advice(config: Config, task: Task, reward: Reward, episodes: list[Episode]) -> str:
    """What the start policy's episodes show the user should know, if anything."""
    lines = []
    if any(episode.capped for episode in episodes):
        lines.append(f"Episodes that do not end are cut at eval.max_steps={config.eval.max_steps} in evaluation.")
    sign_matters = reward.learned and not (reward.judges_endings or task.holds_last_state)
    if sign_matters and any(episode.terminated for episode in episodes):
        lines.append(
            "Episodes of this env can end early, so the sign of a learned reward alone can teach the agent to end "
            "or prolong them."
            + " env.fixed_horizon=true makes all episodes equally long."
            * ("fixed_horizon" in config.env)
        )
    return "\n".join(lines)


def summary(result: Result, tracked_at: str | None, drift: Drift | None = None) -> str:
    lines = [
        f"{result.status.capitalize()} after {result.env_steps:,} steps in {tqdm.format_interval(result.wall_seconds)}."
    ]
    if result.initial and result.final:
        lines.append(f"  {'':20}{'before':>10}{'after':>10}")
        for name in result.final:
            lines.append(f"  {name:20}{number(result.initial.get(name)):>10}{number(result.final[name]):>10}")
    if result.labels.get("asked"):
        lines.append(
            f"Labels from the teacher {result.teacher}: "
            + ", ".join(f"{n} {name}" for name, n in result.labels.items())
        )
    elif n_seeded := result.labels.get("seeded"):
        lines.append(f"Labels: {n_seeded} given at the start, and none asked for.")
    if faults := [f"{count} {name.replace('_', ' ')}" for name, count in result.faults.items() if count]:
        lines.append(f"Faults: {', '.join(faults)}")
    if result.best and (by := _BEST_BY.get(result.best["by"])):
        lines.append(f"There is no true reward, so the best checkpoint (step {result.best['env_steps']:,}) is {by}.")
    if drift:
        lines.append(f"Warning: The reward may be hacked: {drift}.")
    lines.append(f"Run folder: {result.path}")
    if videos := [
        str(path) for name in ("before", "after") if (path := result.path / "videos" / f"{name}.mp4").exists()
    ]:
        lines.append(f"Videos: {', '.join(videos)}")
    if tracked_at:
        lines.append(f"W&B: {tracked_at}")
    if result.status == "interrupted":
        lines.append(f"To carry on: rlfb train resume={result.path}")
    return "\n".join(lines)
