"""sb3-contrib's LSTM actor-critic networks."""

from typing import Any, ClassVar, Literal, NamedTuple

import sb3_contrib
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from rlfb.policies.actor import Encoded, State
from rlfb.policies.distributions import Distribution
from rlfb.policies.lstm import run_lstm
from rlfb.policies.sb3 import Activation
from rlfb.policies.standard import StandardActor
from rlfb.policies.view import View

LSTMForm = Literal["sb3", "baselines"]


def initialize_as_baselines(module: nn.Module) -> None:
    """Orthogonal weights of gain 1, and no biases, not even the forget gate's."""
    for parameter in module.parameters():
        (nn.init.orthogonal_ if parameter.ndim > 1 else nn.init.zeros_)(parameter)


class LSTMState(NamedTuple):
    """Both are [batch, LSTMs, layers, units]: the actor's LSTM, then the critic's if it has one."""

    hidden: Tensor
    cell: Tensor


class _Stock(sb3_contrib.RecurrentPPO):
    """With its policies under the names that SB3's own algorithms use."""

    policy_aliases: ClassVar = {
        name.replace("Lstm", ""): policy for name, policy in sb3_contrib.RecurrentPPO.policy_aliases.items()
    }


class RecurrentActor(StandardActor):
    """Its trunk is the features extractor and the LSTMs. In Baselines' form, both heads read and train one LSTM."""

    stock = _Stock  # type: ignore[assignment]
    trains_trunk = True
    extractor_options: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        context: View,
        net_arch: list[int],
        activation: Activation,
        log_std_init: float,
        normalize_value: bool = False,
        lstm_hidden_size: PositiveInt = 256,
        n_lstm_layers: PositiveInt = 1,
        enable_critic_lstm: bool = True,
        shared_lstm: bool = False,
        lstm_form: LSTMForm = "sb3",
    ) -> None:
        self._is_joint = lstm_form == "baselines"
        super().__init__(
            context,
            net_arch,
            activation,
            log_std_init,
            normalize_value,
            lstm_hidden_size=lstm_hidden_size,
            n_lstm_layers=n_lstm_layers,
            enable_critic_lstm=enable_critic_lstm and not self._is_joint,
            shared_lstm=shared_lstm or self._is_joint,
            **self.extractor_options,
        )
        if self._is_joint:
            initialize_as_baselines(nn.ModuleList([self.network.lstm_actor, self.network.action_net]))
        self._lstms = [lstm for lstm in (self.network.lstm_actor, self.network.lstm_critic) if lstm is not None]
        self._state_shape = len(self._lstms), n_lstm_layers, lstm_hidden_size

    def _run(self, lstm: Any, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return run_lstm(lstm, *inputs)

    def encode(self, obs: Any, first: Tensor, state: State) -> Encoded:
        network = self.network
        features = self.features(obs)
        hidden, cell = features.new_zeros(2, len(first), *self._state_shape) if state is None else state
        outputs, hiddens, cells = zip(
            *(self._run(lstm, features, first, hidden[:, i], cell[:, i]) for i, lstm in enumerate(self._lstms)),
            strict=True,
        )
        if network.critic is not None:
            for_value = network.critic(features)
        elif self._is_joint:
            for_value = outputs[0]
        else:
            for_value = outputs[0].detach() if network.shared_lstm else outputs[1]
        return Encoded(
            {"policy": outputs[0], "value": for_value},
            features[:, : self.feature_size] if self.feature_size else None,
            LSTMState(torch.stack(hiddens, 1), torch.stack(cells, 1)),
        )

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Distribution, Tensor]:
        layers = self.network.mlp_extractor
        return self.heads(layers.forward_actor(inputs["policy"]), layers.forward_critic(inputs["value"]))
