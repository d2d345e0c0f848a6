"""Reinforcement learning from feedback."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium
from gymnasium.envs.registration import WrapperSpec

if TYPE_CHECKING:
    from rlfb.data.folder import Result
    from rlfb.errors import ConfigError, RlfbError
    from rlfb.policies.vpt.files import load_vpt
    from rlfb.protocols import Reward, RunContext, Task
    from rlfb.registry import register
    from rlfb.rewards.preference.stored import load_reward_model
    from rlfb.rewards.preference.teachers import Choice, Teacher
    from rlfb.training.launch import train
    from rlfb.training.stored import load_policy

__version__ = "0.4.0"
__all__ = [
    "Choice",
    "ConfigError",
    "Result",
    "Reward",
    "RlfbError",
    "RunContext",
    "Task",
    "Teacher",
    "load_policy",
    "load_reward_model",
    "load_vpt",
    "register",
    "train",
]

# Imported on first use, so that `import rlfb` and `--help` do not wait for torch.
_HOMES = {
    "errors": ["ConfigError", "RlfbError"],
    "policies.vpt.files": ["load_vpt"],
    "protocols": ["Reward", "RunContext", "Task"],
    "registry": ["register"],
    "rewards.preference.stored": ["load_reward_model"],
    "rewards.preference.teachers": ["Choice", "Teacher"],
    "data.folder": ["Result"],
    "training.launch": ["train"],
    "training.stored": ["load_policy"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"rlfb.{module}"), name)
    raise AttributeError(f"module 'rlfb' has no attribute {name!r}")


gymnasium.register("rlfb/VoxelFindCave-v0", entry_point="rlfb.envs.minecraft.voxel.gym_view:VoxelFindCaveEnv")
gymnasium.register("rlfb/Navigation-v0", entry_point="rlfb.envs.navigation.gym_view:NavigationEnv")
gymnasium.register(
    "rlfb/Tiles-v0",
    entry_point="rlfb.envs.tiles.gym_view:TilesEnv",
    max_episode_steps=25,
    additional_wrappers=(WrapperSpec("WinIsNoTimeout", "rlfb.envs.tiles.gym_view:WinIsNoTimeout", {}),),
)
