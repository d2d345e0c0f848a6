"""PPO, with its own collector and update under Stable-Baselines3's training loop."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import explained_variance
from torch import Tensor, nn
from torch.nn import functional as F

from rlfb.algos.base import AlgoContext, SB3Algorithm
from rlfb.algos.ppo_loss import advantages, clipped_objective, clipped_value_loss, standardized
from rlfb.algos.ppo_settings import PPOSettings
from rlfb.algos.resetting import reinitialize
from rlfb.algos.sequences import Sequences
from rlfb.algos.start_policy import StartPolicy
from rlfb.data.history import SCORE, was_lost
from rlfb.data.spaces import has_image, map_obs, take
from rlfb.data.transitions import Transitions
from rlfb.policies.actor import ActorCritic, Encoded, State, select, state_on
from rlfb.policies.baselines import MLPActor
from rlfb.policies.distributions import Distribution
from rlfb.policies.optimizer import FlatAdam, rate_tensor
from rlfb.policies.standard import StandardActor
from rlfb.policies.tracing import Traced
from rlfb.policies.view import as_tensors, split
from rlfb.policies.vpt.actor import HEADS, VPTActor
from rlfb.protocols import FEATURES, FROZEN_FEATURES

REPORTED = ("approx_kl", "clip_fraction", "policy_loss", "value_loss", "entropy")


def _rows_of(rows: Tensor, column: Tensor) -> Tensor:
    """`column[rows]`, which on images takes several times as long. Theirs lie with channels last."""
    if column.dim() == 4 and not column.is_contiguous():
        return column.movedim(1, -1).index_select(0, rows).movedim(-1, 1)
    return column.index_select(0, rows)


class Rollout(NamedTuple):
    """One row per step, in the order of the history. If the trunk trains, `inputs` are those of its replay."""

    inputs: Any
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    value_targets: Tensor

    def take(self, rows: Tensor) -> Rollout:
        return Rollout(*(map_obs(partial(_rows_of, rows), field) for field in self))


N_COLUMNS = len(Rollout._fields)


class Minibatch(NamedTuple):
    """What an auxiliary loss is given."""

    inputs: Any
    distribution: Distribution
    transitions: Callable[[], Transitions]
    features: Tensor | None
    """The encoder's output, if the trunk trains and has one."""
    rows: Tensor


class Clipping(nn.Module):
    """What the loss reads that changes with each rollout. It is in buffers, so that a traced update follows it."""

    range: Tensor
    old_values: Tensor

    def __init__(self, n_steps: int) -> None:
        super().__init__()
        self.register_buffer("range", torch.zeros(()))
        self.register_buffer("old_values", torch.zeros(n_steps))


class PPOCore(SB3Algorithm, OnPolicyAlgorithm):
    """The collector and the update, for every policy."""

    stock: ClassVar[Any]
    agent: ActorCritic
    rollout: Rollout
    _current: Encoded
    _memory: State
    """The policy's, before it saw the current observations."""
    _sample: Callable[..., tuple[Tensor, ...]]
    _learn: Callable[..., tuple[Tensor, ...]]

    def __init__(self, context: AlgoContext, settings: PPOSettings) -> None:
        self.settings = settings
        self.agent = settings.make_actor(context)
        self.recorder = context.recorder(self.agent)
        # The loss reads `settings`; SB3 is only told what its loop uses.
        self.stock.__init__(
            self,
            next(iter(self.policy_aliases)),
            None,
            n_steps=settings.n_steps,
            gamma=settings.gamma,
            device=context.device,
            _init_setup_model=False,
        )
        self.env, self.n_envs, self.rollout_buffer = self.recorder, context.n_envs, None  # type: ignore[assignment]
        if isinstance(self.agent, VPTActor):
            self.agent.train_only(settings.trainable or HEADS)
        self._encode: Callable[[Any, np.ndarray, State], Encoded] = self.agent.encode_step
        self._records_features = FROZEN_FEATURES in settings.provides()
        self.sequences: Sequences | None = None
        if self.agent.trains_trunk:
            longest = min(settings.sequence_length or settings.n_steps, settings.batch_size)
            self.sequences = Sequences(settings.n_steps, self.n_envs, longest, self.device)
        self._start = StartPolicy(self.agent) if settings.kl_coef or settings.weights else None
        self._clipping = Clipping(settings.n_steps * self.n_envs).to(self.device)
        self._loss_modules, self._rate = nn.ModuleDict(), rate_tensor(self.device)
        self._make_optimizer()
        self._losses: dict[str, tuple[float, Callable[[Minibatch], Tensor]]] = {}
        if self._start:
            self.add_loss("kl_to_start", settings.kl_coef, self._kl_to_start)

    def _make_optimizer(self) -> None:
        parameters = [*self.agent.parameters(), *self._loss_modules.parameters()]
        self.optimizer = FlatAdam(parameters, self.settings.max_grad_norm, eps=self.settings.adam_epsilon)

    def add_loss(self, name: str, weight: float, loss: Callable[[Minibatch], Tensor]) -> None:
        """Before training. With a weight of 0 the loss is only logged; else a module trains with the policy."""
        self._losses[name] = weight, loss
        if isinstance(loss, nn.Module):
            self._loss_modules[name] = loss.to(self.device).requires_grad_(weight != 0)
            self._make_optimizer()

    def frozen_encoder(self) -> nn.Module:
        assert isinstance(self.agent, VPTActor)
        return self.agent.net.img_process

    @torch.no_grad()
    def log_prob(self, batch: Transitions) -> np.ndarray:
        distribution, _ = self.agent(as_tensors(self.agent.view(batch.obs), self.device))
        return distribution.log_prob(self.agent.from_env(batch.action)).cpu().numpy()

    def reset_critics(self, n_updates: int) -> None:
        assert isinstance(self.agent, StandardActor)
        reinitialize(self.agent.network.mlp_extractor.value_net, self.agent.network.value_net)

    def _kl_to_start(self, minibatch: Minibatch) -> Tensor:
        assert self._start
        return self._start.distribution(minibatch.rows, minibatch.inputs).kl(minibatch.distribution).mean()

    @abstractmethod
    def _trace(self) -> None:
        """Put records in `_encode`, `_sample` and `_learn`, if the classes are rlfb's own, and so safe."""

    def run(self, total_timesteps: int, on_boundary: Callable[[], None]) -> None:
        self._sample, self._learn = self.sample, self.learn_from
        if not (has_image(self.agent.view.observation_space) or self._losses):
            self._trace()
        super().run(total_timesteps, on_boundary)

    @torch.no_grad()
    def start(self) -> None:
        super().start()
        self._encode_current(None)

    def _encode_current(self, state: State) -> None:
        self._memory, self._current = state, self._encode(self.recorder.viewed, self.recorder.first, state)

    def _keep_for_replay(self, sequences: Sequences, t: int) -> tuple[Any, Any]:
        """Of the current step: what the policy's trunk will replay, and what the start policy's makes of it."""
        first = as_tensors(self.recorder.first, self.device)
        sequences.record(t, first, self._memory, self._current.state)
        kept = self.agent.to_keep(as_tensors(self.recorder.viewed, self.device), self._current)
        return kept, self._start and self._start.follow(kept, first)

    def sample(self, inputs: Any) -> tuple[Tensor, ...]:
        distribution, values = self.agent(inputs)
        actions = distribution.sample()
        return actions, distribution.log_prob(actions), values

    def _values(self, inputs: Any) -> np.ndarray:
        return self.agent.value_as_return(self.agent(inputs)[1]).cpu().numpy()

    @torch.no_grad()
    def collect_rollouts(self, env: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        """A frozen trunk sees each frame once, and what it gives is kept for the update."""
        with torch.enable_grad():
            callback.on_rollout_start()
        remaining = 1 - self.num_timesteps / self._total_timesteps
        self._learning_rate = self.settings.learning_rate_at(remaining)
        self._rate.fill_(self._learning_rate)
        if self.settings.clip_schedule == "linear":
            self._clipping.range.fill_(self.settings.clip_range * remaining)
            self.logger.record("train/clip_range", self._clipping.range.item())
        agent, steps, start_inputs = self.agent, [], []
        if self.sequences:
            self._encode_current(self._memory)  # the last update has changed the trunk
        values_at_time_limit = np.zeros((n_rollout_steps, self.n_envs), np.float32)
        for t in range(n_rollout_steps):
            inputs, features, state = self._current
            actions, log_probs, values = self._sample(inputs)
            if self.sequences:
                inputs, for_start = self._keep_for_replay(self.sequences, t)
                start_inputs.append(for_start)
            steps.append((inputs, actions, log_probs, values))
            extras = {FEATURES: features.cpu().numpy()} if self._records_features and features is not None else {}
            step = self.recorder.advance(agent.to_env(actions), extras)
            if self.settings.bootstrap_time_limit and len(rows := np.flatnonzero(step.truncated)):
                last_obs = agent.view(take(step.next_obs, rows))
                last = self._encode(last_obs, np.zeros(len(rows), bool), select(state, rows))
                values_at_time_limit[t, rows] = self._values(last.inputs)
            self._encode_current(state)
        if self.sequences and self._start:
            self._start.inputs = _concatenate(tuple(start_inputs))
        self.num_timesteps += n_rollout_steps * self.n_envs
        with torch.enable_grad():
            self.feed.catch_up()
        self._finish_rollout(*map(_concatenate, zip(*steps, strict=True)), values_at_time_limit)  # type: ignore[call-arg]
        return True

    def _finish_rollout(
        self, inputs: Any, actions: Tensor, log_probs: Tensor, raw_values: Tensor, at_time_limit: np.ndarray
    ) -> None:
        history, shape = self.feed.history, at_time_limit.shape
        self._places = np.stack(history.index(history.stop - self.n_steps))
        batch = history.at(*self._places)
        done = batch.done.reshape(shape)
        self._clipping.old_values.copy_(raw_values)
        values = self.agent.value_as_return(raw_values).cpu().numpy().reshape(shape)
        next_values = np.where(done, at_time_limit, np.vstack([values[1:], self._values(self._current.inputs)]))
        rewards = batch.columns[SCORE].reshape(shape)
        # A lost step gets the reward that was expected, so it teaches nothing, and the step before it bootstraps.
        rewards = np.where(was_lost(batch).reshape(shape), values - self.gamma * next_values, rewards)
        estimates = advantages(rewards, values, next_values, done, self.gamma, self.settings.gae_lambda)
        returns = (estimates + values).ravel()
        self.logger.record("train/explained_variance", explained_variance(values.ravel(), returns))
        targets = as_tensors(returns, self.device)
        if self.feed.reward.ready:
            targets = self.agent.value_targets(targets)
        self.rollout = Rollout(inputs, actions, log_probs, as_tensors(estimates.ravel(), self.device), targets)

    def train(self) -> None:
        if self.feed.reward.ready:
            self._run_epochs(reports := list[Tensor]())
            for name, mean in zip([*REPORTED, *self._losses], torch.stack(reports).mean(0).tolist(), strict=True):
                self.logger.record_mean(f"train/{name}", mean)

    def _run_epochs(self, reports: list[Tensor]) -> None:
        """Only `target_kl` makes it wait for a GPU."""
        settings, sequences, size = self.settings, self.sequences, len(self.rollout.actions)
        batch_size = settings.batch_size - (settings.batch_size % sequences.length if sequences else 0)
        for epoch in range(settings.n_epochs):
            order = torch.from_numpy(sequences.shuffled() if sequences else np.random.permutation(size))  # noqa: NPY002
            order = order.to(self.device)
            columns = (split(column, batch_size) for column in (order, *self.rollout.take(order)))
            is_watched = epoch == settings.n_epochs - 1 or settings.target_kl is not None
            for rows, *batch in zip(*columns, strict=True):
                context = sequences.context(rows) if sequences else ()
                gradient, *report = self._learn(rows, *batch, *context, report=is_watched)
                reports += report
                if settings.target_kl is not None:
                    if report[0][0] > 1.5 * settings.target_kl:
                        return
                    self.optimizer.apply(gradient, self._rate)
            self._n_updates += 1
            self.logger.record("train/learning_rate", self._learning_rate)

    def learn_from(self, *minibatch: Any, report: bool) -> tuple[Tensor, ...]:
        """As `gradient`, which it also applies and then leaves out, unless `target_kl` must judge the report first."""
        gradient, *reports = self.gradient(*minibatch, report=report)
        if self.settings.target_kl is None:
            self.optimizer.apply(gradient, self._rate)
            gradient = gradient[:0]
        return gradient, *reports

    def gradient(self, rows: Tensor, *columns: Any, report: bool) -> tuple[Tensor, ...]:
        """The loss's gradient on these rows of the rollout; with `report`, also `REPORTED` and auxiliary losses.

        `columns` are those of a `Rollout`, then the `context` of its sequences if it has any.
        """
        settings, batch, context = self.settings, Rollout(*columns[:N_COLUMNS]), columns[N_COLUMNS:]
        inputs, features = batch.inputs, None
        if context:
            inputs, features, _ = self.agent.replay(batch.inputs, context[0], context[1:])
        distribution, values = self.agent(inputs)
        log_ratio = distribution.log_prob(batch.actions) - batch.log_probs
        advantage = standardized(batch.advantages) if settings.normalize_advantage else batch.advantages
        clip_range = self._clipping.range if settings.clip_schedule == "linear" else settings.clip_range
        policy_loss = clipped_objective(log_ratio, advantage, clip_range)
        if settings.clip_value:
            value_loss = clipped_value_loss(values, self._clipping.old_values[rows], batch.value_targets, clip_range)
        else:
            value_loss = F.mse_loss(values, batch.value_targets)
        terms = [(settings.vf_coef, value_loss)]
        if settings.ent_coef or report:
            terms.append((-settings.ent_coef, distribution.entropy().mean()))
        minibatch = Minibatch(inputs, distribution, partial(self._transitions, rows), features, rows)
        terms += [(weight, loss(minibatch)) for weight, loss in self._losses.values() if weight or report]
        total = policy_loss
        for weight, term in terms:
            total = total.add(term, alpha=weight) if weight else total
        gradient = self.optimizer.gradient(total)
        if not report:
            return (gradient,)
        change = log_ratio.expm1()
        diagnostics = (change - log_ratio).mean(), (change.abs() > clip_range).float().mean()
        return gradient, torch.stack([*diagnostics, policy_loss, *(term for _, term in terms)]).detach()

    def _transitions(self, rows: Tensor) -> Transitions:
        return self.feed.history.at(*self._places[:, rows.cpu().numpy()])

    def state_dict(self) -> dict[str, Any]:
        own: dict[str, Any] = {"optimizer": self.optimizer.state_dict(), "losses": self._loss_modules.state_dict()}
        own |= {"memory": self._memory} if self.sequences else {"current": self._current}
        if self._start:
            own |= {"start_weights": self._start.weights, "start_memory": self._start.memory}
        return super().state_dict() | own

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Any]) -> bool:
        self.optimizer.load_state_dict(state["optimizer"])
        self._loss_modules.load_state_dict(state.get("losses", {}))
        if self._start:
            self._start.restore(state["start_weights"], state.get("start_memory"))
        carries_on = super().load_state_dict(state)
        self._encode_current(state_on(state.get("memory"), self.device))
        inputs, features, memory = state.get("current", (None, None, None))
        if carries_on and memory is not None:
            memory = type(self._current.state)(*state_on(memory, self.device))
            self._current = Encoded(as_tensors(inputs, self.device), features, memory)
        return carries_on


class PPO(PPOCore, stable_baselines3.PPO):
    stock = stable_baselines3.PPO

    def _trace(self) -> None:
        if type(self) is PPO and type(self.agent) in (StandardActor, MLPActor):
            self._sample, self._learn = Traced(self._sample), Traced(self._learn)


def _concatenate(batches: tuple[Any, ...]) -> Any:
    if isinstance(batches[0], dict):
        return {key: torch.cat([batch[key] for batch in batches]) for key in batches[0]}
    return torch.cat(batches)
