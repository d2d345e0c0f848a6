"""The episodic bonus of a batch of envs: how far each new frame is from all that its episode remembers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlfb.data.spaces import take
from rlfb.rewards.curiosity.memory import Slots, similarity
from rlfb.rewards.curiosity.reachability import Frames, Reachability
from rlfb.rewards.curiosity.settings import CuriositySettings


class EpisodicBonus:
    """With `keeps_frames`, memories can be embedded again after the network has changed."""

    def __init__(
        self, network: Reachability, settings: CuriositySettings, n_envs: int, seed: int, keeps_frames: bool = False
    ) -> None:
        self._network, self._settings, self._keeps_frames = network, settings, keeps_frames
        self.slots = Slots(n_envs, settings.memory_size, settings.replacement, np.random.default_rng([seed, 8]))
        self._embeddings = torch.zeros(n_envs, settings.memory_size, network.embedding_size, device=network.device)
        self._frames: dict[str, np.ndarray] = {}

    def _store(self, rows: np.ndarray, embeddings: Tensor, frames: Frames) -> None:
        slots = self.slots.take(rows)
        self._embeddings[rows, slots] = embeddings
        for name, values in frames.items() if self._keeps_frames else ():
            if name not in self._frames:
                self._frames[name] = np.zeros((*self._embeddings.shape[:2], *values.shape[1:]), values.dtype)
            self._frames[name][rows, slots] = values[rows]

    @torch.no_grad()
    def __call__(self, before: Frames, after: Frames, first: np.ndarray, done: np.ndarray) -> np.ndarray:
        """0.5 + additive - similarity, and 0 for an episode's last step. An episode's first frame is always stored."""
        settings = self._settings
        self.slots.n_added[first] = 0
        if len(empty := np.flatnonzero(self.slots.n_added == 0)):
            self._store(empty, self._network.embed(take(before, empty)), before)
        embeddings, sizes = self._network.embed(after), self.slots.sizes
        scores = self._network.compare(embeddings[:, None], self._embeddings[:, : sizes.max()]).sigmoid()
        similarities = similarity(scores.cpu().numpy(), sizes, settings.aggregation)
        novel = np.flatnonzero(similarities < settings.threshold)
        self._store(novel, embeddings[novel], after)
        return np.where(done, 0, 0.5 + settings.additive - similarities).astype(np.float32)

    @torch.no_grad()
    def embed_again(self) -> None:
        for env, size in enumerate(self.slots.sizes.tolist()):
            if size:
                self._embeddings[env, :size] = self._network.embed(take(self._frames, (env, slice(size))))

    def state_dict(self) -> dict[str, Any]:
        slots = {"n_added": self.slots.n_added, "rng": self.slots.rng.bit_generator.state}
        return slots | {"embeddings": self._embeddings, "frames": self._frames}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.slots.n_added, self.slots.rng.bit_generator.state = state["n_added"], state["rng"]
        self._embeddings.copy_(state["embeddings"])
        self._frames = state["frames"]
