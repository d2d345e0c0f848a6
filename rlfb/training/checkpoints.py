"""Checkpoints. Each is one file of tensors and JSON that replaces its predecessor atomically.

`latest` holds all that a resume needs. `initial`, `best` and the newest few `step_N` hold the policy alone.
"""

from pathlib import Path
from typing import Any

from rlfb.data.files import load_tree, save_tree
from rlfb.errors import RlfbError, suggest
from rlfb.policies.actor import Actor

FORMAT_VERSION = 2
SUFFIX = ".safetensors"
POLICY_PARTS = ("env_steps", "policy", "deterministic", "evaluation", "score")


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, name: str) -> Path:
        return self.folder / f"{name}{SUFFIX}"

    def save(self, name: str, actor: Actor, parts: dict[str, Any]) -> Path:
        if not all(parameter.isfinite().all() for parameter in actor.parameters()):
            raise RlfbError(
                "Training diverged: the policy's weights are NaN or infinite. Try a lower algo.learning_rate."
            )
        self.folder.mkdir(exist_ok=True)
        save_tree(self.path(name), "checkpoint", FORMAT_VERSION, {"policy": actor.snapshot(), **parts})
        return self.path(name)

    def load(self, name: str, only: tuple[str, ...] | None = None) -> dict[str, Any]:
        if not self.path(name).is_file():
            names = [path.stem for path in self.folder.glob(f"*{SUFFIX}")]
            raise RlfbError(
                f"{self.folder} has no checkpoint {name!r}. {suggest(name, names) if names else ''}".strip()
            )
        return load_checkpoint(self.path(name), only)

    def keep_only_policies(self) -> None:
        """Make `latest` the newest policy alone, without the replay buffer and optimisers."""
        for newest in sorted(self.folder.glob(f"step_*{SUFFIX}"))[-1:]:
            newest.replace(self.path("latest"))

    def prune(self, keep: int) -> None:
        for path in sorted(self.folder.glob(f"step_*{SUFFIX}"))[:-keep]:
            path.unlink()


def load_checkpoint(path: Path, only: tuple[str, ...] | None = None) -> dict[str, Any]:
    return load_tree(path, "checkpoint", FORMAT_VERSION, only)
