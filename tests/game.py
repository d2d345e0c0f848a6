"""The stand-in for MineRL, a tiny VPT to play it, and recordings in BASALT's format."""

import json
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from test_vpt import SMALL

from rlfb import registry
from rlfb.data.video import write_video
from rlfb.policies.vpt.files import write_vpt
from rlfb.policies.vpt.network import VPT

PYTHON = Path(__file__).parents[1] / ".venv-stand-in" / "bin" / "python"
TINY = SMALL.model_copy(update={"img_shape": (16, 16, 3)})


def tiny_vpt(folder):
    """Writes one with random weights. Returns the overrides that choose it."""
    torch.manual_seed(0)
    write_vpt(folder / "tiny", TINY, VPT(TINY).state_dict())
    return f"env.resolution=16 algo.model={folder}/tiny.model algo.weights={folder}/tiny.weights"


class StandIn:
    def __init__(self, folder, monkeypatch):
        if not PYTHON.exists():
            pytest.skip("`make stand-in` has not been run")
        self.folder, self._monkeypatch = folder, monkeypatch
        folder.mkdir()
        self.overrides = (
            f"env=minerl_findcave env.python={PYTHON} env.max_episode_steps=12 n_envs=2 {tiny_vpt(folder)} "
            "algo.n_steps=8 eval.n_episodes=1 eval.n_episodes_during=1"
        )
        monkeypatch.setenv("DISPLAY", ":stand-in")
        self.order()

    def order(self, **orders):
        self._monkeypatch.setenv("MINERL_STAND_IN", json.dumps({"folder": str(self.folder), **orders}))

    @contextmanager
    def envs(self, n_envs=1, name="minerl_findcave", **settings):
        with closing(registry.build("env", {"name": name, "python": str(PYTHON), **settings}).make(n_envs)) as envs:
            yield envs

    def noted(self, name):
        return (self.folder / name).read_text().split() if (self.folder / name).exists() else []

    def survivors(self):
        return [pid for pid in self.noted("pids") if psutil.pid_exists(int(pid))]


def steps_shown(frame):
    """By the stand-in's bar."""
    return int((frame[8].mean(axis=1) > 128).sum())


def line(keys=(), buttons=(), new=(), dx=0.0, dy=0.0, x=640.0, y=360.0, gui=False, hotbar=0):
    mouse = {"x": x, "y": y, "dx": dx, "dy": dy, "buttons": list(buttons), "newButtons": list(new)}
    keyboard = {"keys": [f"key.keyboard.{key}" for key in keys], "chars": ""}
    return json.dumps({"mouse": mouse, "keyboard": keyboard, "isGuiOpen": gui, "hotbar": hotbar})


def write_recording(stem, lines, colours):
    write_video(stem.with_suffix(".mp4"), (np.full((36, 64, 3), colour, np.uint8) for colour in colours), 20)
    stem.with_suffix(".jsonl").write_text("\n".join(lines) + "\n")
