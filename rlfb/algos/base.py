"""What a run asks of an algorithm, and the parts that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from rlfb.algos.feed import Feed
from rlfb.algos.recorder import Recorder
from rlfb.policies.actor import Actor, build_actor
from rlfb.policies.sb3 import Activation
from rlfb.policies.view import View
from rlfb.protocols import Envs, Metrics, Player, Task
from rlfb.registry import FullPath, Settings, around

Share = Annotated[float, Field(ge=0, le=1)]
GAMMAS = "interval(0.9, 0.999)"


class AlgoSettings(Settings):
    learning_rate: PositiveFloat
    lr_schedule: Literal["constant", "linear"]
    batch_size: PositiveInt
    net_arch: list[PositiveInt]
    activation: Activation
    normalize_observations: bool
    init: FullPath | None = None

    def search_space(self) -> dict[str, str]:
        widths = [[max(int(width * factor), 1) for width in self.net_arch] for factor in (0.5, 1, 2)]
        return {
            "learning_rate": around(self.learning_rate, 10),
            "lr_schedule": "choice(constant, linear)",
            "batch_size": around(self.batch_size, 2),
            "net_arch": f"choice({', '.join(map(str, widths))})",
        }

    def learning_rate_at(self, progress_remaining: float) -> float:
        return self.learning_rate * (max(progress_remaining, 0.0) if self.lr_schedule == "linear" else 1.0)


@dataclass(frozen=True)
class AlgoContext:
    task: Task
    envs: Envs
    n_envs: int
    seed: int
    device: str
    load_player: Callable[[str], Player]
    """Turns a run folder into a player of its policy."""
    start_from: Callable[[str, Actor], None]
    """Makes a new policy act like that of a run folder."""
    restored: Actor | None = None
    """On resume, the checkpoint's policy."""

    def actor(self, spec: dict[str, Any], settings: AlgoSettings) -> Actor:
        view = View(self.task.observation_space, self.task.action_space, settings.normalize_observations)
        actor = (self.restored or build_actor(spec, view)).to(self.device)
        if settings.init and not self.restored:
            self.start_from(settings.init, actor)
        return actor

    def recorder(self, actor: Actor) -> Recorder:
        return Recorder(self.envs, self.n_envs, actor.view, np.random.default_rng([self.seed, 0]))


class Algorithm(ABC):
    agent: Actor
    recorder: Recorder
    num_timesteps: int
    gamma: float
    replays = False
    """Whether it learns from old steps, which must then be scored again when the reward changes."""

    @property
    def feed(self) -> Feed:
        return self.recorder.feed

    def start(self) -> None:
        """Begin the first episodes."""
        self.recorder.reset()

    @abstractmethod
    def run(self, total_timesteps: int, on_boundary: Callable[[], None]) -> None:
        """Train to this many env steps in all. Call `on_boundary` wherever `state_dict` is complete."""

    @abstractmethod
    def pop_metrics(self) -> Metrics: ...

    def state_dict(self) -> dict[str, Any]:
        """All that is needed to carry on, apart from the policy and the feed."""
        return {"num_timesteps": self.num_timesteps, "recorder": self.recorder.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Returns whether the running episodes were restored too."""
        self.num_timesteps = state["num_timesteps"]
        return self.recorder.load_state_dict(state["recorder"])


def pop_logged(logger: Logger) -> Metrics:
    metrics = {name: float(value) for name, value in logger.name_to_value.items()}
    logger.dump()
    return metrics


class _Boundary(BaseCallback):
    def __init__(self, on_boundary: Callable[[], None]) -> None:
        super().__init__()
        self._on_boundary = on_boundary

    def _on_rollout_start(self) -> None:
        self._on_boundary()

    def _on_step(self) -> bool:
        return True


class SB3Algorithm(Algorithm, BaseAlgorithm):
    """Drives one of SB3's algorithms through a single `learn` call, so that its schedules run once."""

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> Any:
        return env

    def run(self, total_timesteps: int, on_boundary: Callable[[], None]) -> None:
        self.set_logger(Logger(None, []))
        self._last_obs = self.recorder.viewed
        remaining = total_timesteps - self.num_timesteps
        self.learn(remaining, _Boundary(on_boundary), log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]

    def pop_metrics(self) -> Metrics:
        return pop_logged(self.logger)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"n_updates": self._n_updates}

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        self._n_updates = state["n_updates"]
        return super().load_state_dict(state)
