"""What SAC, TD3 and DQN share: Stable-Baselines3's loop, networks and update rules, with less Python around them."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn
from torch import Tensor

from rlfb.algos.base import GAMMAS, AlgoContext, AlgoSettings, SB3Algorithm, Share
from rlfb.algos.replay import Minibatch, Recent, Replay
from rlfb.data.spaces import has_image
from rlfb.policies.optimizer import FlatAdam, rate_tensor, without_compiler
from rlfb.policies.sb3 import SB3Actor
from rlfb.policies.tracing import Traced
from rlfb.policies.view import as_tensors, split
from rlfb.protocols import REWARD_LEARNER
from rlfb.registry import around

VECTOR_ROWS_PER_SAMPLE = 8192
UPDATES_PER_REPORT = 7


class OffPolicySettings(AlgoSettings):
    buffer_size: PositiveInt
    learning_starts: NonNegativeInt
    train_freq: PositiveInt
    gradient_steps: PositiveInt | Literal[-1]
    gamma: Share
    n_steps: Annotated[int, Field(ge=1, le=1000)]
    tau: Annotated[float, Field(gt=0, le=1)]
    recent_share: Share = 0.0
    recent_steps: PositiveInt = 10_000

    def provides(self) -> set[str]:
        return {REWARD_LEARNER}

    def stored_steps(self, n_envs: int, total_timesteps: int) -> dict[str, int]:
        return {"buffer_size": min(self.buffer_size, total_timesteps), "train_freq": self.train_freq * n_envs}

    def search_space(self) -> dict[str, str]:
        return super().search_space() | {
            "gamma": GAMMAS,
            "n_steps": "range(1, 5)",
            **({"gradient_steps": around(self.gradient_steps, 2)} if self.gradient_steps > 0 else {}),
            **({"tau": around(self.tau, 5, most=1)} if self.tau < 1 else {}),
        }

    def unused(self, task: Any) -> dict[str, str]:
        return {} if self.recent_share else {"recent_steps": "recent_share is 0"}

    def for_sb3(self) -> dict[str, Any]:
        ours = {*AlgoSettings.model_fields, "n_steps", "recent_share", "recent_steps", "action_noise"} - {"batch_size"}
        return self.model_dump(exclude=ours) | {"learning_rate": self.learning_rate_at}


class OffPolicy(SB3Algorithm, OffPolicyAlgorithm):
    """The collector and the rounds of updates. It goes before one of SB3's off-policy classes."""

    agent: SB3Actor
    policy_name: ClassVar[str]
    reported: ClassVar[tuple[str, ...]]
    replays = True
    _optimizers: dict[str, FlatAdam]

    def __init__(self, context: AlgoContext, settings: OffPolicySettings) -> None:
        spec = {"name": self.policy_name, **settings.model_dump(include={"net_arch", "activation"})}
        self.agent = context.actor(spec, settings)  # type: ignore[assignment]
        self.recorder = context.recorder(self.agent)
        stock: Any = super()
        stock.__init__(
            lambda *_, **__: self.agent.network,  # SB3 calls this to build its policy, which exists already
            self.recorder,
            device=context.device,
            _init_setup_model=False,
            **settings.for_sb3(),
        )
        recent = Recent(settings.recent_share, settings.recent_steps)
        replay = Replay(self.recorder, settings.buffer_size, settings.n_steps, self.gamma, self.device, recent)
        self.replay_buffer = replay  # type: ignore[assignment]
        with without_compiler():
            self._setup_model()
        self.action_space.seed(context.seed)
        self._random_steps = 0 if settings.init else settings.learning_starts
        self._has_image, self._rate = has_image(self.observation_space), rate_tensor(self.device)
        self._act, self._learn = self._explore, self._step
        if type(self).__module__.startswith("rlfb.algos.") and not self._has_image:
            self._act, self._learn = Traced(self._act), Traced(self._learn)  # type: ignore[assignment]

    @abstractmethod
    def _explore(self, obs: Any) -> tuple[Tensor]:
        """The network's actions. It is traced."""

    @abstractmethod
    def _actions(self, chosen: np.ndarray) -> np.ndarray:
        """What is done, given those."""

    @abstractmethod
    def _learn_from(self, batch: Minibatch, is_full: bool) -> tuple[Tensor, ...]:
        """One update, which is traced. Returns the values of `reported`, or of the first few."""

    def _is_full(self, number: int) -> bool:
        """Whether the `number`th update of this round also moves what moves less often."""
        return True

    def _step(self, *fields: Any, is_full: bool, reports: bool) -> tuple[Tensor, ...]:
        """A record leaves out what only the report needs."""
        report = self._learn_from(Minibatch(*fields), is_full)
        return report if reports else ()

    def collect_rollouts(self, env: Any, callback: Any, train_freq: Any, *_: Any, **__: Any) -> RolloutReturn:
        callback.on_rollout_start()
        n_steps = min(train_freq.frequency, math.ceil((self._total_timesteps - self.num_timesteps) / self.n_envs))
        for _step in range(n_steps):
            if self.num_timesteps < self._random_steps:
                actions = np.array([self.action_space.sample() for _env in range(self.n_envs)])
            else:
                actions = self._actions(self._act(as_tensors(self.recorder.viewed, self.device))[0].cpu().numpy())
            self.recorder.advance(self.agent.view.to_env(actions))
            self.num_timesteps += self.n_envs
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
        self.feed.catch_up()
        return RolloutReturn(n_steps * self.n_envs, 0, True)

    def train(self, gradient_steps: int, batch_size: int = 256) -> None:
        if self.feed.reward.ready:
            self.update(gradient_steps, batch_size)

    def update(self, gradient_steps: int, batch_size: int) -> None:
        self._rate.fill_(rate := self.lr_schedule(self._current_progress_remaining))
        for number, batch in enumerate(self._minibatches(gradient_steps, batch_size)):
            self._n_updates += 1
            reports = self._n_updates % UPDATES_PER_REPORT == 0 or "train/n_updates" not in self.logger.name_to_value
            report = self._learn(*batch, is_full=self._is_full(number), reports=reports)
            for name, value in zip(self.reported, report, strict=False):
                self.logger.record(f"train/{name}", value)
        self.logger.record("train/learning_rate", rate)
        self.logger.record("train/n_updates", self._n_updates)

    def _minibatches(self, n_batches: int, batch_size: int) -> Iterator[Minibatch]:
        """Several are drawn at once, since a sample's cost is mostly per call."""
        replay: Any = self.replay_buffer
        per_sample = 1 if self._has_image else max(VECTOR_ROWS_PER_SAMPLE // batch_size, 1)
        for done in range(0, n_batches, per_sample):
            n_drawn = min(per_sample, n_batches - done)
            drawn = replay.sample(n_drawn * batch_size)
            fields = (split(field, batch_size) for field in drawn)
            yield from [drawn] if n_drawn == 1 else map(Minibatch, *fields, strict=True)

    def _tensors(self) -> dict[str, Tensor]:
        """What is trained apart from the policy."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self._optimizers.items()},
            "tensors": self._tensors(),
            "action_rng": self.action_space.np_random.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        for name, saved in state["optimizers"].items():
            if "param_groups" not in saved:
                self._optimizers[name].load_state_dict(saved)
            else:  # SAC in checkpoints of version 1, and DQN up to version 2, had torch's Adam
                self._optimizers[name[: -len(".optimizer")]].take_over(saved)
        for name, tensor in self._tensors().items():
            tensor.detach().copy_(state["tensors"][name])
        self.action_space.np_random.bit_generator.state = state["action_rng"]
        return super().load_state_dict(state)
