"""Descriptions as vectors, from a pretrained text encoder, computed once."""

import hashlib
import json
import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path
from tqdm import tqdm

from rlfb.data.files import load_tree, save_tree
from rlfb.errors import RlfbError

FORMAT_VERSION = 1
MAX_TOKENS, TEXTS_PER_PASS = 256, 32


def cache_path(texts: list[str], model: str) -> Path:
    """A model in a folder is known by its files, and one on the hub by its name."""
    files = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(Path(model).glob("*"))]
    key = hashlib.sha256(json.dumps([FORMAT_VERSION, model, files, texts]).encode()).hexdigest()
    return Path(os.environ.get("RLFB_CACHE_DIR") or user_cache_path("rlfb")) / "embeddings" / f"{key}.safetensors"


def can_embed(texts: list[str], model: str) -> bool:
    return cache_path(texts, model).is_file() or find_spec("transformers") is not None


def embed(texts: list[str], model: str) -> np.ndarray:
    """[texts, width]: the mean of the encoder's last layer over each text's tokens."""
    path = cache_path(texts, model)
    if not path.is_file():  # a cache that has it may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # the jobs of a sweep wait for the first
            if not path.is_file():
                save_tree(path, "text embedding", FORMAT_VERSION, {"model": model, "vectors": _encode(texts, model)})
    return load_tree(path, "text embedding", FORMAT_VERSION)["vectors"]


def _encode(texts: list[str], model: str) -> np.ndarray:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()  # or it lists the checkpoint's unused language-model head
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        with torch.random.fork_rng(devices=[]):  # a run must not depend on whether it found the cache
            encoder = transformers.AutoModel.from_pretrained(model, trust_remote_code=False, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise RlfbError(f"Cannot load env.text_model={model}: {error}") from error
    tokens = tokenizer(texts, truncation=True, max_length=MAX_TOKENS)["input_ids"]
    by_length = np.argsort([len(ids) for ids in tokens], kind="stable")  # so that little is padding
    vectors = np.zeros((len(texts), encoder.config.hidden_size), np.float32)
    for start in tqdm(range(0, len(texts), TEXTS_PER_PASS), f"Encoding {len(texts):,} texts, once", mininterval=5):
        rows = by_length[start : start + TEXTS_PER_PASS]
        batch = tokenizer.pad({"input_ids": [tokens[row] for row in rows]}, return_tensors="pt")
        with torch.inference_mode():
            mask = batch["attention_mask"][..., None]
            vectors[rows] = ((encoder(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)).numpy()
    return vectors
