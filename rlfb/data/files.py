"""Writing files atomically, and the tensors-and-JSON format of checkpoints and reward models."""

import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from rlfb.data.guarded import check_size, reading
from rlfb.errors import RlfbError, check_version


def _move(source: Path, target: Path) -> None:
    """Windows refuses while another process reads the target, as a search does each trial's metrics."""
    for _ in range(100 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.05)
    source.replace(target)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)  # a kill can leave one, and in someone else's folder it could be a link
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        _move(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def leads_out(path: Path, folder: Path) -> bool:
    """Whether a link takes this path, which is in the folder by name, out of it."""
    return not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def default_place(path: Path, folder: Path) -> Path:
    """A path in a folder that may be someone else's, for writing to when the user has named none."""
    if leads_out(path, folder):
        raise RlfbError(f"{path} leads out of {folder}, by a link. Choose where to write with --out.")
    return path


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding, newline="")


def save_tree(path: Path, kind: str, version: int, tree: Mapping[str, Any]) -> None:
    """Save nested dicts and lists of plain values, arrays and tensors as one safetensors file."""
    arrays: dict[str, np.ndarray] = {}

    def pack(node: Any) -> Any:
        if isinstance(node, Mapping):
            return {"dict": [[key, pack(value)] for key, value in node.items()]}
        if isinstance(node, list | tuple):
            return [pack(value) for value in node]
        if isinstance(node, np.generic):
            return node.item()
        is_tensor = hasattr(node, "detach")
        if is_tensor or isinstance(node, np.ndarray):
            name = str(len(arrays))
            arrays[name] = np.asarray(node.detach().cpu() if is_tensor else node, order="C")
            return {"tensor" if is_tensor else "array": name}
        return node

    metadata = {"kind": kind, "version": str(version), "tree": json.dumps(pack(tree))}
    with replacing(path) as partial:
        save_file(arrays, partial, metadata)


def load_tree(path: Path, kind: str, newest: int, only: tuple[str, ...] | None = None) -> dict[str, Any]:
    """Read what `save_tree` wrote, or only some of its top-level entries. Tensors arrive on the CPU."""
    import torch

    def take(name: str) -> np.ndarray:
        if name in taken:  # each use is a copy, so a small file could fill the memory
            raise ValueError("it is damaged: it uses one array twice")
        taken.add(name)
        return file.get_tensor(name)

    def unpack(node: Any) -> Any:
        match node:
            case {"dict": items}:
                return {key: unpack(value) for key, value in items}
            case {"array": name}:
                return take(name)
            case {"tensor": name}:
                return torch.from_numpy(take(name))
            case list():
                return [unpack(value) for value in node]
        return node

    taken: set[str] = set()
    with reading(f"the {kind} {path}"):
        check_size(path, None)
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                raise RlfbError(f"{path} is not an rlfb {kind}.")
            check_version(path, int(metadata["version"]), newest)
            entries = json.loads(metadata["tree"])["dict"]
            return {key: unpack(value) for key, value in entries if only is None or key in only}
