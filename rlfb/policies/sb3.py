"""Choosing Stable-Baselines3's policy class for a space, and exporting to a zip that stock SB3 loads."""

from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar, Literal

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import Tensor, nn

from rlfb.data.files import replacing
from rlfb.data.spaces import leaves
from rlfb.data.transitions import obs_columns
from rlfb.policies.actor import Actor
from rlfb.policies.linear import quicken_linear_layers
from rlfb.policies.optimizer import without_compiler
from rlfb.policies.view import View

Activation = Literal["tanh", "relu", "elu", "leaky_relu"]
ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "leaky_relu": nn.LeakyReLU}
NATURE_CNN_MIN_SIDE = 36


def small_cnn(shape: tuple[int, ...], n_members: int = 1) -> tuple[nn.Sequential, int]:
    """Convolutions that halve an image of any size to at most 6 a side, and the flat size of what they give.

    The members of an ensemble share the input and run as the groups of one convolution.
    """
    n_in, height, width = shape
    layers: list[nn.Module] = []
    while not layers or max(height, width) > 6:
        n_out = n_members * (32 if layers else 16)
        layers += [nn.Conv2d(n_in, n_out, 3, stride=2, padding=1, groups=n_members if layers else 1), nn.ReLU()]
        n_in, height, width = n_out, (height + 1) // 2, (width + 1) // 2
    return nn.Sequential(*layers, nn.Flatten()), n_in // n_members * height * width


def _is_viewed_image(space: spaces.Space) -> bool:
    """A `View` leaves only images as uint8, and puts their channels first."""
    return space.dtype == np.uint8


class SmallImageExtractor(BaseFeaturesExtractor):
    """For spaces with an image that is too small for SB3's NatureCNN, and others on which SB3's extractors fail."""

    def __init__(self, observation_space: spaces.Space) -> None:
        parts = [
            small_cnn(leaf.shape or ()) if _is_viewed_image(leaf) else (nn.Flatten(), get_flattened_obs_dim(leaf))
            for leaf in leaves(observation_space).values()
        ]
        super().__init__(observation_space, int(sum(size for _, size in parts)))
        self.names = list(leaves(observation_space))
        self.parts = nn.ModuleList(module for module, _ in parts)

    def forward(self, obs: Any) -> Tensor:
        columns = obs_columns("obs", obs)
        return torch.cat([part(columns[name]) for name, part in zip(self.names, self.parts, strict=True)], dim=1)


class SB3Actor(Actor):
    """Holds one of `stock`'s own policy networks."""

    stock: ClassVar[type[BaseAlgorithm]]
    export_options: ClassVar[dict[str, Any]] = {}

    @without_compiler()
    def __init__(self, context: View, net_arch: list[int], activation: Activation, **options: Any) -> None:
        super().__init__(context)
        space = context.observation_space
        images = [leaf.shape or () for leaf in leaves(space).values() if _is_viewed_image(leaf)]
        self.alias = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "CnnPolicy" if images else "MlpPolicy"
        self.options = {"net_arch": net_arch, "activation_fn": ACTIVATIONS[activation], **options}
        # SB3 makes each key a module's attribute, which `items` or `type` cannot be.
        has_taken_key = isinstance(space, spaces.Dict) and any(hasattr(nn.ModuleDict(), key) for key in space.spaces)
        # It gives the size of a MultiDiscrete as a NumPy integer, which torch's LSTM refuses.
        has_odd_size = "lstm_hidden_size" in options and spaces.MultiDiscrete in map(type, leaves(space).values())
        if has_taken_key or has_odd_size or any(min(shape[1:]) < NATURE_CNN_MIN_SIDE for shape in images):
            self.options.setdefault("features_extractor_class", SmallImageExtractor)
        self.network: Any = self.stock.policy_aliases[self.alias](
            space, context.action_space, lambda _: 0.0, **self.options
        )
        quicken_linear_layers(self.network)

    @without_compiler()
    def export(self, folder: Path) -> None:
        """`policy.zip`, and `vecnormalize.pkl` beside it if the policy expects normalised observations."""
        view, idle = self.view, gymnasium.Env[Any, Any]()
        idle.observation_space, idle.action_space = deepcopy(view.observation_space), deepcopy(view.action_space)
        envs = DummyVecEnv([lambda: idle])
        stock: Any = self.stock
        options = {"policy_kwargs": dict(self.options), "device": "cpu", **self.export_options}
        # Given the envs, SB3 would guess the images' channel order again, and guess wrong for deep stacks.
        model = stock(self.alias, None, _init_setup_model=False, **options)
        model.env, model.n_envs = envs, 1
        model.observation_space, model.action_space = envs.observation_space, envs.action_space
        model._setup_model()
        model.policy.load_state_dict(self.network.state_dict())
        with replacing(folder / "policy.zip") as partial, partial.open("wb") as file:
            model.save(file)
        if view.statistics:
            by_key: Any = {name.removeprefix("obs."): statistics for name, statistics in view.statistics.items()}
            keys = list(by_key) if isinstance(view.observation_space, spaces.Dict) else None
            normalizer = VecNormalize(envs, training=False, norm_reward=False, norm_obs_keys=keys)
            normalizer.obs_rms = by_key if keys else by_key["obs"]
            with replacing(folder / "vecnormalize.pkl") as partial:
                normalizer.save(str(partial))
