"""`rlfb doctor`: is everything there that real Minecraft needs?"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from rlfb import registry
from rlfb.envs.hosted.faults import Fault
from rlfb.envs.hosted.instance import environment_for
from rlfb.envs.hosted.settings import interpreter, interpreter_problems
from rlfb.envs.minecraft.game.settings import HOW_TO_INSTALL, launch
from rlfb.envs.minecraft.game.tasks import FindCave
from rlfb.errors import ConfigError, RlfbError
from rlfb.policies.vpt.actions import STILL
from rlfb.policies.vpt.files import read_architecture, read_weights

SECONDS_TO_ANSWER = 120
_GET_JAVA = "Install JDK 8 (the package openjdk-8-jdk, or conda-forge's openjdk=8), and put it first on PATH."
_GET_MODEL = "Give a .model and its .weights, as listed at https://github.com/openai/Video-Pre-Training."


def _java(python: str | None) -> str:
    """The one that MineRL would start."""
    if not (java := shutil.which("java", path=environment_for(python)["PATH"] if python else None)):
        raise RlfbError(f"There is no java on PATH. {_GET_JAVA}")
    said = subprocess.run([java, "-version"], capture_output=True, text=True, timeout=SECONDS_TO_ANSWER).stderr
    version = next(iter(re.findall(r'version "([^"]+)"', said)), "unknown")
    if not version.startswith("1.8."):
        raise RlfbError(f"{java} is version {version}, but MineRL needs 8. {_GET_JAVA}")
    return f"{java}, version {version}"


def _display() -> str:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        install = "" if shutil.which("xvfb-run") else "install the package xvfb, and "
        raise RlfbError(f"DISPLAY is not set. Without a screen, {install}put `xvfb-run -a` before the command.")
    return os.environ.get("DISPLAY", "the system's")


def _interpreter(python: str | None) -> str:
    if not python:
        raise RlfbError(f"Give env.python=PATH: an interpreter that has MineRL 1.0. {HOW_TO_INSTALL}")
    for problem in interpreter_problems(python, HOW_TO_INSTALL):
        raise RlfbError(problem)
    instance = launch(python, FindCave.env_id)
    try:
        instance.ask("about", {}, SECONDS_TO_ANSWER)
        return ", ".join([python, *(f"{name} {version}" for name, version in instance.reply().items())])
    except Fault as fault:
        raise RlfbError(f"{python} has no working MineRL 1.0 ({fault}). `make minerl` builds one.") from fault
    finally:
        instance.stop()


def _model_files(model: str | None, weights: str | None) -> str:
    if not (model and weights):
        raise RlfbError(f"algo.model and algo.weights are not both set. {_GET_MODEL}")
    try:
        architecture = read_architecture(model)
        n_numbers = sum(tensor.numel() for tensor in read_weights(weights, architecture).values())
    except RlfbError as error:
        raise RlfbError(f"{error} {_GET_MODEL}") from error
    return f"width {architecture.hidsize}, {n_numbers:,} parameters"


def _game(python: str | None) -> str:
    task, rows = registry.build("env", {"name": "minerl_waterfall", "python": python, "retries": 0}), np.zeros(1, int)
    with closing(task.make(1)) as envs:
        try:
            envs.reset(rows, rows)
            envs.step(rows, np.array([[STILL, 0, 0]]))
        except RlfbError as error:
            raise RlfbError(f"{error.__cause__} If that names GLFW or GLX, the display lacks OpenGL.") from error
    return "it started, and took a step"


def _report(name: str, check: Callable[..., str], *arguments: str | None) -> bool:
    print(f"{name:14}", end="", flush=True)
    try:
        print(f"ok      {check(*arguments)}")
    except (RlfbError, OSError, subprocess.SubprocessError) as error:
        print(f"FAILED  {error}")
        return False
    return True


def doctor(overrides: Sequence[str]) -> bool:
    """Print a line for each check, given a run's `key=value` overrides. Returns whether all passed."""
    if strays := [word for word in overrides if "=" not in word]:
        raise ConfigError(f"Cannot read {strays[0]!r}. Write key=value, as in env.python=PATH.")
    values = {key: value.strip("'\"") for key, _, value in (word.partition("=") for word in overrides)}
    python = interpreter(values["env.python"]) if values.get("env.python") else None
    can_start = _report("Java", _java, python) & _report("display", _display)
    can_start &= _report("interpreter", _interpreter, python)
    has_files = _report("model files", _model_files, values.get("algo.model"), values.get("algo.weights"))
    return can_start and _report("game", _game, python) and has_files
