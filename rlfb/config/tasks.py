"""Building the task that an `env` section describes."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import gymnasium

from rlfb import registry
from rlfb.envs.gym import GymTask
from rlfb.errors import ConfigError
from rlfb.protocols import Task


def build_task(section: Mapping[str, Any]) -> Task:
    """Presets, validation and the run each ask for it, and an env can be slow to make, so the last few are kept."""
    component = registry.get("env", section["name"])
    return _build(
        component.factory, json.dumps({"name": component.name, **component.settings(section).model_dump(mode="json")})
    )


def forget_tasks() -> None:
    """In a notebook, an env can be defined anew between two runs."""
    _build.cache_clear()


@lru_cache(maxsize=4)
def _build(factory: object, section: str) -> Task:
    values = json.loads(section)
    built = registry.build("env", values)
    if isinstance(built, gymnasium.Env):
        built.close()
        return GymTask(lambda render: registry.build("env", values))
    if not isinstance(built, Task):
        raise ConfigError(
            f"env={values['name']} must give a gymnasium.Env or an rlfb.Task, not a {type(built).__name__}."
        )
    return built
