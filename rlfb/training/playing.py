"""One episode of one env, outside training and evaluation."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from rlfb.data.spaces import Obs
from rlfb.data.transitions import obs_columns
from rlfb.protocols import Envs, Task

Columns = dict[str, np.ndarray]


def play(envs: Envs, seed: int, max_steps: int, act: Callable[[Obs, np.ndarray], np.ndarray]) -> Iterator[Columns]:
    """The first observation, then each step with the observation after it. `act` is given `obs` and `first`."""
    rows = np.zeros(1, int)
    obs = envs.reset(rows, rows + seed)
    yield obs_columns("obs", obs)
    for t in range(max_steps):
        action = act(obs, np.array([t == 0]))
        obs, reward, terminated, truncated = envs.step(rows, action)
        if np.any(envs.lost(rows)):
            return
        yield obs_columns("obs", obs) | {"action": action, "env_reward": reward.astype(np.float32)}
        if terminated[0] or truncated[0]:
            return


def play_randomly(task: Task, envs: Envs, seed: int, max_steps: int) -> Iterator[Columns]:
    task.action_space.seed(seed)
    return play(envs, seed, max_steps, lambda obs, first: np.array([task.action_space.sample()]))


def joined(played: Iterable[Columns]) -> Columns:
    """Observations have one row more than the other columns."""
    parts = list(played)
    return {name: np.concatenate([part[name] for part in parts if name in part]) for name in parts[-1]}
