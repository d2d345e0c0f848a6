"""A run folder's config: whether to trust it, and what a resume may change in it."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override

from rlfb import registry
from rlfb.config.schema import GROUPS
from rlfb.config.validate import Checked, validate
from rlfb.data.files import leads_out
from rlfb.data.guarded import reading
from rlfb.data.identity import INCIDENTAL
from rlfb.data.nested import flatten, merged, unflatten
from rlfb.data.text import printable
from rlfb.data.trust import is_trusted, remember
from rlfb.errors import ConfigError, RlfbError

RESUME_MAY_CHANGE = (*INCIDENTAL, "total_timesteps", "eval")
HOW_PEOPLE_ANSWER = tuple(f".teacher_kwargs.{key}" for key in ("wait", "patience", "host", "port", "url", "video_dir"))
HOW_THE_GAME_IS_RUN = ("python", "step_timeout", "reset_timeout", "retries", "max_memory_gb")
"""Keys of real Minecraft, DeepMind Lab and ViZDoom that do not change what happens in them."""
FILE_PLACES = (
    "reward.path",
    "reward.fixed.path",
    "reward.episodic_curiosity.path",
    "reward.model_dir",
    ".demonstrations",
)
"""A fixed reward model or the demonstrations may have moved; their reader checks that they are the same."""


def _may_name_something(value: Any) -> bool:
    """Whether it holds text that could be a path, an address or a `module:name`, rather than a plain word."""
    if isinstance(value, Mapping | list):
        return any(map(_may_name_something, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str | bytes) and not re.fullmatch(r"[\w-]*", str(value))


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
    if _may_name_something(kwargs := values["env"].get("kwargs")):  # what an env does with them is up to it
        found["env.kwargs"] = kwargs
    for group in GROUPS:
        found |= _sensitive_in(group, values[group]["name"], values[group], group)
    return {key: value for key, value in found.items() if value}


def remember_as_trusted(values: Mapping[str, Any]) -> None:
    """What a user has run themselves needs no permission when their run is opened later."""
    for key, value in _sensitive(values).items():
        remember(key, value)


def _refuse_links(folder: Path) -> None:
    """Training writes and deletes in the folder and those in it, and uploads from them. W&B's own links lie deeper."""
    for path in chain(folder.glob("*"), folder.glob("*/*")):
        if leads_out(path, folder):
            raise RlfbError(
                printable(f"{path} is a link to {path.readlink()}, outside the run folder. ")
                + "If training may write there, add trust=true."
            )


def open_stored(
    values: Mapping[str, Any], folder: Path, trust: bool, typed: Sequence[str] = (), for_training: bool = True
) -> Checked:
    """Validate a stored config, after making sure that it imports nothing the user has not asked for."""
    path = folder / "config.yaml"
    if for_training and not trust:
        _refuse_links(folder)
    for _ in ("before plugins are loaded", "and with the components that they register"):
        with reading(path):
            foreign = {k: v for k, v in _sensitive(values).items() if k not in typed and not is_trusted(k, v)}
            plugins = [str(plugin) for plugin in values.get("plugins") or ()]
        if foreign and not trust:
            listed = printable(", ".join(f"{key}={value}" for key, value in foreign.items()))
            raise RlfbError(
                f"{folder} was not started by you here, and its config imports code or sends data: {listed}. "
                "If you trust it, add --trust (trust=true with resume=)."
            )
        registry.load_plugins(plugins)
    try:
        return validate(values, for_training)
    except ConfigError as error:
        told = [p if any(key in p for key in typed) else f"In {path}: {p}" for p in map(str, error.args)]
        raise ConfigError(*told) from error


def resumed(stored: Mapping[str, Any], folder: Path, overrides: Sequence[Override]) -> Checked:
    """The stored config with these overrides, if they leave it the same experiment."""
    typed = {f"{o.key_or_group}.name" if o.key_or_group in GROUPS else o.key_or_group: o.value() for o in overrides}
    trust = typed.pop("trust", False) is True
    if Path(str(typed.pop("hydra.run.dir", folder))).resolve() != folder.resolve():
        raise ConfigError("hydra.run.dir cannot be set with resume=: a run continues in its own folder.")
    values = merged(stored, unflatten(typed))
    before, after = flatten(stored), flatten(values)
    changed = [key for key in after if key not in before or before[key] != after[key]]
    is_maze = before.get("env.name") in ("dmlab", "doom_mywayhome")
    has_engine = is_maze or (before.get("env.python") and after["env.python"])
    problems = [
        f"{key.removesuffix('.name')} cannot change on resume, from {before.get(key)} to {after[key]}."
        for key in changed
        if key.partition(".")[0] not in RESUME_MAY_CHANGE
        and not key.endswith((".n_queries", *FILE_PLACES, *HOW_PEOPLE_ANSWER))
        and not (key.removeprefix("env.") in HOW_THE_GAME_IS_RUN and has_engine)
    ]
    if problems:
        raise ConfigError(*problems)
    # A typed dict is merged into the stored one, so it does not make that the user's own.
    checked = open_stored(values, folder, trust, [key for key in typed if not isinstance(typed[key], Mapping)])
    after = flatten(checked.config.model_dump())
    with reading(folder / "config.yaml"):
        budgets = [key for key in changed if key.endswith(("total_timesteps", ".n_queries"))]
        lowered = [key for key in budgets if after[key] < float(before[key])]
    if lowered:
        raise ConfigError(*(f"{key} can only grow on resume, but the run has {key}={before[key]}." for key in lowered))
    return checked
