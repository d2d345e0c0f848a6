"""Presets: the values in a `hyperparams` file that apply to a given env, algorithm and reward."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from rlfb.data.nested import flatten, is_under, merged
from rlfb.errors import ConfigError, suggest
from rlfb.protocols import CONTINUOUS, DISCRETE, GROUNDING_TARGETS, IMAGES, Task
from rlfb.registry import CONF_DIR

REWARD_FACTS = ("teacher", "training")
"""Keys of the reward, or of any part of a mix."""
ENV_KEY_FACTS = ("id", "scenario", "noisy_tv")
_ENV_FACTS = ("env", *(f"env.{key}" for key in ENV_KEY_FACTS), "backend", "actions", "observations", "targets")
FACTS = (*_ENV_FACTS, "algo", "policy", "reward", *REWARD_FACTS)
Facts = dict[str, list[str]]


def shipped(name: str, hyperparams: dict[str, Any]) -> dict[str, Any]:
    """A file that has `presets: shipped` gets those in `conf/presets/NAME`, where each topic has a file."""
    if hyperparams.get("presets") != "shipped":
        return hyperparams
    return hyperparams | {"presets": _read_presets(name)}


@cache
def _read_presets(name: str) -> list[Any]:
    paths = sorted((CONF_DIR / "presets" / name).glob("*.yaml"))
    return [_spelt_out(**preset) for path in paths for preset in _read(path)]


def _spelt_out(like: str | None = None, **preset: Any) -> dict[str, Any]:
    """A shipped preset can take its values from a shipped `hyperparams` file."""
    return preset | (_read(CONF_DIR / "hyperparams" / f"{like}.yaml") if like else {})


def _read(path: Path) -> Any:
    return yaml.load(path.read_bytes(), yaml.CSafeLoader)


def task_facts(task: Task) -> Facts:
    provided = task.provides()
    return {
        "backend": [task.backend],
        "actions": [
            "continuous" if CONTINUOUS in provided else "discrete" if DISCRETE in provided else "multi_discrete"
        ],
        "observations": ["image" if IMAGES in provided else "vector"],
        "targets": ["given" if GROUNDING_TARGETS in provided else "none"],
    }


def _holds(when: Mapping[str, Any], facts: Facts) -> bool:
    for key in when.keys() - FACTS:
        raise ConfigError(f"A preset's `when` cannot test {key}. {suggest(key, FACTS)}")
    return all(
        set(facts.get(key, ())) & set(wanted if isinstance(wanted, list) else [wanted]) for key, wanted in when.items()
    )


def matching(hyperparams: Mapping[str, Any], facts: Facts) -> Iterator[dict[str, Any]]:
    """The file's own values, then those of each entry of its `presets` whose `when` holds."""
    yield {key: value for key, value in hyperparams.items() if key not in ("presets", "tuned")}
    presets = hyperparams.get("presets", [])
    if not isinstance(presets, list) or not all(
        isinstance(p, dict) and isinstance(p.get("when"), dict) for p in presets
    ):
        raise ConfigError("In a hyperparams file, `presets` must be a list whose entries each have a `when` dict.")
    for preset in presets:
        if _holds(preset["when"], facts):
            values = {key: value for key, value in preset.items() if key != "when"}
            # In a mix, a preset for one of its parts goes under that part's name.
            part = preset["when"].get("reward")
            if "reward" in values and "mix" in facts["reward"] and isinstance(part, str) and part != "mix":
                values["reward"] = {part: values["reward"]}
            yield values


def tuned(hyperparams: Mapping[str, Any], applied: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the keys that the file lists as `tuned`, where they are among the flat values `applied`."""
    keys, own = hyperparams.get("tuned", []), flatten(hyperparams)
    if not isinstance(keys, list):
        raise ConfigError("In a hyperparams file, `tuned` must be a list of keys.")
    listed = {key: value for key, value in own.items() if any(is_under(key, str(k)) for k in keys)}
    return {key: value for key, value in listed.items() if key in applied and applied[key] == value}


def preferred_algo(layers: list[dict[str, Any]]) -> str:
    """The last that a layer names; the default file names one for every env."""
    sections = [layer.get("algo") for layer in layers]
    return [str(section["name"]) for section in sections if isinstance(section, Mapping) and "name" in section][-1]


def combine(layers: list[dict[str, Any]], chosen: Mapping[str, str]) -> dict[str, Any]:
    """Merge the layers, without the sections that name a component other than the chosen one."""

    def applies(key: str, value: Any) -> bool:
        return key not in chosen or not isinstance(value, Mapping) or value.get("name", chosen[key]) == chosen[key]

    return merged(*({key: value for key, value in layer.items() if applies(key, value)} for layer in layers))
