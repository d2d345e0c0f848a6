"""Recording a policy's episodes as demonstrations."""

from contextlib import closing
from pathlib import Path

import numpy as np

from rlfb.config.schema import EvalSettings
from rlfb.data.demonstrations import Recorded, write_demonstrations
from rlfb.data.spaces import Obs, take
from rlfb.data.transitions import obs_columns
from rlfb.policies.actor import Actor
from rlfb.protocols import FIRST_TRAINING_SEED, Envs, Step, Task
from rlfb.training.evaluation import play, start_seeds
from rlfb.training.randomness import separate_stream


class _Tapped(Envs):
    """Notes what goes in and out of each env since the last reset."""

    def __init__(self, envs: Envs) -> None:
        self._envs = envs

    def _note(self, rows: np.ndarray, columns: dict[str, np.ndarray]) -> None:
        for name, values in columns.items():
            for row, value in zip(rows, values, strict=True):
                self._noted[row].setdefault(name, []).append(np.array(value))

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Obs:
        self._noted: list[dict[str, list[np.ndarray]]] = [{} for _ in rows]
        self._note(rows, obs_columns("obs", obs := self._envs.reset(rows, seeds)))
        return obs

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        step = self._envs.step(rows, actions)
        outcome = {"actions": actions, "rewards": step.reward.astype(float), "terminated": step.terminated}
        lost = self._envs.lost(rows)
        good = slice(None) if lost is None else ~lost
        self._note(rows[good], take(obs_columns("obs", step.obs) | outcome, good))
        return step

    def render(self, row: int) -> np.ndarray:
        return self._envs.render(row)

    def episodes(self) -> list[Recorded]:
        episodes = []
        while self._noted:
            columns = {name: np.stack(values) for name, values in self._noted.pop(0).items()}
            if "actions" not in columns:  # the env failed in its first step
                continue
            actions, terminated, rewards = (columns.pop(name) for name in ("actions", "terminated", "rewards"))
            episodes.append(Recorded(columns, actions, bool(terminated[-1]), rewards))
        return episodes


def demonstrate(path: Path, task: Task, actor: Actor, settings: EvalSettings, n_episodes: int) -> list[Recorded]:
    """The episodes start as training's do, so that an imitator is not tested on what it was shown."""
    seeds, episodes = start_seeds(settings, n_episodes) + FIRST_TRAINING_SEED, []
    with separate_stream(settings.seed), closing(task.make(min(n_episodes, settings.n_envs))) as envs:
        tapped = _Tapped(envs)
        for start in range(0, n_episodes, settings.n_envs):
            for _ in play(
                tapped, actor, seeds[start : start + settings.n_envs], settings.deterministic, settings.max_steps
            ):
                pass
            episodes += tapped.episodes()
    write_demonstrations(path, episodes, task.observation_space, task.action_space)
    return episodes
