"""Envs whose pictures have the episode's bonus plotted beneath them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from rlfb.data.spaces import Obs, take
from rlfb.data.transitions import Transitions, obs_columns, sensed_columns
from rlfb.data.video import enlarged
from rlfb.protocols import Envs, Reward, Step, Watcher

LEAST_SIDE, PLOT_HEIGHT, STEPS_SHOWN = 240, 80, 160
PAPER, AXIS, INK = (250, 250, 250), (190, 190, 190), (0, 114, 178)


def plotted(values: list[float], width: int) -> np.ndarray:
    """The latest values, the newest at the right, on a scale that holds zero and all of the episode's."""
    image = Image.new("RGB", (width, PLOT_HEIGHT), PAPER)
    low, high = min([0.0, *values]), max([0.0, *values])
    top, per_unit, shown = 16, (PLOT_HEIGHT - 20) / (high - low or 1), values[-STEPS_SHOWN:]
    draw = ImageDraw.Draw(image)
    draw.line([(0, top + high * per_unit), (width, top + high * per_unit)], AXIS)
    places = np.linspace(0, width - 1, STEPS_SHOWN)[STEPS_SHOWN - len(shown) :]
    if values:
        draw.line([(x, top + (high - value) * per_unit) for x, value in zip(places, shown, strict=True)], INK, width=2)
        draw.text((4, 2), f"bonus {values[-1]:+.3g}", "black")
        draw.text((width - 4, 2), f"sum {sum(values):+.3g}", "black", anchor="ra")
    return np.asarray(image)


class _Watched:
    """One episode."""

    def __init__(self, watcher: Watcher, sense: Callable[[str], np.ndarray], senses: tuple[str, ...], obs: Obs) -> None:
        self._watcher, self._sense, self._obs = watcher, sense, obs
        self._sensed = {name: sense(name) for name in senses}
        self.bonuses: list[float] = []

    def see(self, action: np.ndarray, step: Step) -> None:
        columns = obs_columns("obs", self._obs) | obs_columns("next_obs", step.obs)
        columns |= {"action": action, "first": np.array([not self.bonuses])}
        columns |= {"terminated": step.terminated, "truncated": step.truncated}
        for name, before in self._sensed.items():
            self._sensed[name] = self._sense(name)
            columns |= sensed_columns(name, before, self._sensed[name])
        self.bonuses.append(float(self._watcher(Transitions(columns))[0]))
        self._obs = step.obs


class WithBonus(Envs):
    """For a reward that has a `watcher`."""

    def __init__(self, envs: Envs, reward: Reward) -> None:
        self._envs, self._reward = envs, reward
        self._episodes: dict[int, _Watched] = {}

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Obs:
        obs = self._envs.reset(rows, seeds)
        for i, row in enumerate(rows.tolist()):
            watcher, sense = self._reward.watcher(), partial(self._envs.sense, rows=np.array([row]))
            assert watcher
            self._episodes[row] = _Watched(watcher, sense, self._reward.senses, take(obs, [i]))
        return obs

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        step = self._envs.step(rows, actions)
        for i, row in enumerate(rows.tolist()):
            self._episodes[row].see(actions[[i]], Step(*(take(field, [i]) for field in step)))
        return step

    def render(self, row: int) -> np.ndarray:
        picture = enlarged(self._envs.render(row), LEAST_SIDE)
        return np.vstack([picture, plotted(self._episodes[row].bonuses, picture.shape[1])])
