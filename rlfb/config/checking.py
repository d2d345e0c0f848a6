"""Checking one section against its schema, in the user's own key names."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

from omegaconf import OmegaConf
from pydantic import ValidationError

from rlfb.data.nested import dotted, merged
from rlfb.errors import suggest
from rlfb.registry import Settings

Schema = TypeVar("Schema", bound=Settings)


def plain(config: Any, resolve: bool = False) -> Any:
    return OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)


def check(
    schema: type[Schema], values: Mapping[str, Any], defaults: Mapping[str, Any], at: str, elsewhere: list[str]
) -> tuple[Schema | None, list[str]]:
    """The settings and their problems. Bad values give way to defaults, so that later checks can still run.

    `elsewhere` lists other full keys to suggest for a misspelt one.
    """
    try:
        return schema.model_validate(merged(defaults, values)), []
    except ValidationError as error:
        faults = error.errors()
    problems: dict[str, str] = {}
    for fault in faults:
        path, value = _existing_path(fault["loc"], merged(defaults, values))
        key = dotted(at, *path)
        if fault["type"] == "missing" or (value is None and defaults.get(str(path[0]) if path else "", 0) is None):
            key = dotted(at, *fault["loc"]) if fault["type"] == "missing" else key
            problems[key] = f"{key} needs a value."
        elif fault["type"] == "extra_forbidden":
            problems[key] = f"{key} is not a setting. {_suggest_key(schema, path, at, elsewhere)}"
        else:
            expected = fault["msg"].removeprefix("Input ").removeprefix("String ").removeprefix("Value error, ")
            problems[key] = (
                f"{problems[key][:-1]}, or {expected}." if key in problems else f"{key}={value!r} {expected}."
            )
    bad = {fault["loc"][0] for fault in faults if fault["loc"]}
    settings = None
    with suppress(ValidationError):
        settings = schema.model_validate(merged(defaults, {k: v for k, v in values.items() if k not in bad}))
    return settings, list(problems.values())


def _existing_path(location: tuple[Any, ...], value: Any) -> tuple[list[Any], Any]:
    """As much of pydantic's location as names something in the values; the rest names members of a union."""
    path = []
    for part in location:
        if not (part in value if isinstance(value, Mapping) else isinstance(value, list) and isinstance(part, int)):
            break
        path.append(part)
        value = value[part]
    return path, value


def _suggest_key(schema: Any, path: list[Any], at: str, elsewhere: list[str]) -> str:
    for part in path[:-1]:
        schema = schema.model_fields[part].annotation
    word, siblings = str(path[-1]), list(schema.model_fields)
    for key in elsewhere:
        if key.rpartition(".")[2] == word and key != dotted(at, *path):
            return f"Did you mean {key}?"
    prefix = dotted(at, *path[:-1], " ").rstrip()
    return suggest(word, siblings).replace("Did you mean ", f"Did you mean {prefix}")
