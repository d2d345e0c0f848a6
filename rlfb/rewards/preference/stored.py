"""Reward models from files: rlfb's own, and those of the navigation study's authors."""

from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Space

from rlfb import registry
from rlfb.data import spaces, study
from rlfb.data.files import load_tree
from rlfb.data.guarded import check_size, reading
from rlfb.data.transitions import EXTRA, obs_columns
from rlfb.data.weights import SizedFor, check_finite, read_torch_file
from rlfb.errors import RlfbError
from rlfb.policies.vpt.layers import ImageEncoder
from rlfb.protocols import FEATURES
from rlfb.rewards.preference.model import FILE_NAME, FORMAT_VERSION, RewardModel

FRAMES_PER_PASS = 256
_STUDY_LAYERS = "linear_relu_stack."


@torch.no_grad()
def features_of(encoder: torch.nn.Module, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The column that a policy with this image encoder would have recorded."""
    frames, device = torch.from_numpy(columns["obs.pov"]), next(encoder.parameters()).device
    features = torch.cat([encoder(part.to(device)) for part in frames.split(FRAMES_PER_PASS)])
    return {EXTRA + FEATURES: features.cpu().numpy()}


class StoredReward:
    """A saved reward model, on the CPU until it is moved."""

    def __init__(self, tree: dict[str, Any], path: Path) -> None:
        spec, weights, encoder = tree["spec"], tree["weights"], tree["encoder"] or {}
        with SizedFor(weights | encoder):
            self.model, self.encoder = RewardModel(spec), ImageEncoder(**spec["encoder"]) if encoder else None
        check_finite(weights | encoder)
        self.model.load_state_dict(weights)
        if self.encoder:
            self.encoder.load_state_dict(encoder)
        self.path = path
        self.observation_space, self.action_space = self.model.observation_space, self.model.action_space

    def to(self, device: str) -> StoredReward:
        self.model, self.encoder = self.model.to(device), self.encoder and self.encoder.to(device)
        return self

    def check_fits(self, observation_space: Space, action_space: Space, whose: str) -> None:
        """Bounds matter for actions alone, where other ones mean other units."""
        inputs = set(self.model.spec["inputs"])
        if inputs - {"action"} and _layout(self.observation_space) != _layout(observation_space):
            what, ours, theirs = "observations", self.observation_space, observation_space
        elif "action" in inputs and self.action_space != action_space:
            what, ours, theirs = "actions", self.action_space, action_space
        else:
            return
        raise RlfbError(f"The reward model {self.path} reads the {what} {ours}, but {whose} has {theirs}.")

    @torch.no_grad()
    def score(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        if self.encoder:
            columns = ChainMap(features_of(self.encoder, columns), columns)  # type: ignore[arg-type]
        return self.model.score(columns)

    def __call__(self, obs: Any, action: Any = None, next_obs: Any = None) -> np.ndarray:
        """Rewards for a batch of raw observations and actions. Inputs that the model does not read may be left out."""
        columns: dict[str, np.ndarray] = {}
        sizes = set()
        for name, values in {"obs": obs, "action": action, "next_obs": next_obs}.items():
            if name in self.model.spec["inputs"]:
                if values is None:
                    raise RlfbError(f"This reward model reads {name}, which was not given.")
                batch, size = spaces.as_batch(
                    values, self.action_space if name == "action" else self.observation_space, name
                )
                columns |= obs_columns(name, batch)
                sizes.add(size)
        if len(sizes) > 1:
            raise RlfbError("The reward model's inputs have different batch sizes.")
        rewards = self.score(columns)
        return rewards[0] if sizes == {None} else rewards


def _layout(space: Space) -> dict[str, Any]:
    return {
        name: (leaf.shape, spaces.is_image(leaf)) if isinstance(leaf, Box) else leaf
        for name, leaf in spaces.leaves(space).items()
    }


def _read_study_model(path: Path) -> dict[str, Any]:
    """A state dict as `torch.save` writes it, as the content of one of rlfb's files."""
    check_size(path)
    state = read_torch_file(path)
    if not state or not all(key.startswith(_STUDY_LAYERS) for key in state):
        raise RlfbError(f"{path} is not a reward model: rlfb reads its own, and the navigation study's.")
    sizes = [len(tensor) for key, tensor in state.items() if key.endswith(".bias")]
    net = {"net": "dropout_mlp", "net_kwargs": {}, "inputs": ["obs", "action"], "hidden_sizes": sizes[:-1]}
    weights = {key.replace(_STUDY_LAYERS, "net.members.0."): tensor for key, tensor in state.items()}
    return {
        "spec": study.SPACES | net | {"ensemble_size": 1, "squash": True, "encoder": None},
        "weights": weights | {"offset": torch.zeros(()), "scale": torch.ones(())},
        "encoder": None,
    }


def load_reward_model(path: str | Path) -> StoredReward:
    """Load a reward model from its file or its run folder. Call it as `model(obs, action)` on NumPy batches."""
    path = Path(path).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise RlfbError(f"The reward model {path} does not exist.")
    with path.open("rb") as file:
        is_zip = file.read(4) == b"PK\3\4"
    registry.load_plugins()
    with reading(f"the reward model {path}"), torch.random.fork_rng(devices=[]):
        tree = _read_study_model(path) if is_zip else load_tree(path, "reward model", FORMAT_VERSION)
        return StoredReward(tree, path)
