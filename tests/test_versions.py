"""Every stored format has a sample of each of its versions, which opens; and a newer version is refused."""

import json
import re
import shutil
from collections.abc import Callable
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optuna
import pytest
from gymnasium import spaces
from stored_files import SAMPLES, edit_json, edit_metadata, read_whole_store, replace_in, sql

import rlfb
from rlfb.cli import main
from rlfb.data.demonstrations import read_demonstrations
from rlfb.data.files import load_tree
from rlfb.data.folder import RunFolder
from rlfb.data.label_files import import_labels
from rlfb.data.labels import LabelStore
from rlfb.data.search import read_search
from rlfb.envs.tiles import embedding
from rlfb.rewards.curiosity.reachability import load_reachability
from rlfb.sweeps.storage import claim, open_storage

ROOT = SAMPLES.parents[1]


def in_metadata(path, old, new):
    edit_metadata(path, "version", lambda found: found.replace(str(old), str(new)))


def in_text(template):
    return lambda path, old, new: replace_in(path, template.format(old), template.format(new))


def in_npz(path, old, new):
    with np.load(path) as file:
        arrays = {name: file[name] for name in file if name != "infos"}
    np.savez(path, **arrays | {"rlfb": str(arrays["rlfb"]).replace(f'"version": {old}', f'"version": {new}')})


def in_study(path, old, new):
    sql(path, f"""UPDATE study_user_attributes SET value_json = replace(value_json, 'ion": {old}', 'ion": {new}')""")


def in_minari(path, old, new):
    edit_json(path, lambda content: content | {"rlfb": content["rlfb"] | {"version": new}})


def open_demonstrations(path):
    read_demonstrations(path, spaces.Box(-8, 8, (3,)), spaces.Box(-2, 2, (1,)))


def open_labels(path):
    with closing(LabelStore(path.with_name("labels.sqlite"))) as store:
        assert sum(import_labels(store, path, replace=False)) == 2


def open_study(path):
    study = optuna.load_study(study_name=None, storage=open_storage(None, path.parent)[0])
    claim(study, study.user_attrs["rlfb"]["definition"], path.parent)


class Format(NamedTuple):
    module: str
    """The one with its FORMAT_VERSION."""
    samples: list[str]
    """Of version 1, 2 and so on."""
    open: Callable[[Path], object]
    set_version: Callable[[Path, int, int], None]


JSON_KEY = in_text('"format_version": {}')
FORMATS = {
    "run folder": Format("data.folder", ["v1_tiles/run.json"], lambda p: RunFolder(p.parent).read_config(), JSON_KEY),
    "checkpoint": Format(
        "training.checkpoints",
        [f"{run}/checkpoints/latest.safetensors" for run in ("v1_pendulum_sac", "v2_dqn", "v3_dqn")],
        rlfb.load_policy,
        in_metadata,
    ),
    "reward model": Format(
        "rewards.preference.model", ["v1_pendulum_sac/reward_model.safetensors"], rlfb.load_reward_model, in_metadata
    ),
    "reachability network": Format(
        "rewards.curiosity.reachability", ["v1_reachability.safetensors"], load_reachability, in_metadata
    ),
    "text embedding": Format(
        "envs.tiles.embedding",
        [str(path.relative_to(SAMPLES)) for path in SAMPLES.glob("v1_tiles/cache/embeddings/*.safetensors")],
        lambda path: load_tree(path, "text embedding", embedding.FORMAT_VERSION)["vectors"],
        in_metadata,
    ),
    "label store": Format(
        "data.labels",
        ["v1_pendulum_sac/labels.sqlite"],
        read_whole_store,
        lambda path, _, new: sql(path, f"PRAGMA user_version = {new}"),
    ),
    "labels as CSV": Format("data.label_files", ["v1_cue_human/exported.csv"], open_labels, in_text("abe9f,{}")),
    "labels as JSON Lines": Format("data.label_files", ["v1_cue_human/exported.jsonl"], open_labels, JSON_KEY),
    "demonstrations as .npz": Format(
        "data.demonstrations.recording", ["v1_demonstrations.npz"], open_demonstrations, in_npz
    ),
    "demonstrations as a folder": Format(
        "data.demonstrations.recording", ["v1_demonstrations/data/metadata.json"], open_demonstrations, in_minari
    ),
    "search": Format("data.search", ["v1_search/search.json"], lambda path: read_search(path.parent), JSON_KEY),
    "study": Format("data.search", ["v1_search/study.db"], open_study, in_study),
}
ONLY_WRITTEN = {"training.fit_reward"}


def newest(module):
    return import_module(f"rlfb.{module}").FORMAT_VERSION


@pytest.mark.parametrize("name", FORMATS)
def test_each_version_opens_and_a_newer_one_is_refused(tmp_path, name):
    module, samples, open_file, set_version = FORMATS[name]
    version = newest(module)
    assert len(samples) == version
    for sample in samples:
        top = SAMPLES / Path(sample).parts[0]
        (shutil.copytree if top.is_dir() else shutil.copy)(top, tmp_path / top.name)
        open_file(path := tmp_path / sample)
    set_version(path, version, version + 1)
    with pytest.raises(rlfb.RlfbError, match=f"version {version + 1}, but this rlfb reads up to {version}. Upgrade"):
        open_file(path)


def test_fit_json_keeps_the_keys_of_its_version(tmp_path):
    assert main(f"fit-reward {SAMPLES / 'v1_pendulum_sac'} reward.epochs=1 folds=0 --out {tmp_path}".split()) == 0
    paths = SAMPLES / f"v{newest('training.fit_reward')}_fit.json", tmp_path / "fit.json"
    old, new = (json.loads(path.read_bytes()) for path in paths)
    for part in (lambda fit: fit, lambda fit: fit["models"]["reward_model"], lambda fit: fit["agreement"][0]):
        assert part(old).keys() <= part(new).keys()


def test_no_format_is_left_out():
    versioned = {
        ".".join(path.relative_to(ROOT / "rlfb").with_suffix("").parts)
        for path in (ROOT / "rlfb").rglob("*.py")
        if re.search(r"^[A-Z_, ]*FORMAT_VERSION[A-Z_, ]* = ", path.read_text("utf-8"), re.MULTILINE)
    }
    assert versioned == {each.module for each in FORMATS.values()} | ONLY_WRITTEN
