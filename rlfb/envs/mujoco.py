"""Making Gymnasium's MuJoCo envs quietly, and so that they can be filmed without a screen."""

import os
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

import gymnasium

from rlfb.data.video import has_display


def make_mujoco(env_id: str, **kwargs: Any) -> gymnasium.Env:
    with suppress(ImportError):  # Gymnasium says what to install
        # It would repeat each warning for every env, and leave a MUJOCO_LOG.TXT in the working folder.
        import_module("mujoco").set_mju_user_warning(_warn)
    if kwargs.get("render_mode") and not kwargs.keys() & {"camera_name", "camera_id", "default_camera_config"}:
        kwargs["camera_name"] = "track"  # where the model has one; a runner soon leaves Gymnasium's still camera
    env = gymnasium.make(env_id, **kwargs)
    if env.render_mode:
        before_opengl()
    if env.render_mode and not has_display():
        os.environ.setdefault("MUJOCO_GL", "egl")
        draw_cheaply(env.get_wrapper_attr("model"))
    return env


def before_opengl() -> None:
    """Torch's optimisers import Triton if it is there, which crashes the process once Mesa has loaded its own LLVM."""
    with suppress(ImportError):
        import_module("triton")


def draw_cheaply(model: Any) -> None:
    """These take most of the time where a CPU draws."""
    model.vis.quality.shadowsize = model.vis.quality.offsamples = model.mat_reflectance[:] = 0


def _warn(message: str) -> None:
    # Deprecations are about Gymnasium's model files, which a user cannot mend.
    warnings.warn(f"MuJoCo: {message}", DeprecationWarning if "deprecated" in message else RuntimeWarning, stacklevel=1)
