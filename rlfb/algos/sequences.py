"""A rollout as sequences, for a policy whose trunk trains and so must run again in every update."""

import math

import numpy as np
import torch
from torch import Tensor

from rlfb.policies.actor import State


class Sequences:
    """Equally long stretches of each env's steps, each with the memory that the policy had at its start.

    Episodes may start anywhere in them. If `n_steps` cannot be cut evenly, neighbours share a step.
    """

    def __init__(self, n_steps: int, n_envs: int, longest: int, device: torch.device) -> None:
        n_parts = math.ceil(n_steps / longest)
        self.length, self._n_envs = math.ceil(n_steps / n_parts), n_envs
        starts = np.linspace(0, n_steps - self.length, n_parts).round().astype(int)
        self._part_from = {start: part for part, start in enumerate(starts.tolist())}
        openings = (starts[:, None] * n_envs + np.arange(n_envs)).ravel()
        self._rows = openings[:, None] + n_envs * np.arange(self.length)
        self._openings = torch.as_tensor(openings, device=device)
        self._first = torch.zeros(n_steps * n_envs, dtype=torch.bool, device=device)
        self._memories: list[Tensor] = []

    def _of_envs(self, number: int) -> slice:
        return slice(number * self._n_envs, (number + 1) * self._n_envs)

    def record(self, t: int, first: Tensor, before: State, after: State) -> None:
        """Step t of the rollout, with the policy's memory before and after it saw the observations."""
        self._first[self._of_envs(t)] = first
        if t in self._part_from:
            self._memories = self._memories or [part.new_zeros(len(self._rows), *part.shape[1:]) for part in after]
            for i, memory in enumerate(self._memories):
                memory[self._of_envs(self._part_from[t])] = 0 if before is None else before[i]

    def shuffled(self) -> np.ndarray:
        """The rollout's rows, one whole sequence after another."""
        return np.random.permutation(self._rows).ravel()  # noqa: NPY002

    def context(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Of some of those sequences: where episodes start, [sequences, length], then each part of the memory."""
        numbers = torch.searchsorted(self._openings, rows[:: self.length].contiguous())
        return self._first[rows].view(-1, self.length), *(part[numbers] for part in self._memories)
