"""`env=minerl_findcave`: the real game if `env.python` names MineRL's interpreter, or else the voxel world."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import model_validator

from rlfb.data.demonstrations import ActionScale
from rlfb.data.episodes import Episodes
from rlfb.envs.minecraft.game import tasks
from rlfb.envs.minecraft.game.recordings import find_recordings
from rlfb.envs.minecraft.game.settings import GameSettings
from rlfb.envs.minecraft.settings import TICKS_PER_SECOND
from rlfb.envs.minecraft.voxel.player import ScriptedPlayer
from rlfb.envs.minecraft.voxel.simulator import VoxelEnvs, VoxelSettings
from rlfb.errors import ConfigError
from rlfb.policies.vpt.actions import agent_space
from rlfb.protocols import MINERL_ACTIONS, SCRIPTED_PLAYER, TRUE_REWARD, Envs, Player, Task

_VOXEL_SIZES = {"max_episode_steps": 200, "resolution": 64}
_GAME_SIZES = {"max_episode_steps": tasks.FindCave.step_limit, "resolution": 128}


def _is_real(backend: object, python: object) -> bool:
    return backend == "minerl" or (backend == "auto" and python is not None)


class FindCaveSettings(VoxelSettings, GameSettings):
    backend: Literal["auto", "voxel", "minerl"]

    @model_validator(mode="before")
    @classmethod
    def _sizes_of_the_backend(cls, values: dict[str, Any]) -> dict[str, Any]:
        sizes = _GAME_SIZES if _is_real(values.get("backend"), values.get("python")) else _VOXEL_SIZES
        return values | {key: size for key, size in sizes.items() if values.get(key) is None}

    def unused(self, task: Any) -> dict[str, str]:
        ours, theirs = (GameSettings, VoxelSettings) if task.is_external else (VoxelSettings, GameSettings)
        return dict.fromkeys(theirs.model_fields.keys() - ours.model_fields.keys(), f"the backend is {task.backend}")


class VoxelFindCave(Task):
    backend = "voxel"
    headline = "success_rate"
    instruction = "Which player is closer to being inside a cave? Caves are grey stone; black dents are not caves."
    holds_last_state = True
    cell_size = 2
    capabilities = (TRUE_REWARD, MINERL_ACTIONS, SCRIPTED_PLAYER)
    notice = "This is not Minecraft: FindCave is running in rlfb's own small voxel world (env.backend=voxel)."

    def __init__(self, settings: FindCaveSettings) -> None:
        if conflicts := settings.conflicts("env"):
            raise ConfigError(*conflicts)
        self.settings = settings
        self.observation_space, self.action_space = settings.observation_space(), agent_space()
        self.max_episode_steps = settings.max_episode_steps
        self.fps = 2 * TICKS_PER_SECOND / settings.ticks_per_step  # videos play at twice the game's speed

    def make(self, n_envs: int, render: bool = False) -> VoxelEnvs:
        return VoxelEnvs(self.settings, n_envs)

    def scripted_player(self, envs: Envs, rng: np.random.Generator) -> Player:
        assert isinstance(envs, VoxelEnvs)
        return ScriptedPlayer(envs, rng)

    def demonstrations(self, path: Path, n_episodes: int | None = None, action_scale: ActionScale = "auto") -> Episodes:
        if any(video.with_suffix(".jsonl").exists() for video in find_recordings(path)):
            raise ConfigError(
                f"{path} holds recordings of real Minecraft, but this is the voxel world. Set env.python."
            )
        return super().demonstrations(path, n_episodes, action_scale)


def find_cave(settings: FindCaveSettings) -> Task:
    if not _is_real(settings.backend, settings.python):
        return VoxelFindCave(settings)
    return tasks.FindCave(tasks.BasaltSettings(**settings.model_dump(include=set(tasks.BasaltSettings.model_fields))))
