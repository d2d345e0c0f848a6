"""Checkpoints. Each is one file of tensors and JSON that replaces its predecessor atomically.

`latest` holds all that a resume needs. `initial`, `best` and the newest few `step_N` hold the policy alone.
"""

from pathlib import Path
from typing import Any

from rlfb.data.files import load_tree, save_tree
from rlfb.errors import RlfbError, suggest

FORMAT_VERSION = 3
SUFFIX = ".safetensors"
POLICY_PARTS = ("env_steps", "policy", "deterministic", "evaluation", "score")


def step_name(env_steps: int) -> str:
    return f"step_{env_steps:012d}"


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, name: str) -> Path:
        return self.folder / f"{name}{SUFFIX}"

    def save(self, name: str, parts: dict[str, Any]) -> Path:
        self.folder.mkdir(exist_ok=True)
        save_tree(self.path(name), "checkpoint", FORMAT_VERSION, parts)
        return self.path(name)

    def load(self, name: str, only: tuple[str, ...] | None = None) -> dict[str, Any]:
        if not self.path(name).is_file():
            names = [path.stem for path in self.folder.glob(f"*{SUFFIX}")]
            raise RlfbError(
                f"{self.folder} has no checkpoint {name!r}. {suggest(name, names) if names else ''}".strip()
            )
        return load_checkpoint(self.path(name), only)

    def to_resume(self) -> dict[str, Any] | None:
        """None if the run ended before its first checkpoint."""
        saved = self.load("latest") if self.path("latest").exists() else None
        if saved and "run" not in saved:
            raise RlfbError(f"{self.folder.parent} cannot be resumed: of a search's runs, only the policy is kept.")
        return saved

    def keep_only_policies(self) -> None:
        """Make `latest` the newest policy alone, without the replay buffer and optimisers."""
        for newest in sorted(self.folder.glob(f"step_*{SUFFIX}"))[-1:]:
            newest.replace(self.path("latest"))

    def prune(self, keep: int) -> None:
        for path in sorted(self.folder.glob(f"step_*{SUFFIX}"))[:-keep]:
            path.unlink()


def load_checkpoint(path: Path, only: tuple[str, ...] | None = None) -> dict[str, Any]:
    return load_tree(path, "checkpoint", FORMAT_VERSION, only)
