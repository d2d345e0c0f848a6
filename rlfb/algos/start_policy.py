"""The policy as it was before training, to which the KL penalty holds it."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from rlfb.data.spaces import take
from rlfb.policies.actor import ActorCritic, State, state_on


class StartPolicy:
    """A copy of the weights that train. If the trunk is among them, it follows each episode with its own memory."""

    def __init__(self, agent: ActorCritic) -> None:
        shared = [agent.view, *(parameter for parameter in agent.parameters() if not parameter.requires_grad)]
        self._actor = deepcopy(agent, {id(part): part for part in shared})
        self.weights = {name: p.detach() for name, p in self._actor.named_parameters() if p.requires_grad}
        self.memory: State = None
        self.inputs: Any = None
        """Where it has a trunk of its own, what that made of each step of the rollout."""

    def follow(self, kept: Any, first: Tensor) -> Any:
        inputs, _, self.memory = self._actor.replay(kept, first[:, None], self.memory)
        return inputs

    @torch.no_grad()
    def distribution(self, rows: Tensor, inputs: Any) -> Any:
        """On these rows of the rollout, where the policy's own trunk gave `inputs`."""
        return self._actor(inputs if self.inputs is None else take(self.inputs, rows))[0]

    def restore(self, weights: dict[str, Tensor], memory: State) -> None:
        for name, tensor in self.weights.items():
            tensor.copy_(weights[name])
        self.memory = state_on(memory, self._actor.device)
