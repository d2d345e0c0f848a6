"""`env=gym`: any Gymnasium env."""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import PositiveFloat, PositiveInt

from rlfb.data.cells import Visits
from rlfb.data.spaces import Obs, leaves
from rlfb.envs.mujoco import make_mujoco
from rlfb.envs.noisy_tv import TVSettings
from rlfb.envs.wrappers import FixedHorizon, FlatActions, FlatKeys
from rlfb.errors import ConfigError, RlfbError, suggest
from rlfb.protocols import POSITION, TRUE_REWARD, Envs, Metrics, Step, Task

_ARRAYS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete
_OLD_API = (
    "The env has the old Gym's interface. In Gymnasium, reset(seed, options) returns obs and info, "
    "and step returns obs, reward, terminated, truncated and info."
)


def _explain_old_api(error: Exception) -> None:
    """By its words, since Gymnasium's own wrappers meet it first."""
    if re.search(r"\(expected 5, got 4\)|reset\(\) got an unexpected keyword argument '(seed|options)'", str(error)):
        raise RlfbError(_OLD_API) from error


class GymEnvs(Envs):
    def __init__(self, envs: list[gymnasium.Env], cell_size: float | None = None) -> None:
        self.envs, self._space = envs, envs[0].observation_space
        self._visits = Visits(len(envs), cell_size) if cell_size else None
        self._infos: list[dict[str, Any]] = [{} for _ in envs]

    def _stack(self, observations: list[Any]) -> Obs:
        try:
            if isinstance(self._space, spaces.Dict):
                return {key: _stack([obs[key] for obs in observations], leaf) for key, leaf in self._space.items()}
            return _stack(observations, self._space)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise RlfbError(f"The env gave an observation that does not fit {self._space}: {error}") from error

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Obs:
        try:
            results = [self.envs[row].reset(seed=seed) for row, seed in zip(rows, seeds.tolist(), strict=True)]
        except TypeError as error:
            _explain_old_api(error)
            raise
        if not isinstance(results[0], tuple | list) or len(results[0]) != 2:
            raise RlfbError(_OLD_API)
        obs, infos = zip(*results, strict=True)
        self._keep(rows, infos)
        if self._visits:
            self._visits.start(rows, self.sense(POSITION, rows))
        return self._stack(list(obs))

    def _keep(self, rows: np.ndarray, infos: tuple[dict[str, Any], ...]) -> None:
        for row, info in zip(rows, infos, strict=True):
            self._infos[row] = info

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        try:
            results = [self.envs[row].step(action) for row, action in zip(rows, actions.copy(), strict=True)]
            obs, rewards, terminated, truncated, infos = zip(*results, strict=True)
        except ValueError as error:
            _explain_old_api(error)
            raise
        self._keep(rows, infos)
        if self._visits:
            self._visits.enter(rows, self.sense(POSITION, rows))
        return Step(
            self._stack(list(obs)),
            np.array(rewards, float).reshape(len(rows)),
            np.array(terminated, bool),
            np.array(truncated, bool),
        )

    def sense(self, name: str, rows: np.ndarray) -> np.ndarray:
        if name != POSITION:
            return np.array([self.envs[row].get_wrapper_attr("camera")() for row in rows])
        positions = np.array([self._infos[row].get(POSITION, ()) for row in rows], float)
        if positions.shape[1:] not in ((2,), (3,)) or not np.isfinite(positions).all():
            raise RlfbError('With env.cell_size, reset and step must put two or three numbers in info["position"].')
        return positions

    def metrics(self, row: int) -> Metrics:
        info = self._infos[row]
        metrics = {"success_rate": float(info["is_success"])} if "is_success" in info else {}
        return metrics | ({"coverage": float(len(self._visits.cells[row]))} if self._visits else {})

    def trace(self, row: int) -> dict[str, Any] | None:
        return self._visits.trace(row) if self._visits else None

    def render(self, row: int) -> np.ndarray:
        env = self.envs[row]
        frame: Any = env.render() if env.render_mode == "rgb_array" else None
        if not isinstance(frame, np.ndarray) or frame.ndim != 3:
            raise RlfbError("the env has no rgb_array render mode")
        return frame[:, :, :3].astype(np.uint8, copy=False)

    def close(self) -> None:
        for env in self.envs:
            env.close()


def _stack(observations: list[Any], space: Any) -> np.ndarray:
    return np.array(observations, space.dtype).reshape(len(observations), *space.shape)


class GymTask(Task):
    """`make_env(render)` gives a new env, in `rgb_array` mode if `render` and it has one.

    With a `cell_size`, the env's `info` must hold its `position`. One with a camera has `camera_space` and `camera()`.
    """

    backend = "gymnasium"
    batch = GymEnvs

    def __init__(
        self, make_env: Callable[[bool], gymnasium.Env], has_true_reward: bool = True, cell_size: float | None = None
    ) -> None:
        self._make_env, self.cell_size = make_env, cell_size
        if cell_size:
            self.headline, self.key_metrics = (self.headline, ("coverage",)) if has_true_reward else ("coverage", ())
        self.capabilities = (TRUE_REWARD,) if has_true_reward else ()
        with self._adapted(False) as env:
            self.observation_space, self.action_space = env.observation_space, env.action_space
            self.max_episode_steps = env.spec.max_episode_steps if env.spec else None
            self.fps = env.metadata.get("render_fps") or self.fps
            self.camera_space = env.get_wrapper_attr("camera_space") if env.has_wrapper_attr("camera_space") else None
        if problems := list(self._unsupported()):
            raise ConfigError(*problems)

    def _adapted(self, render: bool) -> gymnasium.Env:
        env = self._make_env(render)
        env = FlatKeys(env) if FlatKeys.is_needed(env.observation_space) else env
        return FlatActions(env) if FlatActions.is_needed(env.action_space) else env

    def _unsupported(self) -> Iterator[str]:
        if not leaves(self.observation_space):
            yield f"The env's observations, {self.observation_space}, are empty. Add some with env.wrappers."
        for name, leaf in leaves(self.observation_space).items():
            if not isinstance(leaf, _ARRAYS | spaces.MultiBinary):
                yield f"The env's {name} is a {type(leaf).__name__} space. Turn it into arrays with env.wrappers."
        if not isinstance(self.action_space, _ARRAYS):
            yield f"The env's actions are {self.action_space}. Turn them into arrays with env.wrappers."
        elif isinstance(self.action_space, spaces.Box) and not self.action_space.is_bounded():
            yield f"The env's actions, {self.action_space}, need finite bounds. Set them with env.wrappers."

    def make(self, n_envs: int, render: bool = False) -> GymEnvs:
        return self.batch([self._adapted(render) for _ in range(n_envs)], self.cell_size)


class GymSettings(TVSettings):
    id: str
    kwargs: dict[str, Any]
    wrappers: list[str | dict[str, Any]]
    max_episode_steps: PositiveInt | None
    fixed_horizon: bool
    true_reward: bool
    cell_size: PositiveFloat | None = None

    def trusted_keys(self) -> list[str]:
        return ["id"] * (":" in self.id) + ["wrappers"] * bool(self.wrappers)

    def wrap(self, env: gymnasium.Env) -> gymnasium.Env:
        for wrapper in self.wrappers:
            options = {"_target_": wrapper} if isinstance(wrapper, str) else dict(wrapper)
            target = str(options.pop("_target_", ""))
            if "." not in target and target not in gymnasium.wrappers.__all__:
                raise ConfigError(
                    f"env.wrappers: Gymnasium has no wrapper {target!r}. {suggest(target, gymnasium.wrappers.__all__)}"
                )
            try:
                env = resolve_name(target if "." in target else f"gymnasium.wrappers.{target}")(env, **options)
            except Exception as error:
                raise ConfigError(f"env.wrappers: {target} failed: {type(error).__name__}: {error}") from error
        env = self.with_tv(env)
        if self.fixed_horizon:
            if not (env.spec and env.spec.max_episode_steps):
                raise ConfigError("env.fixed_horizon=true needs a time limit. Set env.max_episode_steps.")
            env = FixedHorizon(env, env.spec.max_episode_steps)
        return env


def _make(settings: GymSettings, render: bool) -> gymnasium.Env:
    is_mujoco = "gymnasium.envs.mujoco" in str(getattr(gymnasium.registry.get(settings.id), "entry_point", ""))
    make: Callable[..., gymnasium.Env] = make_mujoco if is_mujoco else gymnasium.make
    kwargs: dict[str, Any] = {"max_episode_steps": settings.max_episode_steps, **settings.kwargs}
    env = make(settings.id, **kwargs)
    if render and env.render_mode is None and "rgb_array" in env.metadata.get("render_modes", ()):
        env.close()
        kwargs["render_mode"] = "rgb_array"
        env = make(settings.id, **kwargs)
    return settings.wrap(env)


def gym_task(settings: GymSettings) -> GymTask:
    return task_of(settings, lambda render: _make(settings, render))


def task_of(settings: GymSettings, make_env: Callable[[bool], gymnasium.Env]) -> GymTask:
    if settings.trusted_keys() and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # a user's own module is usually where they stand
    try:
        return GymTask(make_env, settings.true_reward, settings.cell_size)
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        hint = suggest(
            settings.id.rpartition(":")[2], gymnasium.registry, "For an env of your own, use env.id=module:Id."
        )
        if "ale_py" not in sys.modules and re.search("^ALE/|NoFrameskip", settings.id):
            hint = "For an Atari game, use env=atari."
        raise ConfigError(f"env.id={settings.id} is not a registered Gymnasium env. {hint}") from error
    except ConfigError:
        raise
    except Exception as error:
        given = f" with env.kwargs={settings.kwargs}" if settings.kwargs else ""
        raise ConfigError(f"env.id={settings.id} cannot be made{given}: {type(error).__name__}: {error}") from error
