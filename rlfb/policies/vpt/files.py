"""OpenAI's `.model` and `.weights` files, read without running any code from them."""

import pickle
from pathlib import Path

import torch
from torch import Tensor

from rlfb.data.files import replacing
from rlfb.data.guarded import check_size, read_json, reading
from rlfb.data.pickles import load_plain
from rlfb.data.weights import read_torch_file
from rlfb.errors import RlfbError
from rlfb.policies.vpt.network import VPT, Architecture

PRETRAINED = Path(__file__).parent / "pretrained"
MAX_MODEL_BYTES = 2**20
TRUNK = ("net.img_process.", "net.recurrent_layer.")


def _locate(name: str | Path, shipped_suffix: str) -> Path:
    """A path, or the name of a model that ships with rlfb."""
    path = PRETRAINED / f"{name}{shipped_suffix}" if name == "voxel" else Path(name).expanduser()
    if not path.is_file():
        raise RlfbError(f"The VPT file {path} does not exist.")
    return path


def read_architecture(model: str | Path) -> Architecture:
    """Read a `.model` pickle, or a `.json` file of the same layout."""
    path = _locate(model, ".json")
    with reading(f"{path} as a VPT .model file"):
        check_size(path, MAX_MODEL_BYTES)
        # Entries that nobody reads may hold objects of OpenAI's libraries.
        content = read_json(path) if path.suffix.lower() == ".json" else load_plain(path, skip_objects=True)
        arguments = content["model"]["args"]
        return Architecture.model_validate(arguments["net"]["args"] | arguments["pi_head_opts"])


def read_weights(weights: str | Path, architecture: Architecture) -> dict[str, Tensor]:
    """The file's tensors as float32, checked against the architecture. The value head may be missing."""
    path = _locate(weights, ".weights")
    with reading(f"{path} as a VPT .weights file"):
        state = {key: value.float() for key, value in read_torch_file(path).items()}
    with torch.device("meta"):
        expected = VPT(architecture).state_dict()
    faults = [f"{key} is missing" for key in expected if key not in state and not key.startswith("value_head.")]
    for key, value in state.items():
        if key not in expected:
            faults += [f"{key} has no place"] * key.startswith(TRUNK)
        elif value.shape != expected[key].shape:
            faults.append(f"{key} is {list(value.shape)}, not {list(expected[key].shape)}")
        elif not value.isfinite().all():
            faults.append(f"{key} is not finite")
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise RlfbError(f"{path} does not match the .model file: {'; '.join(faults[:3])}{more}.")
    return state


def load_vpt(model_path: str | Path, weights_path: str | Path) -> VPT:
    """A frozen VPT network on the CPU, called as `net(frames[B, T, H, W, 3], first[B, T], memory=None)`."""
    architecture = read_architecture(model_path)
    state = read_weights(weights_path, architecture)
    network = VPT(architecture)
    network.load_state_dict(state, strict=False)
    return network.eval().requires_grad_(False)


def write_vpt(stem: Path, architecture: Architecture, state: dict[str, Tensor]) -> None:
    """Write `stem.model` and `stem.weights` in OpenAI's layout."""
    arguments = architecture.model_dump()
    content = {
        "model": {"args": {"pi_head_opts": {"temperature": arguments.pop("temperature")}, "net": {"args": arguments}}}
    }
    with replacing(stem.with_suffix(".model")) as partial:
        partial.write_bytes(pickle.dumps(content, protocol=4))
    with replacing(stem.with_suffix(".weights")) as partial, partial.open("wb") as file:
        torch.save({key: value.cpu().contiguous() for key, value in state.items()}, file)
