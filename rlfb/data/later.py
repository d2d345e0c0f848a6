"""Settings that the first release did not have. At these values, a run is the same as one that lacks them."""

from collections.abc import Mapping
from typing import Any

LATER_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("init", "clip", "demonstrations", "n_episodes", "python", "sequence_length", "cell_size")),
    **dict.fromkeys(("validation_seed",)),
    **{"action_scale": "auto", "n_demonstration_pairs": 200},
    **{"clip_schedule": "constant", "clip_value": False, "bootstrap_time_limit": True},
    **{"adam_epsilon": 1e-5, "lstm_form": "sb3"},
    **{"step_timeout": 60, "reset_timeout": 600, "retries": 3, "max_memory_gb": 6},
    **{"noisy_tv": None, "tv_pictures": 30, "tv_action": None, "episode_per_life": False, "press_fire": False},
    **dict.fromkeys(("stop_accuracy", "crop_shares", "novelty_neighbour")),
    **{"min_updates": 0, "min_candidates": 0, "sparsity": 0, "n_crops": 1, "refit": False},
    **{"anneal": False, "unseen_ends": 0},
    **{"unlabelled_ratio": 0, "pseudo_label_confidence": 0.99, "updates_after_reset": 100},
    **{"uncertainty_bonus": 0, "uncertainty_decay": 1e-5, "recent_share": 0, "recent_steps": 10_000},
}
"""By the last part of the key, since in a mix a reward's keys stand under its name."""


def value_before(key: str) -> Any:
    """What stands for a key that a stored config lacks."""
    return LATER_SETTINGS.get(key.rpartition(".")[2])


def without_later_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """Nested or dotted settings, such that their digest stays the same from one release to the next."""
    return {
        key: without_later_defaults(value) if isinstance(value, Mapping) else value
        for key, value in values.items()
        if str(key).rpartition(".")[2] not in LATER_SETTINGS or value != value_before(str(key))
    }
