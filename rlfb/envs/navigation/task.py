"""`env=navigation`."""

from collections.abc import Sequence

import numpy as np

from rlfb.data.groups import Group
from rlfb.envs.navigation.simulated import TASTES, Driver
from rlfb.envs.navigation.simulator import NavigationEnvs, NavigationSettings, action_space
from rlfb.errors import ConfigError
from rlfb.protocols import SCRIPTED_PLAYER, TRUE_REWARD, Envs, Panel, Player, Task


class Navigation(Task):
    backend = "2d"
    headline = "success_rate"
    key_metrics = ("collision_rate", "min_dist_human", "spl", "time")
    lower_is_better = (
        *("collision_rate", "timeout_rate", "length", "time", "steps", "episode_length"),
        *("angle_accumulation", "area_under_path", "turning_points"),
    )
    capabilities = (TRUE_REWARD, SCRIPTED_PLAYER)
    cell_size = 0.5
    tastes = TASTES
    instruction = "The robot drives to the green goal, past the person in orange. Which path do you prefer?"
    views = ("top_down", "first_person")
    notice = "Navigation is running in rlfb's own 2D simulator, not in iGibson."

    def __init__(self, settings: NavigationSettings) -> None:
        if conflicts := list(settings.conflicts("env")):
            raise ConfigError(*conflicts)
        self.settings, self.max_episode_steps = settings, settings.max_episode_steps
        self.observation_space, self.action_space = settings.observation_space(), action_space()
        self.fps = 2 / settings.step_seconds  # videos play at twice the real speed

    def make(self, n_envs: int, render: bool = False) -> NavigationEnvs:
        return NavigationEnvs(self.settings, n_envs)

    def scripted_player(self, envs: Envs, rng: np.random.Generator) -> Player:
        assert isinstance(envs, NavigationEnvs)
        return Driver(len(envs.steps), self.settings.positive_turns_right, rng)

    @staticmethod
    def panels(groups: Sequence[Group]) -> list[Panel]:
        from rlfb.envs.navigation.panels import panels

        return panels(groups)
