"""`reward=fixed`."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlfb.data.transitions import Transitions
from rlfb.errors import RlfbError
from rlfb.protocols import Reward, RunContext, Task
from rlfb.registry import FullPath, Settings
from rlfb.rewards.preference.stored import load_reward_model


class FixedSettings(Settings):
    path: FullPath

    def mismatches(self, task: Task, at: str) -> Iterator[str]:
        try:
            load_reward_model(self.path).check_fits(task.observation_space, task.action_space, "this env")
        except RlfbError as error:
            yield str(error)


class FixedReward(Reward):
    """The file is not copied into the run folder, since it may not be the user's to share."""

    learned = True

    def __init__(self, context: RunContext, settings: FixedSettings) -> None:
        self.stored = load_reward_model(settings.path).to(context.device)
        self.taught_by = self.stored.model.spec.get("teacher")
        with self.stored.path.open("rb") as file:
            self.fingerprint = hashlib.file_digest(file, "sha256").hexdigest()

    def score(self, batch: Transitions) -> np.ndarray:
        return self.stored.score(batch.columns)

    def state_dict(self) -> dict[str, Any]:
        return {"sha256": self.fingerprint}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["sha256"] != self.fingerprint:
            raise RlfbError(f"{self.stored.path} is not the reward model that this run began with.")
