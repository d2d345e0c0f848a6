"""`reward=episodic_curiosity` (Savinov et al., 2019)."""

from typing import Any

import numpy as np

from rlfb.data.history import History
from rlfb.data.spaces import to_json
from rlfb.data.transitions import Transitions, obs_columns
from rlfb.protocols import CAMERA, REWARD_LEARNER, Metrics, Reward, RunContext, Watcher
from rlfb.rewards.curiosity.bonus import EpisodicBonus
from rlfb.rewards.curiosity.reachability import FILE_NAME, Frames, Reachability, load_reachability
from rlfb.rewards.curiosity.settings import CuriositySettings
from rlfb.rewards.curiosity.training import Trainer

COLUMN = "episodic_curiosity"


class EpisodicCuriosity(Reward):
    """It pays nothing until the network has learned from the warm-up, or comes from a file."""

    needs = (REWARD_LEARNER,)

    def __init__(self, context: RunContext, settings: CuriositySettings) -> None:
        self._settings, self._context = settings, context
        self.senses = (CAMERA,) if settings.reads_camera(context.task) else ()
        if settings.path:
            self.network = load_reachability(settings.path).to(context.device)
            if not (context.folder / FILE_NAME).exists():  # on resume, it holds what has been learned since
                self.network.save(context.folder / FILE_NAME)
        else:
            space = to_json(settings.space(context.task))
            self.network = Reachability(space, **settings.architecture()).to(context.device)
        is_online = settings.training == "online"
        self._trainer = Trainer(self.network, settings, context.n_envs, context.seed) if settings.trains else None
        self._bonus = EpisodicBonus(self.network, settings, context.n_envs, context.seed, keeps_frames=is_online)
        self._set_paying(settings.path is not None)
        if not settings.path and settings.warmup_steps > context.total_timesteps:
            context.host.say(
                f"Warning: Episodic curiosity pays nothing for its first warmup_steps={settings.warmup_steps}, and "
                f"total_timesteps={context.total_timesteps}. Lower the first, or raise the second."
            )
        # Offline, the warm-up is the untrained policy's random play. Online, a mix's other parts may teach meanwhile.
        self.ready = self._is_paying or (is_online and context.part is not None)

    def _set_paying(self, is_paying: bool) -> None:
        self._is_paying = is_paying
        if is_paying and self._settings.training == "offline":
            self._trainer = None

    def _frames(self, step: Transitions) -> tuple[Frames, Frames]:
        """Before and after."""
        before, after = step.sensed(CAMERA) if self.senses else (step.obs, step.next_obs)
        return obs_columns("obs", before), obs_columns("obs", after)

    def observe(self, step: Transitions) -> dict[str, np.ndarray]:
        before, after = self._frames(step)
        if self._trainer:
            self._trainer.add(before, step)
        if not self._is_paying:
            return {COLUMN: np.zeros(len(step), np.float32)}
        return {COLUMN: self._bonus(before, after, step.first, step.done)}

    def update(self, history: History) -> Metrics:
        settings, trainer = self._settings, self._trainer
        self.ready |= self._is_paying  # the first rollout that is learned from is the first that was paid for
        if not trainer:
            return {}
        ends_warmup = not self._is_paying and trainer.n_steps >= settings.warmup_steps
        if not (ends_warmup or trainer.n_new_steps >= settings.buffer_steps):
            return {}
        metrics = trainer.train()
        self._bonus.embed_again()
        self.network.save(self._context.folder / FILE_NAME)
        self._set_paying(self._is_paying or ends_warmup)
        return metrics

    def score(self, batch: Transitions) -> np.ndarray:
        return self._settings.scale * batch.extra(COLUMN)

    def watcher(self) -> Watcher | None:
        if not self._is_paying:
            return None
        bonus = EpisodicBonus(self.network, self._settings, 1, 0)
        return lambda step: self._settings.scale * bonus(*self._frames(step), step.first, step.done)

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "is_paying": self._is_paying,
            "ready": self.ready,
            "bonus": self._bonus.state_dict(),
            "trainer": self._trainer and self._trainer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._set_paying(state["is_paying"])
        self.ready = state["ready"]
        self._bonus.load_state_dict(state["bonus"])
        if self._trainer:
            self._trainer.load_state_dict(state["trainer"])
