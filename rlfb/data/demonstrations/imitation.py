"""imitation's two formats: `.npz`, and a Hugging Face dataset with a row for each episode. `infos` is never read."""

import json
import secrets
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rlfb.data.demonstrations import arrow
from rlfb.data.demonstrations.recording import Allowance, Recorded, Recording, joined
from rlfb.data.guarded import read_json, reading
from rlfb.data.transitions import is_obs_column

STATE = "state.json"


def read_npz(path: Path) -> Recording:
    with path.open("rb") as opened, np.lib.npyio.NpzFile(opened, allow_pickle=False) as file:
        assert file.zip
        Allowance().spend(sum(member.file_size for member in file.zip.infolist()))
        names = list(filter(is_obs_column, file))
        if not names or "indices" not in file:
            raise ValueError(f"it needs the arrays obs and indices, as imitation writes them, but has {list(file)}")
        obs, actions, cuts = {name: file[name] for name in names}, file.get("acts"), file["indices"].astype(int)
        terminal = file["terminal"].astype(bool) if "terminal" in file else np.zeros(len(cuts) + 1, bool)
        note = json.loads(str(file["rlfb"])) if "rlfb" in file else None
    n_steps = len(obs[names[0]]) - len(cuts) - 1
    lengths = np.diff(cuts, prepend=0, append=n_steps)
    if len({*map(len, obs.values())}) > 1 or (actions is not None and len(actions) != n_steps):
        raise ValueError(f"each of its {len(lengths)} episodes should have one more observation than actions")
    if (lengths < 0).any() or terminal.shape != lengths.shape:
        raise ValueError("its indices or terminal do not fit its episodes")
    return Recording(obs, actions, lengths, terminal, flags_time_limits=True).take_note(note, path)


def write_npz(path: Path, episodes: Sequence[Recorded], note: dict[str, Any]) -> None:
    whole = joined(episodes)
    arrays: dict[str, Any] = whole.obs | {
        "acts": whole.actions,
        "rews": np.concatenate([episode.rewards for episode in episodes]),
        "infos": np.full(whole.lengths.sum(), {}),
        "terminal": whole.terminated,
        "indices": whole.lengths.cumsum()[:-1],
        "rlfb": json.dumps(note),
    }
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def dataset_files(folder: Path) -> list[Path]:
    """The tables of a dataset that was saved to disk or fetched from a hub, or none if the folder is not one."""
    for saved in (folder, folder / "train"):
        if (saved / STATE).is_file():
            with reading(saved / STATE):
                entries = read_json(saved / STATE)["_data_files"]
            return [saved / Path(entry["filename"]).name for entry in entries]
    return sorted(folder.glob("data/train-*.parquet"))


def read_dataset(files: Sequence[Path], n_episodes: int | None) -> Recording:
    allowance = Allowance()

    def episodes() -> Iterator[Recorded]:
        for path in files:
            for batch in arrow.batches(path, {"obs", "acts", "terminal"}, allowance, is_stream=True):
                allowance.spend(batch.nbytes)
                columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                for row in range(len(batch)):
                    obs = {"obs": arrow.to_array(columns["obs"][row].values)}
                    actions = arrow.to_array(columns["acts"][row].values) if "acts" in columns else None
                    yield Recorded(obs, actions, bool(columns["terminal"][row].as_py()))

    return joined(islice(episodes(), n_episodes), flags_time_limits=True)


def write_dataset(folder: Path, episodes: Sequence[Recorded]) -> None:
    def row(episode: Recorded) -> pa.RecordBatch:
        arrays: dict[str, Any] = {"obs": episode.obs["obs"], "acts": episode.actions, "rews": episode.rewards}
        columns = {name: arrow.from_array(array[None]) for name, array in arrays.items()}
        return pa.record_batch(columns | {"infos": [["{}"] * len(arrays["acts"])], "terminal": [episode.terminated]})

    name = "data-00000-of-00001.arrow"
    with pa.ipc.new_stream(str(folder / name), row(episodes[0]).schema) as stream:
        for episode in episodes:
            stream.write(row(episode))
    state: dict[str, Any] = {"_data_files": [{"filename": name}], "_fingerprint": secrets.token_hex(8), "_split": None}
    state |= {"_format_columns": None, "_format_kwargs": {}, "_format_type": None, "_output_all_columns": False}
    (folder / STATE).write_text(json.dumps(state))
    (folder / "dataset_info.json").write_text("{}")
