"""What a shell can offer for a half-typed override. It reads config files only, so it is quick."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from rlfb import registry
from rlfb.config.schema import GROUPS
from rlfb.data.nested import flatten

_CHOICES = (*GROUPS, "hyperparams", "experiment", "search")
_OTHER_KEYS = ("resume", "hydra.run.dir", "hydra.sweep.dir")


def choice_files(config_dir: str | None) -> dict[str, dict[str, Path]]:
    """By group and name. Those in the user's own folder win."""
    folders = [Path(folder) for folder in (registry.CONF_DIR, config_dir) if folder]
    return {
        group: {path.stem: path for folder in folders for path in sorted((folder / group).glob("*.yaml"))}
        for group in _CHOICES
    }


def _keys_in(path: Path, at: str = "") -> Iterator[str]:
    values: Any = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    return iter(flatten({k: v for k, v in values.items() if k not in ("defaults", "hydra", "name")}, at))


def completions(word: str, earlier: Sequence[str], config_dir: str | None) -> list[str]:
    """A group's choices after its `=`, and otherwise keys: of the components chosen `earlier`, or else of all."""
    files = choice_files(config_dir)
    key, equals, _ = word.partition("=")
    if equals:
        found = [f"{key}={name}" for name in files.get(key, ())]
    else:
        keys = [*_CHOICES, *_OTHER_KEYS, *_keys_in(registry.CONF_DIR / "config.yaml")]
        if (group := key.partition(".")[0]) in GROUPS and group != key:
            chosen = [path for name, path in files[group].items() if f"{group}={name}" in earlier]
            keys += [name for path in chosen or files[group].values() for name in _keys_in(path, group)]
        found = [f"{name}=" for name in keys]
    return sorted({each for each in found if each.startswith(word)})
