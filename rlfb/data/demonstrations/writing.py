"""Saving episodes so that rlfb, imitation and Minari can all read them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rlfb.data.demonstrations.recording import FORMAT_VERSION, Recorded
from rlfb.data.files import replacing
from rlfb.data.spaces import to_json


def write_demonstrations(
    path: Path, episodes: Sequence[Recorded], observation_space: spaces.Space, action_space: spaces.Space
) -> None:
    """An `.npz` is imitation's file. Any other name becomes a folder that is both its dataset and Minari's."""
    from rlfb.data.demonstrations import imitation, minari

    note = {"version": FORMAT_VERSION, "action_space": to_json(action_space)}
    episodes = [e if e.rewards is not None else e._replace(rewards=np.zeros(len(e.actions))) for e in episodes]  # type: ignore[arg-type]
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".npz":
        with replacing(path) as partial:
            imitation.write_npz(partial, episodes, note)
        return
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
        (folder := Path(scratch, "whole")).mkdir()
        minari.write(folder / "data", path.name, episodes, (observation_space, action_space), note)
        if not isinstance(observation_space, spaces.Dict):  # imitation cannot read those
            imitation.write_dataset(folder, episodes)
        folder.rename(path)
