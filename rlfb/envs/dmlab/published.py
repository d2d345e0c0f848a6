"""The set-up of Savinov et al., "Episodic Curiosity through Reachability" (ICLR 2019)."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from rlfb.protocols import EPISODES_PER_SEED, FIRST_TRAINING_SEED

FRAMES_PER_SECOND = 60

# Yaw, pitch, strafe, move, fire, jump, crouch.
_CONTROLS = {
    "forward": (0, 0, 0, 1, 0, 0, 0),
    "back": (0, 0, 0, -1, 0, 0, 0),
    "strafe_left": (0, 0, -1, 0, 0, 0, 0),
    "strafe_right": (0, 0, 1, 0, 0, 0, 0),
    "left": (-20, 0, 0, 0, 0, 0, 0),
    "right": (20, 0, 0, 0, 0, 0, 0),
    "forward_left": (-20, 0, 0, 1, 0, 0, 0),
    "forward_right": (20, 0, 0, 1, 0, 0, 0),
    "fire": (0, 0, 0, 0, 1, 0, 0),
    "idle": (0, 0, 0, 0, 0, 0, 0),
}
_ALL = list(_CONTROLS)
_SETS = {
    "default": _ALL[:9],
    "nofire": _ALL[:8],
    "defaultwithidle": _ALL,
    "withidle": [*_ALL[:6], "idle"],
    "small": ["forward", "left", "right"],
    "smallwithback": ["forward", "back", "left", "right"],
}
ACTION_SETS = {name: [_CONTROLS[action] for action in actions] for name, actions in _SETS.items()}
ActionSet = Literal["default", "nofire", "defaultwithidle", "withidle", "small", "smallwithback"]


class Scenario(NamedTuple):
    level: str
    seconds: int | None = None
    options: Mapping[str, str] = {}
    has_reward: bool = True
    action_set: ActionSet = "default"
    is_fixed: bool = False
    """Whether its script has no maze settings, and ignores `episodeLengthSeconds`."""


_FOLDER = "contributed/dmlab30/"
_GOALS = Scenario(f"{_FOLDER}explore_goal_locations_large", 120)
SCENARIOS = {
    "sparse": _GOALS,
    "verysparse": _GOALS._replace(options={"minGoalDistance": "10"}),
    "sparseplusdoors": Scenario(f"{_FOLDER}explore_obstructed_goals_large", 120),
    "dense1": Scenario(f"{_FOLDER}rooms_keys_doors_puzzle", 60, is_fixed=True),
    "dense2": Scenario(f"{_FOLDER}rooms_collect_good_objects_train", 60, is_fixed=True),
    "noreward": _GOALS._replace(has_reward=False),
    "norewardnofire": _GOALS._replace(has_reward=False, action_set="nofire"),
}


def mixer_seed(episode_seed: int) -> int:
    """The engine's `mixerSeed`, which gives training, the test set and validation levels of their own."""
    if episode_seed >= FIRST_TRAINING_SEED:
        return 0x3D23BE66
    return 0x600D5EED if episode_seed < EPISODES_PER_SEED else 0x2B79ED94
