"""A run folder's config: whether to trust it, and what a resume may change in it."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from platformdirs import user_state_path
from pydantic import ValidationError

from rlfb import registry
from rlfb.config.schema import GROUPS
from rlfb.config.validate import Checked, validate
from rlfb.data.nested import flatten, merged, unflatten
from rlfb.errors import ConfigError, RlfbError

RESUME_MAY_CHANGE = (
    "total_timesteps",
    "device",
    "threads",
    "plugins",
    "log_every",
    "eval",
    "checkpoint",
    "video",
    "wandb",
)
HOW_PEOPLE_ANSWER = tuple(f".teacher_kwargs.{key}" for key in ("wait", "patience", "host", "port", "url", "video_dir"))
HOW_THE_GAME_IS_RUN = ("python", "step_timeout", "reset_timeout", "retries", "max_memory_gb")
"""Keys of real Minecraft and DeepMind Lab that do not change what happens in them."""
FILE_PLACES = (
    "reward.path",
    "reward.fixed.path",
    "reward.episodic_curiosity.path",
    "reward.model_dir",
    ".demonstrations",
)
"""A fixed reward model or the demonstrations may have moved; their reader checks that they are the same."""


def _mark(key: str, value: Any) -> Path:
    folder = Path(os.environ.get("RLFB_STATE_DIR") or user_state_path("rlfb")) / "trusted"
    return folder / hashlib.sha256(json.dumps([key, value], sort_keys=True).encode()).hexdigest()


def _sensitive_in(kind: str, name: str, values: Mapping[str, Any], at: str) -> dict[str, Any]:
    if not (component := registry.COMPONENTS[kind].get(name)):
        return {}
    settings = component.settings(values)
    found = {f"{at}.{key}": getattr(settings, key) for key in settings.trusted_keys()}
    for part in settings.parts():
        found |= _sensitive_in(part.kind, part.name, getattr(settings, part.values_key, {}), f"{at}.{part.values_key}")
    return found


def _sensitive(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that make rlfb import code, or send data elsewhere."""
    found = {"plugins": values.get("plugins"), "wandb.entity": values.get("wandb", {}).get("entity")}
    for group in GROUPS:
        found |= _sensitive_in(group, values[group]["name"], values[group], group)
    return {key: value for key, value in found.items() if value}


def remember_as_trusted(values: Mapping[str, Any]) -> None:
    """What a user has run themselves needs no permission when their run is opened later."""
    for key, value in _sensitive(values).items():
        with suppress(OSError):  # with a read-only home, they will be asked for --trust instead
            _mark(key, value).parent.mkdir(parents=True, exist_ok=True)
            _mark(key, value).touch()


def open_stored(
    values: Mapping[str, Any], folder: Path, trust: bool, typed: Sequence[str] = (), for_training: bool = True
) -> Checked:
    """Validate a stored config, after making sure that it imports nothing the user has not asked for."""
    for _ in ("before plugins are loaded", "and with the components that they register"):
        try:
            foreign = {k: v for k, v in _sensitive(values).items() if k not in typed and not _mark(k, v).exists()}
        except (KeyError, TypeError, AttributeError, ValidationError) as error:
            raise RlfbError(f"The config in {folder} is damaged: {error}") from error
        if foreign and not trust:
            listed = ", ".join(f"{key}={value}" for key, value in foreign.items())
            raise RlfbError(
                f"{folder} was not started by you here, and its config imports code or sends data: {listed}. "
                "If you trust it, add --trust (trust=true with resume=)."
            )
        registry.load_plugins(map(str, values.get("plugins") or ()))
    return validate(values, for_training)


def resumed(stored: Mapping[str, Any], folder: Path, overrides: Sequence[Override]) -> Checked:
    """The stored config with these overrides, if they leave it the same experiment."""
    typed = {f"{o.key_or_group}.name" if o.key_or_group in GROUPS else o.key_or_group: o.value() for o in overrides}
    trust = typed.pop("trust", False) is True
    if Path(str(typed.pop("hydra.run.dir", folder))).resolve() != folder.resolve():
        raise ConfigError("hydra.run.dir cannot be set with resume=: a run continues in its own folder.")
    values = merged(stored, unflatten(typed))
    before, after = flatten(stored), flatten(values)
    changed = [key for key in after if key not in before or before[key] != after[key]]
    has_engine = before.get("env.name") == "dmlab" or (before.get("env.python") and after["env.python"])
    problems = [
        f"{key.removesuffix('.name')} cannot change on resume, from {before.get(key)} to {after[key]}."
        for key in changed
        if key.partition(".")[0] not in RESUME_MAY_CHANGE
        and not key.endswith((".n_queries", *FILE_PLACES, *HOW_PEOPLE_ANSWER))
        and not (key.removeprefix("env.") in HOW_THE_GAME_IS_RUN and has_engine)
    ]
    if problems:
        raise ConfigError(*problems)
    checked = open_stored(values, folder, trust, list(typed))
    after = flatten(checked.config.model_dump())
    lowered = [key for key in changed if key.endswith(("total_timesteps", ".n_queries")) and after[key] < before[key]]
    if lowered:
        raise ConfigError(*(f"{key} can only grow on resume, but the run has {key}={before[key]}." for key in lowered))
    return checked
