"""The four tasks of the MineRL BASALT competition."""

from pathlib import Path
from typing import Literal

from rlfb.data.demonstrations import ActionScale
from rlfb.data.episodes import Episodes
from rlfb.envs.minecraft.game.envs import GameEnvs
from rlfb.envs.minecraft.game.recordings import Recordings, find_recordings
from rlfb.envs.minecraft.game.settings import HOW_TO_INSTALL, GameSettings
from rlfb.envs.minecraft.settings import TICKS_PER_SECOND
from rlfb.errors import ConfigError
from rlfb.policies.vpt.actions import agent_space
from rlfb.protocols import FAULT_RATE, MINERL_ACTIONS, Task


class BasaltSettings(GameSettings):
    backend: Literal["auto", "minerl"]


class Basalt(Task):
    """Building it starts nothing."""

    env_id: str
    step_limit: int
    backend = "minerl"
    fps = TICKS_PER_SECOND
    key_metrics = ("esc_rate", "episode_length")
    lower_is_better = ("death_rate", FAULT_RATE)
    holds_last_state = is_external = True
    capabilities = (MINERL_ACTIONS,)
    notice = "This is real Minecraft, through MineRL (env.backend=minerl). It has no true reward."

    def __init__(self, settings: BasaltSettings) -> None:
        if settings.python is None:
            raise ConfigError(
                f"Real Minecraft ({self.env_id}) needs env.python: an interpreter that has MineRL 1.0. {HOW_TO_INSTALL}"
            )
        if (steps := settings.max_episode_steps) > self.step_limit:
            raise ConfigError(f"env.max_episode_steps={steps}, but MineRL ends this task after {self.step_limit}.")
        self.settings, self.max_episode_steps = settings, settings.max_episode_steps
        self.observation_space, self.action_space = settings.observation_space(), agent_space()

    def make(self, n_envs: int, render: bool = False) -> GameEnvs:
        return GameEnvs(self.settings, self.env_id, self.step_limit, n_envs)

    def demonstrations(self, path: Path, n_episodes: int | None = None, action_scale: ActionScale = "auto") -> Episodes:
        if stems := find_recordings(path):
            return Recordings(stems[:n_episodes], self.settings.resolution)
        return super().demonstrations(path, n_episodes, action_scale)


class FindCave(Basalt):
    env_id, step_limit = "MineRLBasaltFindCave-v0", 3600
    instruction = "Which player is closer to being inside a cave? Digging down from the surface is not allowed."


class Waterfall(Basalt):
    env_id, step_limit = "MineRLBasaltMakeWaterfall-v0", 6000
    instruction = "Which player does more towards making a waterfall, and then taking a good view of it?"


class AnimalPen(Basalt):
    env_id, step_limit = "MineRLBasaltCreateVillageAnimalPen-v0", 6000
    instruction = "Which player does more towards a gated pen by a house, with two animals of one kind? Harm nothing."


class BuildHouse(Basalt):
    env_id, step_limit = "MineRLBasaltBuildVillageHouse-v0", 14400
    instruction = "Which player does more towards a house in the village's style, and a tour of it? Harm nothing."
