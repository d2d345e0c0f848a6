"""`env=atari`: the Arcade Learning Environment, with the usual preprocessing."""

from typing import Annotated, Any

import gymnasium
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit
from pydantic import Field, NonNegativeInt, PositiveInt

from rlfb.envs.gym import GymSettings, GymTask, task_of
from rlfb.errors import ConfigError
from rlfb.protocols import FIRST_TRAINING_SEED

FRAMES_PER_SECOND = 60
NOOP = 0


class AtariSettings(GymSettings):
    frame_skip: PositiveInt
    frame_stack: PositiveInt
    screen_size: Annotated[int, Field(ge=8, le=1024)]
    noop_max: NonNegativeInt
    episode_per_life: bool = False
    press_fire: bool = False


class Lives(gymnasium.Wrapper):
    """Begins each life with FIRE, or makes it an episode, or both.

    Only training's episodes are single lives. The reset after one carries on with its game, whatever the seed.
    """

    def __init__(self, env: gymnasium.Env, episode_per_life: bool, press_fire: bool) -> None:
        super().__init__(env)
        self._ale, meanings = env.get_wrapper_attr("ale"), env.get_wrapper_attr("get_action_meanings")()
        self._opening = (1, 2) if press_fire and meanings[1] == "FIRE" and len(meanings) > 2 else ()
        self._episode_per_life, self._is_between_lives = episode_per_life, False

    def _play(self, actions: tuple[int, ...], obs: Any, info: dict[str, Any]) -> tuple[Any, float, bool, bool, Any]:
        total, terminated, truncated = 0.0, False, False
        for action in actions:
            obs, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return obs, total, terminated, truncated, info

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._is_one_life = self._episode_per_life and (seed is None or seed >= FIRST_TRAINING_SEED)
        goes_on, self._is_between_lives = self._is_one_life and self._is_between_lives, False
        if goes_on:
            obs, _, terminated, truncated, info = self._play((NOOP, *self._opening), None, {})
        if not goes_on or terminated or truncated:
            obs, *_, info = self._play(self._opening, *self.env.reset(seed=seed, options=options))
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        before = self._ale.lives()
        obs, reward, terminated, truncated, info = self.env.step(action)
        # Some games show no lives for a few frames before they end.
        if terminated or truncated or not 0 < self._ale.lives() < before:
            return obs, reward, terminated, truncated, info
        if self._is_one_life:
            self._is_between_lives = True
            return obs, reward, True, False, info
        obs, more, terminated, truncated, info = self._play(self._opening, obs, info)
        return obs, float(reward) + more, terminated, truncated, info


def _make(settings: AtariSettings, render: bool) -> gymnasium.Env:
    options: dict[str, Any] = {"frameskip": 1, "obs_type": "grayscale", "render_mode": "rgb_array" if render else None}
    env = gymnasium.make(settings.id, disable_env_checker=True, **options | settings.kwargs)
    env = AtariPreprocessing(env, settings.noop_max, settings.frame_skip, settings.screen_size)
    if settings.episode_per_life or settings.press_fire:
        env = Lives(env, settings.episode_per_life, settings.press_fire)
    env = FrameStackObservation(env, settings.frame_stack)
    return settings.wrap(TimeLimit(env, settings.max_episode_steps) if settings.max_episode_steps else env)


def atari_task(settings: AtariSettings) -> GymTask:
    """An evaluation episode is a whole game, and the reward is its raw score."""
    try:
        import ale_py
    except ImportError as error:
        raise ConfigError("env=atari needs ale-py: pip install 'ale-py>=0.11', or rlfb's extra `atari`.") from error
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    if settings.id in gymnasium.registry and "ale_py" not in str(gymnasium.spec(settings.id).entry_point):
        raise ConfigError(f"env.id={settings.id} is not an Atari game, such as ALE/Pong-v5. Use env=gym for it.")
    task = task_of(settings, lambda render: _make(settings, render))
    task.fps = FRAMES_PER_SECOND / settings.frame_skip
    return task
