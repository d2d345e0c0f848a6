"""`reward=icm`: the intrinsic curiosity module (Pathak et al., 2017) pays for steps whose outcome it mispredicts."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from rlfb.data.spaces import concatenated, take
from rlfb.data.transitions import Transitions
from rlfb.data.vectors import as_one_vector, n_choices
from rlfb.protocols import AUXILIARY_LOSSES, RunContext, Task
from rlfb.rewards.curiosity.prediction_encoder import Encoder, Inputs, initialized
from rlfb.rewards.curiosity.prediction_error import PredictionError, PredictionSettings, Predictor, mean_over_outcomes

HIDDEN_SIZE, HEAD_NORM = 256, 0.01
_OWN_OPTIMIZER = ("learning_rate", "batch_size", "update_proportion")


class ICMSettings(PredictionSettings):
    curiosity_strength: NonNegativeFloat
    curiosity_loss_strength: PositiveFloat | None
    forward_inverse_ratio: Annotated[float, Field(ge=0, le=1)]
    random_state_predictor: bool

    def needs(self) -> dict[str, str]:
        weight = self.curiosity_loss_strength
        return {f"curiosity_loss_strength={weight}": AUXILIARY_LOSSES} if weight else {}

    def search_space(self) -> dict[str, str]:
        own = {} if self.curiosity_loss_strength else super().search_space()
        return own | {"forward_inverse_ratio": "interval(0.05, 0.95)"}

    def unused(self, task: Task) -> dict[str, str]:
        reason = "curiosity_loss_strength is set, so ICM trains with the policy"
        return dict.fromkeys(_OWN_OPTIMIZER, reason) if self.curiosity_loss_strength else {}


def _head(n_in: int, n_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_in, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, n_out))


class Dynamics(Predictor):
    """Features that tell which action was taken (the inverse model), and their prediction (the forward model).

    As part of the policy's loss it is as published. Its own optimiser takes far fewer steps, in which heads that
    start near zero and an F that is summed over features would only shrink the features. So there it has neither.
    """

    def __init__(self, inputs: Inputs, action_space: Any, settings: ICMSettings) -> None:
        super().__init__()
        self._inputs, self._space, self._settings = inputs, action_space, settings
        self.encoder = Encoder(inputs.shapes, partial(nn.ELU, inplace=True))
        initialized(self.encoder, nn.init.xavier_uniform_)
        n_features, n_actions = self.encoder.size, spaces.flatdim(action_space)
        self.forward_model = _head(n_features + n_actions, n_features)
        self.inverse_model = _head(2 * n_features, n_actions)
        self._forward_unit = 1 if settings.curiosity_loss_strength else n_features
        if settings.curiosity_loss_strength:
            for head in (self.forward_model, self.inverse_model):
                initialized(head, lambda weight: weight.copy_(HEAD_NORM * F.normalize(torch.randn_like(weight))))

    def _encoded(self, batch: Transitions, n_envs: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """phi(obs), the action as one-hot or in -1..1, and phi(next_obs)."""
        size = len(batch)
        following = np.arange(size) + (n_envs or size)
        apart = np.flatnonzero(batch.done | (following >= size))  # any other next_obs is the obs of a later row
        following[apart] = size + np.arange(len(apart))
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self._settings.random_state_predictor):
            features = self.encoder(self._inputs(concatenated([batch.obs, take(batch.next_obs, apart)])))
        before, after = features[:size], features[following]
        actions, space = as_one_vector(batch.columns, {"action": self._space}), self._space
        if isinstance(space, spaces.Box):
            actions = (2 * actions - (space.high + space.low).ravel()) / (space.high - space.low).ravel().clip(1e-8)
        return before, torch.as_tensor(actions).to(before), after

    def _forward_errors(self, before: Tensor, actions: Tensor, after: Tensor) -> Tensor:
        return (self.forward_model(torch.cat([before, actions], 1)) - after).square().sum(1) / 2

    def _inverse_errors(self, before: Tensor, actions: Tensor, after: Tensor) -> Tensor:
        guess, space = self.inverse_model(torch.cat([before, after], 1)), self._space
        if isinstance(space, spaces.Box):
            return (guess - actions).square().sum(1) / 2
        sizes = n_choices(space).tolist()
        return -(torch.cat([logits.log_softmax(1) for logits in guess.split(sizes, 1)], 1) * actions).sum(1)

    def errors(self, batch: Transitions, n_envs: int | None = None) -> Tensor:
        return self._forward_errors(*self._encoded(batch, n_envs))

    def loss(self, batch: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        """w F + (1 - w) I. As published, F also trains the encoder, through its input and its target."""
        encoded, share = self._encoded(batch), self._settings.forward_inverse_ratio
        forward, inverse = (
            mean_over_outcomes(f(*encoded), batch) for f in (self._forward_errors, self._inverse_errors)
        )
        loss = share * forward / self._forward_unit + (1 - share) * inverse
        return loss, {"forward_loss": forward, "inverse_loss": inverse}

    def forward(self, minibatch: Any) -> Tensor:
        """As an auxiliary loss of the policy's."""
        return self.loss(minibatch.transitions())[0]


class ICM(PredictionError):
    name = "icm"

    def __init__(self, context: RunContext, settings: ICMSettings) -> None:
        build = partial(Dynamics, action_space=context.task.action_space, settings=settings)
        weight = settings.curiosity_loss_strength
        super().__init__(context, settings, settings.curiosity_strength, build, trains_itself=weight is None)
        if weight:
            context.agent.add_loss("icm_loss", weight, self.net)
