"""PPO with an LSTM policy."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import sb3_contrib
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from rlfb.algos.base import AlgoContext
from rlfb.algos.grounding import Grounding
from rlfb.algos.ppo import N_COLUMNS, PPOCore
from rlfb.algos.ppo_settings import PPOSettings
from rlfb.policies.actor import Encoded, State
from rlfb.policies.board import BoardActor
from rlfb.policies.lstm import most_wipes
from rlfb.policies.recurrent import LSTMForm, LSTMState, RecurrentActor
from rlfb.policies.tracing import Traced
from rlfb.policies.view import as_tensors
from rlfb.protocols import GROUNDING_LOSS, GROUNDING_TARGETS, TARGETS, Task
from rlfb.registry import around


class RecurrentPPOSettings(PPOSettings):
    lstm_hidden_size: int = Field(ge=1, le=8192)
    n_lstm_layers: int = Field(ge=1, le=64)
    enable_critic_lstm: bool
    shared_lstm: bool
    lstm_form: LSTMForm
    aux_coef: NonNegativeFloat
    aux_batch_size: PositiveInt
    # VPT's, which has a memory of its own under algo=ppo.
    model: None = None
    weights: None = None
    keys: None = None
    trainable: None = None

    has_lstm: ClassVar = True

    def provides(self) -> set[str]:
        has_encoder = getattr(self.policy_class(), "feature_size", 0)
        return super().provides() | ({GROUNDING_LOSS} if has_encoder else set())

    def needs(self) -> dict[str, str]:
        return super().needs() | ({f"aux_coef={self.aux_coef}": GROUNDING_TARGETS} if self.aux_coef else {})

    def search_space(self) -> dict[str, str]:
        sizes = sorted({max(self.lstm_hidden_size // 2, 1), self.lstm_hidden_size, 2 * self.lstm_hidden_size})
        return super().search_space() | {
            "lstm_hidden_size": f"choice({', '.join(map(str, sizes))})",
            **({"aux_coef": around(self.aux_coef, 10)} if self.aux_coef else {}),
        }

    def unused(self, task: Task) -> dict[str, str]:
        unused = super().unused(task) | ({} if self.aux_coef else {"aux_batch_size": "aux_coef is 0"})
        if self._has_one_lstm:
            unused |= dict.fromkeys(("enable_critic_lstm", "shared_lstm"), "both heads read and train one LSTM")
        if self.policy == "lnlstm":
            unused |= dict.fromkeys(("n_lstm_layers", "lstm_form"), "the lnlstm policy has no such setting")
        return unused

    @property
    def _has_one_lstm(self) -> bool:
        return self.lstm_form == "baselines" or self.policy == "lnlstm"

    def conflicts(self, at: str) -> Iterator[str]:
        yield from super().conflicts(at)
        if self.policy == "lnlstm" and self.n_lstm_layers > 1:
            yield f"{at}.policy=lnlstm has one layer. Set {at}.n_lstm_layers=1, or {at}.policy=lstm."
        if self.shared_lstm and self.enable_critic_lstm and not self._has_one_lstm:
            yield f"{at}.shared_lstm=true gives the critic the actor's LSTM. Set {at}.enable_critic_lstm=false too."


class RecurrentPPO(PPOCore, sb3_contrib.RecurrentPPO):
    stock = sb3_contrib.RecurrentPPO

    def __init__(self, context: AlgoContext, settings: RecurrentPPOSettings) -> None:
        super().__init__(context, settings)
        if GROUNDING_TARGETS in context.task.provides():
            target_size = context.envs.extras(np.arange(0))[TARGETS].shape[1]
            loss = Grounding(self.agent.feature_size, target_size, settings.aux_batch_size)
            self.add_loss("grounding_loss", settings.aux_coef, loss)

    def _trace(self) -> None:
        agent = self.agent
        # cuDNN's LSTM keeps state of its own between its forward and backward kernels.
        if (
            type(self) is not RecurrentPPO
            or type(agent) not in (RecurrentActor, BoardActor)
            or self.device.type != "cpu"
        ):
            return

        # A record gives plain tensors.
        def flat_encode(obs: Any, first: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
            inputs, _, after = agent.encode(obs, first, state or None)
            return inputs["policy"], inputs["value"], *after

        def encode(viewed: Any, first: np.ndarray, state: State) -> Encoded:
            policy, value, *after = step(
                as_tensors(viewed, self.device), torch.from_numpy(first[:, None]), *state or ()
            )
            return Encoded({"policy": policy, "value": value}, None, LSTMState(*after))

        step = Traced(flat_encode)
        self._encode, self._sample = encode, Traced(self.sample)
        self._learn = Traced(self._learn, lambda _, *columns: most_wipes(columns[N_COLUMNS]))
