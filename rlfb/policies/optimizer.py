"""The optimiser of every network that rlfb trains itself."""

import ctypes
import inspect
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

BETAS = {"beta1": 0.9, "beta2": 0.999}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from handing each update's temporaries back to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, n_bytes in ((M_MMAP_THRESHOLD, 32 * 2**20), (M_TRIM_THRESHOLD, 192 * 2**20)):
            ctypes.CDLL(None).mallopt(option, n_bytes)


def flattened(parameters: Iterable[nn.Parameter]) -> Tensor:
    """One vector, of which the parameters become views."""
    parameters = list(parameters)
    flat = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(flat, parameters)
    return flat


def rate_tensor(device: torch.device) -> Tensor:
    return torch.zeros((), dtype=torch.float64 if device.type == "cpu" else torch.float32, device=device)


@contextmanager
def without_compiler() -> Iterator[None]:
    """For building SB3's objects. Their optimisers would import torch's compiler, which takes over a second."""
    stock = torch.optim.Optimizer
    methods = {name: inspect.unwrap(getattr(stock, name)) for name in ("add_param_group", "state_dict")}
    with patch.multiple(stock, **methods):
        yield


class FlatAdam:
    """AdamW and gradient clipping on the `flattened` parameters.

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
        self._max_grad_norm = max_grad_norm
        self._options: dict[str, Any] = BETAS | {"eps": eps, "weight_decay": weight_decay}
        self.flat = flattened(self.parameters)
        self._mean, self._square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self._n_steps = self.flat.new_zeros(())
        keep_freed_memory()

    def gradient(self, loss: Tensor) -> Tensor:
        """The clipped gradient, as one vector. It changes nothing."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = torch.cat([part.reshape(-1) for part in parts])
        if self._max_grad_norm is not None:
            gradient *= (self._max_grad_norm / (torch.linalg.vector_norm(gradient) + 1e-6)).clamp_(max=1)
        return gradient

    def apply(self, gradient: Tensor, learning_rate: float | Tensor) -> None:
        """In a traced function, a rate that changes must be a `rate_tensor`."""
        self._n_steps += 1
        # The kernel behind torch.optim.AdamW(fused=True), whose wrapper takes several times as long as the step.
        state: Any = [self.flat], [gradient], [self._mean], [self._square], [], [self._n_steps]
        torch._fused_adamw_(*state, lr=learning_rate, amsgrad=False, maximize=False, **self._options)

    def step(self, loss: Tensor, learning_rate: float | Tensor) -> None:
        self.apply(self.gradient(loss), learning_rate)

    def forget(self) -> None:
        """As before the first step."""
        for tensor in self.state_dict().values():
            tensor.zero_()

    def state_dict(self) -> dict[str, Tensor]:
        return {"mean": self._mean, "square": self._square, "n_steps": self._n_steps}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])

    def take_over(self, adam: dict[str, Any]) -> None:
        """From the state of torch's Adam, which is empty before its first update."""
        if parts := [part for _, part in sorted(adam["state"].items())]:
            mean, square = (torch.cat([part[key].ravel() for part in parts]) for key in ("exp_avg", "exp_avg_sq"))
            self.load_state_dict({"mean": mean, "square": square, "n_steps": parts[0]["step"]})
