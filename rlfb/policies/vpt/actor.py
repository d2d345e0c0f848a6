"""VPT as a policy: a trunk whose output is cached while it is frozen, the heads, and a head for `ESC`."""

from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlfb.data.nested import is_under
from rlfb.errors import ConfigError, RlfbError, suggest
from rlfb.policies.actor import ActorCritic, Encoded, State
from rlfb.policies.distributions import Categoricals
from rlfb.policies.linear import quicken_linear_layers
from rlfb.policies.values import ValueNormalizer
from rlfb.policies.view import View
from rlfb.policies.vpt.actions import N_BUTTONS, buttons_using
from rlfb.policies.vpt.files import write_vpt
from rlfb.policies.vpt.layers import Memory
from rlfb.policies.vpt.network import VPT, ActionHead, Architecture

HEADS = ("net.lastlayer", "net.final_ln", "pi_head", "esc_head", "value_head")
"""Everything after the trunk."""
ENCODER, TRANSFORMER = "net.img_process", "net.recurrent_layer"
LEAST_MIXED_WIDTH = 1024
"""On CUDA, a frozen image encoder of VPT-1x's size or more runs in half precision. A small one would gain nothing."""
_BUTTONS = "pi_head.buttons.linear_layer."
_NEVER = -1e4
_UNTRAINED_ESC_CHANCE = 1e-4


def reaches(layers: Collection[str] | None, part: str) -> bool:
    """Whether any of these layers is in this part of the network, or holds it."""
    return any(is_under(layer, part) or is_under(part, layer) for layer in layers or ())


class VPTActor(ActorCritic):
    """With `keys`, the buttons head keeps only the rows that press nothing else."""

    def __init__(self, context: View, architecture: Architecture, keys: list[str] | None) -> None:
        super().__init__(context)
        self.architecture, self.feature_size = architecture, architecture.hidsize
        self._replays_features = False
        self.buttons = np.arange(N_BUTTONS) if keys is None else buttons_using(keys)
        network = VPT(architecture, len(self.buttons))
        self.net, self.pi_head, self.value_head = network.net, network.pi_head, network.value_head
        self.esc_head = ActionHead(architecture.hidsize, 2, temperature=1.0)
        with torch.no_grad():
            self.esc_head.linear_layer.weight.zero_()
            self.esc_head.linear_layer.bias.copy_(torch.tensor([1, _UNTRAINED_ESC_CHANCE]).log())
        quicken_linear_layers(self)

    def load_weights(self, state: dict[str, Tensor]) -> None:
        """Take a checked `.weights` file. OpenAI's have no `ESC` head, which then starts nearly silent."""
        rows = {key: value[self.buttons] for key, value in state.items() if key.startswith(_BUTTONS)}
        try:
            self.load_state_dict(state | rows, strict=False)
        except RuntimeError as error:
            raise RlfbError(f"The .weights file does not match the .model file: {error}") from error

    def export(self, folder: Path) -> None:
        """`policy.model` and `policy.weights`, with the whole buttons head; rows left out are never chosen."""
        state = {key: value.cpu() for key, value in self.state_dict().items()}
        for key, fill in ((_BUTTONS + "weight", 0.0), (_BUTTONS + "bias", _NEVER)):
            whole = torch.full((N_BUTTONS, *state[key].shape[1:]), fill)
            state[key] = whole.index_copy(0, torch.from_numpy(self.buttons), state[key])
        write_vpt(folder / "policy", self.architecture, state)

    def train_only(self, layers: Collection[str]) -> None:
        known = [name for name, module in self.named_modules() if name and any(True for _ in module.parameters())]
        if unknown := [layer for layer in layers if layer not in known]:
            raise ConfigError(
                *(f"algo.trainable: this model has no {name}. {suggest(name, known)}" for name in unknown)
            )
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(reaches(layers, name))
        self.trains_trunk = reaches(layers, ENCODER) or reaches(layers, TRANSFORMER)
        self._replays_features = not reaches(layers, ENCODER)

    def encode(self, obs: Any, first: Tensor, state: State) -> Encoded:
        frames = obs["pov"].permute(0, 2, 3, 1)
        is_mixed = frames.is_cuda and self._replays_features and self.feature_size >= LEAST_MIXED_WIDTH
        with torch.autocast("cuda", torch.float16) if is_mixed else nullcontext():
            features = self.net.img_process(frames)
        return self._attend(features.float(), first, state)

    def _attend(self, features: Tensor, first: Tensor, state: State) -> Encoded:
        memory = None if state is None else Memory(*state)
        output, memory = self.net.recurrent_layer(features.unflatten(0, first.shape), first, memory)
        return Encoded(output.flatten(0, 1), features, memory)

    def to_keep(self, obs: Any, encoded: Encoded) -> Any:
        """A frozen image encoder need not run again."""
        return encoded.features if self._replays_features else obs

    def replay(self, kept: Any, first: Tensor, state: State) -> Encoded:
        return (self._attend if self._replays_features else self.encode)(kept, first, state)

    def forward(self, inputs: Tensor) -> tuple[Categoricals, Tensor]:
        latent = self.net.latent(inputs)
        heads = self.pi_head["camera"], self.pi_head["buttons"], self.esc_head
        return Categoricals([head(latent) for head in heads]), self.value_head(latent)

    def value_normalizer(self) -> ValueNormalizer:
        return self.value_head.normalizer

    def to_env(self, actions: Tensor) -> np.ndarray:
        camera, row, escape = actions.cpu().numpy().T
        return np.stack([camera, self.buttons[row], escape], axis=1)

    def from_env(self, actions: np.ndarray) -> Tensor:
        camera, buttons, escape = actions.T
        if not np.isin(buttons, self.buttons).all():
            raise RlfbError("The demonstrations press keys that are not in algo.keys. Add them, or set algo.keys=null.")
        return torch.as_tensor(
            np.stack([camera, self.buttons.searchsorted(buttons), escape], axis=1), device=self.device
        )
