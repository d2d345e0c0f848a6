"""The optimiser of every network that rlfb trains itself."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


class FlatAdam:
    """AdamW and gradient clipping on one vector, of which the parameters become views.

    With small networks, the time of a step is the number of tensors it touches. Make it after moving the
    network to its device.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        max_grad_norm: float | None = None,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.max_grad_norm = max_grad_norm
        self.flat = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.flat, self.parameters)
        self.flat.grad = self.gradient = torch.zeros_like(self.flat)
        self._adam = torch.optim.AdamW([self.flat], eps=eps, weight_decay=weight_decay, fused=True)

    def step(self, loss: Tensor, learning_rate: float) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        torch.cat([gradient.reshape(-1) for gradient in gradients], out=self.gradient)
        if self.max_grad_norm is not None:
            self.gradient *= (self.max_grad_norm / (torch.linalg.vector_norm(self.gradient) + 1e-6)).clamp_(max=1)
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()

    def state_dict(self) -> dict[str, Any]:
        return self._adam.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state)
