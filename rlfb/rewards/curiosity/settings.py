"""The settings of `reward=episodic_curiosity`. Their meanings are in its config file."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from gymnasium.spaces import Space
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from rlfb.data.memory import total_memory
from rlfb.data.spaces import has_image, n_bytes, to_json
from rlfb.errors import RlfbError
from rlfb.protocols import A_CAMERA, Task
from rlfb.registry import FullPath, Settings, around
from rlfb.rewards.curiosity.memory import Aggregation, Replacement
from rlfb.rewards.curiosity.pairs import Sampler
from rlfb.rewards.curiosity.reachability import Comparator, Encoder, load_reachability

NETWORK_KEYS = ("encoder", "embedding_size", "comparator", "comparator_arch")
_TRAINING_KEYS = ("buffer_steps", "epochs", "batch_size", "learning_rate", "k", "gap", "pairs")


class CuriositySettings(Settings):
    scale: PositiveFloat
    additive: float
    memory_size: Annotated[int, Field(ge=1, le=100_000)]
    aggregation: Aggregation
    replacement: Replacement
    threshold: PositiveFloat
    source: Literal["auto", "observation", "camera"]
    encoder: Encoder
    embedding_size: PositiveInt
    comparator: Comparator
    comparator_arch: list[PositiveInt]
    path: FullPath | None
    training: Literal["online", "offline"]
    warmup_steps: PositiveInt
    buffer_steps: PositiveInt
    epochs: PositiveInt
    batch_size: Annotated[int, Field(ge=2)]
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    freeze_embedding: bool
    k: PositiveInt
    gap: PositiveInt
    pairs: Sampler

    @property
    def trains(self) -> bool:
        return self.training == "online" or self.path is None

    def architecture(self) -> dict[str, Any]:
        return self.model_dump(include=set(NETWORK_KEYS))

    def reads_camera(self, task: Task) -> bool:
        if self.source == "auto":
            return task.camera_space is not None and not has_image(task.observation_space)
        return self.source == "camera"

    def space(self, task: Task) -> Space:
        return task.camera_space if task.camera_space and self.reads_camera(task) else task.observation_space

    def needs(self) -> dict[str, str]:
        return {"source": A_CAMERA} if self.source == "camera" else {}

    def conflicts(self, at: str) -> Iterator[str]:
        if self.gap < self.k:
            yield f"{at}.gap={self.gap} is below {at}.k={self.k}, so a pair could be both near and far."
        if self.freeze_embedding and self.comparator == "dot":
            yield f"{at}.freeze_embedding=true leaves nothing to train with {at}.comparator=dot."

    def mismatches(self, task: Task, at: str) -> Iterator[str]:
        space, available = self.space(task), total_memory()
        if self.trains and (size := self.buffer_steps * n_bytes(space)) > 0.8 * available:
            yield (
                f"{at}.buffer_steps would keep {size / 2**30:,.1f} GiB of frames, but this machine or job has "
                f"{available / 2**30:.1f} GiB. Lower it: the network learns from one buffer after another."
            )
        if self.path:
            try:
                theirs = load_reachability(self.path).space
            except RlfbError as error:
                yield f"{at}.path: {error}"
                return
            if to_json(theirs) != to_json(space):
                yield f"{at}.path: that network reads {theirs}, but this env gives {space}. See also {at}.source."

    def search_space(self) -> dict[str, str]:
        found = {"memory_size": around(self.memory_size, 3), "aggregation": "choice(percentile, nth_largest)"}
        return found | ({"learning_rate": around(self.learning_rate, 5)} if self.trains else {})

    def unused(self, task: Any) -> dict[str, str]:
        found = {} if self.comparator == "mlp" else {"comparator_arch": "the comparator is not mlp"}
        found |= dict.fromkeys((*NETWORK_KEYS, "warmup_steps") if self.path else (), "the network comes from a file")
        return found | dict.fromkeys(() if self.trains else _TRAINING_KEYS, "the stored network is not trained")
