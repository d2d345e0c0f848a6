"""Minari's datasets, in HDF5, Arrow or Parquet. Minari's own reader may make the env that a dataset names."""

import io
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from gymnasium import spaces
from PIL import Image

from rlfb.data.demonstrations import arrow
from rlfb.data.demonstrations.recording import Allowance, Recorded, Recording, joined
from rlfb.data.guarded import read_json, reading

METADATA, HDF5 = "metadata.json", "main_data.hdf5"
WRITTEN_AS = "0.5.0"
"""The release of Minari whose layout rlfb writes."""
Keys = tuple[str | int, ...]


def data_folder(path: Path) -> Path | None:
    """Given a dataset, its `data` folder or a file in that."""
    candidates = [path / "data", path] if path.is_dir() else [path.parent] * (path.name in (METADATA, HDF5))
    return next((folder for folder in candidates if (folder / METADATA).is_file()), None)


def _shapes(space: dict[str, Any], keys: Keys = ()) -> dict[Keys, tuple[int, ...]]:
    if (parts := space.get("subspaces")) is not None:
        items = parts.items() if isinstance(parts, dict) else enumerate(parts)
        return {found: shape for key, part in items for found, shape in _shapes(part, (*keys, key)).items()}
    sizes = {"Box": space.get("shape"), "MultiBinary": space.get("n"), "MultiDiscrete": np.shape(space.get("nvec", 0))}
    return {keys: tuple(np.ravel(sizes.get(space["type"], ())).astype(int).tolist())}


def _column_name(keys: Keys) -> str:
    """As `env=gym` flattens nested spaces."""
    return "obs." + "/".join(map(str, keys)).replace(".", "_") if keys else "obs"


def _from_jpegs(frames: Sequence[Any], shape: tuple[int, ...], allowance: Allowance) -> np.ndarray:
    allowance.spend(len(frames) * math.prod(shape))
    images = np.empty((len(frames), *shape), np.uint8)
    for image, frame in zip(images, frames, strict=True):
        with Image.open(io.BytesIO(bytes(frame)), formats=["JPEG"]) as jpeg:
            if jpeg.size != shape[1::-1]:
                raise ValueError(f"a picture has the size {jpeg.size}, but its space has the shape {shape}")
            image[:] = np.asarray(jpeg)
    return images


class _Hdf5Episode:
    def __init__(self, group: h5py.Group, allowance: Allowance) -> None:
        self._group, self._allowance = group, allowance

    def __call__(self, name: str, keys: Keys = (), shape: tuple[int, ...] = ()) -> np.ndarray:
        dataset = self._group["/".join([name, *(f"_index_{key}" if isinstance(key, int) else key for key in keys)])]
        if dataset.external or dataset.is_virtual or dataset.id.fileno != self._group.id.fileno:
            raise ValueError(f"its {dataset.name} points to another file")
        self._allowance.spend(dataset.nbytes)
        values = dataset[()]
        return _from_jpegs(values, shape, self._allowance) if len(shape) >= 2 and values.ndim <= 2 else values


class _ArrowEpisode:
    """Every column but the observations has a row of padding."""

    def __init__(self, folder: Path, suffix: str, allowance: Allowance) -> None:
        wanted = {"observations", "actions", "terminations"}
        files = sorted(folder.glob(f"*.{suffix}"))
        if not files:
            raise ValueError(f"{folder} has no .{suffix} file")
        self._table = pa.Table.from_batches([b for path in files for b in arrow.batches(path, wanted, allowance)])
        self._allowance = allowance
        allowance.spend(self._table.nbytes)

    def __call__(self, name: str, keys: Keys = (), shape: tuple[int, ...] = ()) -> np.ndarray:
        column = self._table[name].combine_chunks()
        for key in keys:
            column = column.field(str(key))
        if pa.types.is_binary(column.type):
            return _from_jpegs(column.to_pylist(), shape, self._allowance)
        return arrow.to_array(column if name == "observations" else column[:-1]).reshape(-1, *shape)


def _stored_episodes(folder: Path, kind: str, count: int) -> Iterator[Callable[..., np.ndarray]]:
    allowance = Allowance()
    if kind in ("arrow", "parquet"):
        yield from (_ArrowEpisode(folder / str(number), kind, allowance) for number in range(count))
        return
    with h5py.File(folder / HDF5, "r", locking=False) as file:
        cache = file.id.get_mdc_config()  # HDF5 would otherwise keep hundreds of megabytes of its index
        cache.set_initial_size, cache.initial_size, cache.min_size, cache.max_size = True, 2**16, 2**16, 2**16
        file.id.set_mdc_config(cache)
        for name in map("episode_{}".format, range(count)):
            if not isinstance(file.get(name, getlink=True), h5py.HardLink):
                raise ValueError(f"{METADATA} counts more episodes than {HDF5} holds: {name} is missing")
            yield _Hdf5Episode(file[name], allowance)


def read(folder: Path, n_episodes: int | None, with_actions: bool) -> Recording:
    with reading(folder / METADATA):
        metadata = read_json(folder / METADATA)
    shapes, actions = _shapes(json.loads(metadata["observation_space"])), json.loads(metadata["action_space"])
    if with_actions and "subspaces" in actions:
        raise ValueError(f"its actions are a {actions['type']}, and only arrays can be read")
    count = min(metadata["total_episodes"], n_episodes or metadata["total_episodes"])
    episodes = (
        Recorded(
            {_column_name(keys): column("observations", keys, shape) for keys, shape in shapes.items()},
            column("actions", (), _shapes(actions)[()]) if with_actions else None,
            bool(column("terminations")[-1:].any()),
        )
        for column in _stored_episodes(folder, metadata.get("data_format", "hdf5"), count)
    )
    bounds = (actions["low"], actions["high"]) if actions["type"] == "Box" else None
    return joined(episodes, action_bounds=bounds).take_note(metadata.get("rlfb"), folder)


def _described(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "subspaces": {key: _described(part) for key, part in space.items()}}
    fields = {
        name: np.asarray(getattr(space, name)).tolist()
        for name in ("shape", "low", "high", "n", "nvec", "start")
        if hasattr(space, name)
    }
    return {"type": type(space).__name__, "dtype": str(space.dtype), **fields}


def write(
    folder: Path, name: str, episodes: Sequence[Recorded], both: tuple[spaces.Space, spaces.Space], note: dict[str, Any]
) -> None:
    """Pictures are stored exactly, not as JPEG."""
    folder.mkdir()
    total_steps = 0
    with h5py.File(folder / HDF5, "w", track_order=True) as file:
        for number, (obs, actions, terminated, rewards) in enumerate(episodes):
            assert actions is not None
            group, is_last = file.create_group(f"episode_{number}"), np.arange(len(actions)) == len(actions) - 1
            group.attrs.update(id=number, total_steps=len(actions))
            for column, values in obs.items():
                compression = "gzip" if values.dtype == np.uint8 else None
                group.create_dataset(
                    "observations" + column[3:].replace(".", "/"), data=values, compression=compression
                )
            group["actions"], group["rewards"] = actions, rewards
            group["terminations"], group["truncations"] = is_last & terminated, is_last & (not terminated)
            total_steps += len(actions)
    name = re.sub(r"[^\w-]", "_", name)
    metadata = {
        "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
        "minari_version": WRITTEN_AS,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": len(episodes),
        "total_steps": total_steps,
        "observation_space": json.dumps(_described(both[0])),
        "action_space": json.dumps(_described(both[1])),
        "rlfb": note,
    }
    (folder / METADATA).write_text(json.dumps(metadata))
