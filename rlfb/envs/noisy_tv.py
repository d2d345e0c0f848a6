"""The noisy TV: a screen in a corner of an env's pictures that is always new, and has nothing to do with the task."""

from functools import lru_cache
from typing import Any, Literal

import cv2
import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import NonNegativeInt, PositiveInt

from rlfb.data.spaces import is_image
from rlfb.errors import ConfigError
from rlfb.registry import Settings

Kind = Literal["image", "noise", "image_action", "noise_action"]

_STREAM = 0x7F  # keeps the TV's draws apart from those of an env that has the same seed
_CANVAS = 128


@lru_cache(maxsize=512)
def picture(number: int, height: int, width: int, n_channels: int = 3) -> np.ndarray:
    """A still life of shapes on a cloudy ground, [H, W, 3 or 1]. The number alone decides what it shows."""
    rng = np.random.default_rng([_STREAM, number])

    def clouds(side: int, n_colours: int) -> np.ndarray:
        coarse = rng.normal(size=(side, side, n_colours))
        return np.atleast_3d(cv2.resize(coarse, (_CANVAS, _CANVAS), interpolation=cv2.INTER_CUBIC))

    canvas = np.clip(rng.uniform(40, 215, 3) + 40 * clouds(3, 3), 0, 255).astype(np.uint8)
    for size in np.sort(rng.uniform(0.05, 0.4, rng.integers(4, 12)))[::-1] * _CANVAS:
        centre, colour = rng.uniform(0, _CANVAS, 2), rng.integers(256, size=3).tolist()
        if rng.random() < 0.5:
            box = (centre.tolist(), (size * rng.uniform(0.6, 2, 2)).tolist(), rng.uniform(0, 180))
            cv2.ellipse(canvas, box, colour, cv2.FILLED, cv2.LINE_AA)
        else:
            corners = (centre + rng.uniform(-size, size, (5, 2))).astype(np.int32)
            cv2.fillConvexPoly(canvas, cv2.convexHull(corners), colour, cv2.LINE_AA)
    shaded = np.clip(canvas + sum(clouds(side, 1) * 32 / side**0.5 for side in (4, 12, 36)), 0, 255).astype(np.uint8)
    shown = cv2.resize(shaded, (width, height), interpolation=cv2.INTER_AREA)
    return shown if n_channels == 3 else cv2.cvtColor(shown, cv2.COLOR_RGB2GRAY)[..., None]


def _corner(image: np.ndarray, is_stack: bool = False) -> np.ndarray:
    """A view of the lower right quarter of an image in any layout of `is_image`, as [frames, H, W, 3 or 1]."""
    if image.ndim == 2:
        frames = image[None, ..., None]
    elif image.ndim == 3:
        planes = image if np.argmin(image.shape) == 0 else np.moveaxis(image, 2, 0)
        is_colour = len(planes) == 3 and not (is_stack and planes is image)
        frames = np.moveaxis(planes, 0, 2)[None] if is_colour else planes[..., None]
    else:
        frames = image
    return frames[:, frames.shape[1] // 2 :, frames.shape[2] // 2 :, : 3 if frames.shape[3] >= 3 else 1]


class NoisyTV(gymnasium.Wrapper):
    """Covers the lower right quarter of each image in the observation, of `render()` and of any `camera()`.

    `image` shows one of `n_pictures` and `noise` shows static, drawn again at each step. The `_action` kinds start
    black, and are drawn again only by the action `switch` (the last, if None), which also keeps its effect on the env.
    In stacked frames, each shows what was on at its time.
    """

    def __init__(self, env: gymnasium.Env, kind: Kind, n_pictures: int = 30, switch: int | None = None) -> None:
        super().__init__(env)
        self._is_noise, self._n_pictures = kind.startswith("noise"), n_pictures
        self._switch = self._checked(kind, switch) if kind.endswith("_action") else None
        self._is_stack = env.has_wrapper_attr("stack_size")  # three grey frames have the shape of one in colour
        self._rng = np.random.default_rng()
        space = env.observation_space
        self._screens: dict[str | None, np.ndarray] = {
            key: _corner(np.zeros(leaf.shape or (), np.uint8), self._is_stack).copy()
            for key, leaf in (space.items() if isinstance(space, spaces.Dict) else [(None, space)])
            if is_image(leaf)
        }
        if not self._screens:
            raise ConfigError(f"env.noisy_tv={kind} needs uint8 images, but the env's observations are {space}.")
        if env.has_wrapper_attr("camera_space"):
            self.camera = lambda: self._shown_in(env.get_wrapper_attr("camera")())

    def _checked(self, kind: Kind, switch: int | None) -> int:
        actions = self.env.action_space
        if not isinstance(actions, spaces.Discrete):
            raise ConfigError(
                f"env.noisy_tv={kind} needs discrete actions, but the env's are {actions}. "
                f"Use env.noisy_tv={kind.removesuffix('_action')}."
            )
        first, last = int(actions.start), int(actions.start + actions.n) - 1
        if switch is not None and not first <= switch <= last:
            raise ConfigError(f"env.tv_action={switch} is not one of the env's actions, {first} to {last}.")
        return last if switch is None else switch

    def _draw(self) -> None:
        number = int(self._rng.integers(self._n_pictures))
        for screen in self._screens.values():
            shape = screen.shape[1:]
            screen[-1] = (
                self._rng.integers(255, size=shape, dtype=np.uint8) if self._is_noise else picture(number, *shape)
            )

    def _covered(self, obs: Any) -> Any:
        parts = {None: obs} if None in self._screens else dict(obs)
        for key, screen in self._screens.items():
            parts[key] = np.array(parts[key])  # the env may keep the array that it gave
            _corner(parts[key], self._is_stack)[:] = screen
        return parts.get(None, parts)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = np.random.default_rng([seed, _STREAM])
        if self._switch is None:
            self._draw()
        for screen in self._screens.values():
            screen[:] = screen[-1] if self._switch is None else 0
        return self._covered(obs), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        for screen in self._screens.values():
            screen[:-1] = screen[1:]
        if self._switch is None or action == self._switch:
            self._draw()
        return self._covered(obs), reward, terminated, truncated, info

    def _shown_in(self, frame: np.ndarray) -> np.ndarray:
        frame = frame.copy()
        corner, shown = _corner(frame), next(iter(self._screens.values()))[-1]
        stretched = np.atleast_3d(cv2.resize(shown, corner.shape[2:0:-1], interpolation=cv2.INTER_NEAREST))
        corner[:] = stretched[..., : corner.shape[3]]
        return frame

    def render(self) -> Any:
        frame: Any = self.env.render()
        return self._shown_in(frame) if isinstance(frame, np.ndarray) and frame.ndim == 3 else frame


class TVSettings(Settings):
    """The keys of every env that can have a noisy TV."""

    noisy_tv: Kind | None = None
    tv_pictures: PositiveInt = 30
    tv_action: NonNegativeInt | None = None

    def with_tv(self, env: gymnasium.Env) -> gymnasium.Env:
        return NoisyTV(env, self.noisy_tv, self.tv_pictures, self.tv_action) if self.noisy_tv else env

    def unused(self, task: Any) -> dict[str, str]:
        kind = self.noisy_tv or "null"
        is_used = {"tv_pictures": kind.startswith("image"), "tv_action": kind.endswith("_action")}
        return super().unused(task) | {key: f"env.noisy_tv is {kind}" for key in is_used if not is_used[key]}
