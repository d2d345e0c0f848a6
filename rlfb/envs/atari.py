"""`env=atari`: the Arcade Learning Environment, with the usual preprocessing."""

from typing import Annotated, Any

import gymnasium
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit
from pydantic import Field, NonNegativeInt, PositiveInt

from rlfb.envs.gym import GymSettings, GymTask, task_of
from rlfb.errors import ConfigError

FRAMES_PER_SECOND = 60


class AtariSettings(GymSettings):
    frame_skip: PositiveInt
    frame_stack: PositiveInt
    screen_size: Annotated[int, Field(ge=8, le=1024)]
    noop_max: NonNegativeInt


def _make(settings: AtariSettings, render: bool) -> gymnasium.Env:
    options: dict[str, Any] = {"frameskip": 1, "obs_type": "grayscale", "render_mode": "rgb_array" if render else None}
    env = gymnasium.make(settings.id, disable_env_checker=True, **options | settings.kwargs)
    env = AtariPreprocessing(env, settings.noop_max, settings.frame_skip, settings.screen_size)
    env = FrameStackObservation(env, settings.frame_stack)
    return settings.wrap(TimeLimit(env, settings.max_episode_steps) if settings.max_episode_steps else env)


def atari_task(settings: AtariSettings) -> GymTask:
    """An episode is a whole game, and the reward is its raw score."""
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
