"""Checking one section against its schema, in the user's own key names."""

from collections.abc import Mapping
from typing import Any

from omegaconf import OmegaConf
from pydantic import ValidationError

from rlfb.data.nested import dotted, merged
from rlfb.errors import suggest
from rlfb.registry import Settings


def plain(config: Any, resolve: bool = False) -> Any:
    """An OmegaConf node as dicts and lists."""
    return OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)


def check[Schema: Settings](
    schema: type[Schema], values: Mapping[str, Any], defaults: Mapping[str, Any], at: str, elsewhere: list[str]
) -> tuple[Schema | None, list[str]]:
    """The settings and their problems. Bad values give way to defaults, so that later checks can still run.

    `elsewhere` lists other full keys to suggest for a misspelt one.
    """
    given = merged(defaults, values)
    try:
        return schema.model_validate(given), []
    except ValidationError as error:
        faults = error.errors()
    problems: dict[str, str] = {}
    for fault in faults:
        path, value = _existing_path(fault["loc"], given)
        key = dotted(at, *(fault["loc"] if fault["type"] == "missing" else path))
        is_left_null = value is None and bool(path) and path[0] in defaults and defaults[path[0]] is None
        if fault["type"] == "missing" or is_left_null:
            problems[key] = f"{key} needs a value."
        elif fault["type"] == "extra_forbidden":
            problems[key] = f"{key} is not a setting. {_suggest_key(schema, path, at, elsewhere)}"
        elif key in problems:  # each member of a union has a fault of its own
            problems[key] = f"{problems[key].removesuffix('.')}, or {_expectation(fault['msg'])}."
        else:
            problems[key] = f"{key}={value!r} {_expectation(fault['msg'])}."
    bad = {fault["loc"][0] for fault in faults if fault["loc"]}
    good = {key: value for key, value in values.items() if key not in bad}
    try:
        return schema.model_validate(merged(defaults, good)), list(problems.values())
    except ValidationError:
        return None, list(problems.values())


def _expectation(message: str) -> str:
    """Pydantic's message without its subject: "should be ..."."""
    return message.removeprefix("Input ").removeprefix("String ").removeprefix("Value error, ")


def _existing_path(location: tuple[Any, ...], value: Any) -> tuple[list[Any], Any]:
    """As much of pydantic's location as names something in the values; the rest names members of a union."""
    path = []
    for part in location:
        is_key = isinstance(value, Mapping) and part in value
        is_index = isinstance(value, list) and isinstance(part, int) and part < len(value)
        if not (is_key or is_index):
            break
        path.append(part)
        value = value[part]
    return path, value


def _suggest_key(schema: Any, path: list[Any], at: str, elsewhere: list[str]) -> str:
    """The same word in another section, or else the nearest in this one."""
    *sections, word = map(str, path)
    for key in elsewhere:
        if key.rpartition(".")[2] == word and key != dotted(at, *path):
            return f"Did you mean {key}?"
    for section in sections:
        schema = schema.model_fields[section].annotation
    prefix = "".join(f"{part}." for part in (at, *sections) if part)
    return suggest(word, schema.model_fields).replace("Did you mean ", f"Did you mean {prefix}")
