"""The samples of stored formats, and ways to change them."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from rlfb.data.label_sets import read_store
from rlfb.data.labels import LabelStore

SAMPLES = Path(__file__).with_name("samples")


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def replace_in(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def edit_metadata(path, key, change):
    """Of a safetensors file."""
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    changed = change(metadata[key])
    assert changed != metadata[key]
    save_file({name: array.copy() for name, array in load_file(path).items()}, path, metadata | {key: changed})


def edit_json(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_bytes()))))


def read_whole_store(path):
    with closing(LabelStore(path)) as store:
        return store.counts(), store.review(), store.unfilmed(), read_store(store)
