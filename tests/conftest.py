import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def isolated(tmp_path_factory):
    """No test sees the user's W&B account or state, and any W&B traffic would stay on loopback."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        for name in ("WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR", "RLFB_STATE_DIR"):
            patch.setenv(name, str(home))
        patch.setenv("NETRC", str(home / "netrc"))
        patch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("SDL_VIDEODRIVER", "dummy")
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        patch.setenv("LAB_STAND_IN_PYTHON", os.environ.get("LAB_STAND_IN_PYTHON", sys.executable))
        torch.set_num_threads(1)
        yield


def reference_data(name, what):
    folder = Path(os.environ.get("RLFB_REFERENCE_DATA", "missing")) / name
    if not folder.is_dir():
        pytest.skip(f"RLFB_REFERENCE_DATA does not point to {what}")
    return folder


@pytest.fixture(scope="session")
def vpt_data():
    return reference_data("vpt", "the outputs of OpenAI's VPT implementation")


@pytest.fixture(scope="session")
def navigation_data():
    return reference_data("navigation", "the navigation study's reward models")
