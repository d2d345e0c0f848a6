"""`reward=rnd`: random network distillation (Burda et al., 2018) pays for observations unlike those seen before."""

from functools import partial

from pydantic import NonNegativeFloat
from torch import Tensor, nn

from rlfb.data.transitions import Transitions
from rlfb.protocols import RunContext
from rlfb.rewards.curiosity.prediction_encoder import Encoder, Inputs, initialized
from rlfb.rewards.curiosity.prediction_error import PredictionError, PredictionSettings, Predictor, mean_over_outcomes

N_OUTPUTS = 128


class RNDSettings(PredictionSettings):
    scale: NonNegativeFloat


def _network(inputs: Inputs, n_hidden_layers: int) -> nn.Module:
    encoder = Encoder(inputs.shapes, partial(nn.LeakyReLU, inplace=True))
    layers = [encoder, nn.Linear(encoder.size, N_OUTPUTS)]
    for _ in range(n_hidden_layers):
        layers += [nn.ReLU(), nn.Linear(N_OUTPUTS, N_OUTPUTS)]
    return initialized(nn.Sequential(*layers), partial(nn.init.orthogonal_, gain=nn.init.calculate_gain("relu")))


class Distillation(Predictor):
    """A fixed random network, and a deeper one that learns to give the same output for `next_obs`."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self._inputs = inputs
        self.target, self.predictor = _network(inputs, 0).requires_grad_(False), _network(inputs, 2)

    def errors(self, batch: Transitions, n_envs: int | None = None) -> Tensor:
        inputs = self._inputs(batch.next_obs)
        return (self.predictor(inputs) - self.target(inputs)).square().mean(1)

    def loss(self, batch: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        loss = mean_over_outcomes(self.errors(batch), batch)
        return loss, {"loss": loss}


class RND(PredictionError):
    name = "rnd"

    def __init__(self, context: RunContext, settings: RNDSettings) -> None:
        super().__init__(context, settings, settings.scale, Distillation)
