"""Nested dicts and their dotted keys."""

from collections.abc import Mapping
from typing import Any


def dotted(*parts: Any) -> str:
    return ".".join(str(part) for part in parts if part != "")


def is_under(key: str, section: str) -> bool:
    """Whether the key is this one, or one inside it."""
    return f"{key}.".startswith(f"{section}.")


def flatten(values: Mapping[str, Any], at: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, dotted(at, key)) if isinstance(value, Mapping) and value else {dotted(at, key): value}
    return flat


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win; nested dicts are merged key by key."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            is_nested = isinstance(value, Mapping)
            below = result.get(key)
            result[key] = merged(below if isinstance(below, Mapping) else {}, value) if is_nested else value
    return result


def unflatten(flat: Mapping[str, Any]) -> dict[str, Any]:
    layers = []
    for key, value in flat.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        layers.append(value)
    return merged(*layers)
