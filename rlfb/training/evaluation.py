"""Playing a policy on fixed start states, apart from training."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rlfb.config.schema import EvalSettings
from rlfb.data.folder import Evaluation
from rlfb.data.spaces import take
from rlfb.errors import RlfbError
from rlfb.policies.actor import Actor, select
from rlfb.protocols import EPISODES_PER_SEED, FAULT_RATE, TRUE_REWARD, Envs, Metrics, Step, Task
from rlfb.training.randomness import separate_stream


def start_seeds(settings: EvalSettings, n_episodes: int) -> np.ndarray:
    """Episode i starts the same way in every evaluation of every run that shares `eval.seed`."""
    return settings.seed * EPISODES_PER_SEED + np.arange(n_episodes)


def play(
    envs: Envs, actor: Actor, seeds: np.ndarray, deterministic: bool, max_steps: int
) -> Iterator[tuple[np.ndarray, Step | None]]:
    """One episode per seed, side by side. Yields the rows still playing after the reset, and after each step."""
    rows, state = np.arange(len(seeds)), None
    obs = envs.reset(rows, seeds)
    yield rows, None
    for t in range(max_steps):
        actions, state = actor.act(obs, np.full(len(rows), t == 0), state, deterministic)
        step = envs.step(rows, actions)
        yield rows, step
        obs, playing = step.obs, np.flatnonzero(~(step.terminated | step.truncated))
        if not len(playing):
            return
        if len(playing) < len(rows):
            rows, obs, state = rows[playing], take(obs, playing), select(state, playing)


class Episode(NamedTuple):
    metrics: Metrics
    terminated: bool
    capped: bool
    """Whether evaluation stopped it at `eval.max_steps`."""
    trace: dict[str, Any] | None


def evaluate(
    task: Task,
    envs: Envs,
    actor: Actor,
    settings: EvalSettings,
    n_episodes: int | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> list[Episode]:
    """Play `n_episodes`, by default the full evaluation, in waves of `settings.n_envs`."""
    step_budget = settings.auto_steps if n_episodes is None and settings.n_episodes == "auto" else math.inf
    episodes: list[Episode] = []
    all_seeds = start_seeds(settings, n_episodes or settings.most_episodes)
    with separate_stream(settings.seed):
        for start in range(0, len(all_seeds), settings.n_envs):
            if step_budget <= 0:
                break
            seeds = all_seeds[start : start + settings.n_envs]
            returns, lengths, last_rewards, terminated, truncated, lost = np.zeros((6, len(seeds)))
            for rows, step in play(envs, actor, seeds, settings.deterministic, settings.max_steps):
                on_step()
                if step is not None:
                    returns[rows] += step.reward
                    lengths[rows] += 1
                    last_rewards[rows], terminated[rows], truncated[rows] = step.reward, step.terminated, step.truncated
                    if (is_lost := envs.lost(rows)) is not None:
                        lost[rows] = is_lost
            step_budget -= lengths[lost == 0].sum()
            if not np.isfinite(returns).all():
                raise RlfbError("The env's reward is NaN or infinite in an evaluation episode.")
            if task.holds_last_state and task.max_episode_steps:
                returns += terminated * last_rewards * (task.max_episode_steps - lengths)
            for row in range(len(seeds)):
                metrics = {"true_return": float(returns[row])} if TRUE_REWARD in task.capabilities else {}
                metrics |= envs.metrics(row) | {"episode_length": float(lengths[row])}
                if lost[row]:  # it says nothing of the policy
                    metrics |= dict.fromkeys(metrics.keys() - {FAULT_RATE}, math.nan)
                trace = envs.trace(row) if len(episodes) < task.n_traces else None
                episodes.append(Episode(metrics, bool(terminated[row]), not (terminated[row] or truncated[row]), trace))
    return episodes


def summarize(episodes: list[Episode]) -> Evaluation:
    """Each metric's mean over the episodes that it applies to. `true_return` is None where the env has none."""
    names = dict.fromkeys(name for episode in episodes for name in episode.metrics)
    # An env that reports success only when it happens has failed in the episodes where it said nothing.
    columns = {name: np.array([episode.metrics.get(name, 0.0) for episode in episodes]) for name in names}
    means = {name: None if np.isnan(column).all() else float(np.nanmean(column)) for name, column in columns.items()}
    return {"true_return": None, **means, "n_episodes": len(episodes)}
