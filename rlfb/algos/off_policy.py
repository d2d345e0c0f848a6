"""Stable-Baselines3's off-policy loop and its DQN, on a replay buffer that is a view of the run's history."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import recursive_getattr
from stable_baselines3.common.type_aliases import RolloutReturn

from rlfb.algos.base import GAMMAS, AlgoContext, AlgoSettings, SB3Algorithm, Share
from rlfb.algos.replay import Recent, Replay
from rlfb.policies.sb3 import SB3Actor
from rlfb.protocols import DISCRETE, REWARD_LEARNER
from rlfb.registry import around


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

    def for_sb3(self, action_space: spaces.Space) -> dict[str, Any]:
        ours = {
            "lr_schedule",
            "net_arch",
            "activation",
            "normalize_observations",
            "init",
            "recent_share",
            "recent_steps",
        }
        return self.model_dump(exclude=ours) | {"learning_rate": self.learning_rate_at}


class OffPolicy(SB3Algorithm, OffPolicyAlgorithm):
    """Put this before one of SB3's off-policy classes to make it an rlfb algorithm."""

    agent: SB3Actor
    policy_name: ClassVar[str]
    replays = True

    def __init__(self, context: AlgoContext, settings: OffPolicySettings) -> None:
        spec = {"name": self.policy_name, **settings.model_dump(include={"net_arch", "activation"})}
        self.agent = context.actor(spec, settings)  # type: ignore[assignment]
        self.recorder = context.recorder(self.agent)
        options = settings.for_sb3(self.recorder.action_space)
        n_steps = options.pop("n_steps")
        stock: Any = super()
        stock.__init__(
            lambda *_, **__: self.agent.network,  # SB3 calls this to build its policy, which exists already
            self.recorder,
            device=context.device,
            _init_setup_model=False,
            **options,
        )
        recent = Recent(settings.recent_share, settings.recent_steps)
        self.replay_buffer = Replay(self.recorder, settings.buffer_size, n_steps, self.gamma, self.device, recent)  # type: ignore[assignment]
        self._setup_model()
        self.action_space.seed(context.seed)
        self._acts_at_once = settings.init is not None

    def collect_rollouts(self, env: Any, callback: Any, train_freq: Any, *args: Any, **kwargs: Any) -> RolloutReturn:
        steps_left = math.ceil((self._total_timesteps - self.num_timesteps) / self.n_envs)
        train_freq = train_freq._replace(frequency=min(train_freq.frequency, steps_left))
        if self._acts_at_once:  # rather than at random, until learning starts
            kwargs["learning_starts"] = 0
        outcome = super().collect_rollouts(env, callback, train_freq, *args, **kwargs)
        self.feed.catch_up()
        return outcome

    def _store_transition(self, replay_buffer: Any, buffer_action: Any, new_obs: Any, *_: Any) -> None:
        self._last_obs = new_obs  # the recorder has stored the step already

    def train(self, gradient_steps: int, batch_size: int = 256) -> None:
        if self.feed.reward.ready:
            self.update(gradient_steps, batch_size)

    def update(self, gradient_steps: int, batch_size: int) -> None:
        stock: Any = super()
        stock.train(gradient_steps, batch_size)

    def _trained_apart_from_the_policy(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        holders, tensors = self._get_torch_save_params()
        optimizers = {name: recursive_getattr(self, name) for name in holders if name != "policy"}
        return optimizers, {name: getattr(self, name) for name in tensors}

    def state_dict(self) -> dict[str, Any]:
        optimizers, tensors = self._trained_apart_from_the_policy()
        return super().state_dict() | {
            "optimizers": {name: optimizer.state_dict() for name, optimizer in optimizers.items()},
            "tensors": tensors,
            "action_rng": self.action_space.np_random.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        optimizers, tensors = self._trained_apart_from_the_policy()
        for name, optimizer in optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
        for name, tensor in tensors.items():
            tensor.detach().copy_(state["tensors"][name])
        self.action_space.np_random.bit_generator.state = state["action_rng"]
        return super().load_state_dict(state)


class DQNSettings(OffPolicySettings):
    target_update_interval: PositiveInt
    exploration_fraction: Annotated[float, Field(gt=0, le=1)]
    exploration_initial_eps: Share
    exploration_final_eps: Share
    max_grad_norm: PositiveFloat

    def search_space(self) -> dict[str, str]:
        return super().search_space() | {
            "target_update_interval": around(self.target_update_interval, 4),
            "exploration_fraction": "interval(0.05, 0.5)",
            "exploration_final_eps": "interval(0.0, 0.1)",
        }


class DQN(OffPolicy, stable_baselines3.DQN):
    needs = (DISCRETE,)
    policy_name = "dqn"

    def __init__(self, context: AlgoContext, settings: DQNSettings) -> None:
        super().__init__(context, settings)
        self.exploration_rate = settings.exploration_initial_eps

    def predict(self, observation: Any, *_: Any, **__: Any) -> tuple[np.ndarray, None]:
        """Each env explores by itself; SB3 makes all of them explore in the same step."""
        greedy, _state = self.policy.predict(observation)
        rng = self.action_space.np_random
        explores = rng.random(len(greedy)) < self.exploration_rate
        return np.where(explores, rng.integers(self.action_space.n, size=len(greedy)), greedy), None  # type: ignore[attr-defined]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"n_calls": self._n_calls, "exploration_rate": self.exploration_rate}

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        self._n_calls, self.exploration_rate = state["n_calls"], state["exploration_rate"]
        return super().load_state_dict(state)
