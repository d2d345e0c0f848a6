"""Telling whether two things are the same: digests, and the settings that do not count."""

import hashlib
import json

INCIDENTAL = ("device", "threads", "workers", "plugins", "log_every", "checkpoint", "video", "wandb")
"""Top-level keys that say where a run works and what it writes down, but not what it learns."""


def digest(content: object) -> str:
    """Of plain values. Stored sweeps, rankings and labels depend on it staying as it is."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
