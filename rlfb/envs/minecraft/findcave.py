"""`env=minerl_findcave`."""

from typing import Literal

import numpy as np

from rlfb.envs.minecraft.voxel.player import ScriptedPlayer
from rlfb.envs.minecraft.voxel.simulator import TICKS_PER_SECOND, VoxelEnvs, VoxelSettings
from rlfb.errors import ConfigError
from rlfb.policies.vpt.actions import agent_space
from rlfb.protocols import MINERL_ACTIONS, SCRIPTED_PLAYER, TRUE_REWARD, Envs, Player, Task


class FindCaveSettings(VoxelSettings):
    backend: Literal["auto", "voxel", "minerl"]


class FindCave(Task):
    backend = "voxel"
    headline = "success_rate"
    instruction = "Which player is closer to being inside a cave? Caves are grey stone; black dents are not caves."
    holds_last_state = True
    capabilities = (TRUE_REWARD, MINERL_ACTIONS, SCRIPTED_PLAYER)
    notice = "This is not Minecraft: FindCave is running in rlfb's own small voxel world (env.backend=voxel)."

    def __init__(self, settings: FindCaveSettings) -> None:
        if settings.backend == "minerl":
            raise ConfigError("env.backend=minerl: this release cannot drive real Minecraft. Use env.backend=voxel.")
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
