"""`reward=gail` and `reward=airl`: the reward is what a discriminator makes of a step, and it learns in rounds."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlfb.data.history import History
from rlfb.data.spaces import both_to_json, has_image
from rlfb.data.transitions import Transitions
from rlfb.errors import RlfbError
from rlfb.policies.optimizer import FlatAdam
from rlfb.policies.tracing import Traced
from rlfb.protocols import LOG_PROBABILITIES, REWARD_LEARNER, Metrics, Reward, RunContext
from rlfb.rewards.adversarial import formulas
from rlfb.rewards.adversarial.discriminators import Discriminator, ShapedDiscriminator
from rlfb.rewards.adversarial.settings import AdversarialSettings, AIRLSettings, GAILSettings
from rlfb.rewards.preference.model import FILE_NAME

CALIBRATION_STEPS = 1024
IMAGES_PER_PASS = 256
SMOOTHED, SMOOTHING = ("lowest", "highest", "baseline"), 0.1
REPORTED = ("loss", "penalty", "expert_logit", "learner_logit", "accuracy", *SMOOTHED)
_PLAIN_STATE = ("ready", "_last_round", "_reported_at", "_termination_rate", "_usual", "_absorbing_reward")


class Adversarial(Reward):
    """A terminated episode stays in an absorbing state for ever, which earns a reward like any other state.

    Learners count nothing after a termination, so that state's reward is taken from every step's instead.
    """

    learned = changes_often = True

    def __init__(self, context: RunContext, settings: AdversarialSettings) -> None:
        self.context, self.settings, self.expert = context, settings, settings.read(context.task)
        spec = both_to_json(context.task) | settings.model_dump(include={"net", "net_kwargs", "hidden_sizes"})
        spec |= {"inputs": settings.inputs_for(self.expert), "ensemble_size": 1, "squash": False, "encoder": None}
        self.discriminator = self._build(spec).to(context.device)
        self.optimizer = FlatAdam(self.discriminator.parameters())
        self.judges_endings = settings.absorbing
        self._rng = np.random.default_rng([context.seed, 8])
        example = self.discriminator.inputs(self.expert.at(np.arange(1)))
        self._scales = [torch.ones_like(tensor[0]) for tensor in example]
        self._has_image = has_image(context.task.observation_space)
        traces = settings.net in ("standard", "di_engine") and not self._has_image
        self._step: Callable[..., tuple[Tensor, ...]] = Traced(self._gradient) if traces else self._gradient
        self.ready, self._last_round, self._reported_at = False, 0, 0
        self._termination_rate = self._absorbing_reward = 0.0
        self._usual = dict.fromkeys(SMOOTHED, 0.0)

    @abstractmethod
    def _build(self, spec: dict[str, Any]) -> Discriminator: ...

    @abstractmethod
    def _rewards(self, inputs: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def _reward_at(self, logit: float) -> float: ...

    @torch.no_grad()
    def score(self, batch: Transitions) -> np.ndarray:
        if self._has_image and len(batch) > IMAGES_PER_PASS:
            return np.concatenate([self.score(part) for part in batch.split(IMAGES_PER_PASS)])
        return self._rewards(self.discriminator.inputs(batch)).cpu().numpy() - np.float32(self._absorbing_reward)

    def rehearsal(self, batch_size: int) -> Transitions | None:
        """The critic learns the expert's way from its steps long before the agent could find it."""
        expert, size = self.expert, int(self.settings.expert_share * batch_size)
        if not (size and expert.has_actions and expert.steps_to_next_obs == 1):
            return None
        return expert.at(self._rng.integers(len(expert), size=size))

    def _window(self, history: History) -> int:
        """How many of the newest steps stand for the learner."""
        return int(min((history.stop - history.start) * history.n_envs, self.settings.window or math.inf))

    def _follow_terminations(self, history: History) -> None:
        """A running mean over about the window, since counting all of it in every round would be slow."""
        new = history.at(*history.index(self._last_round // history.n_envs)).terminated
        share = min(len(new) / self._window(history), 1)
        self._termination_rate += share * (float(new.mean()) - self._termination_rate)

    def update(self, history: History) -> Metrics:
        settings, steps, total = self.settings, history.stop * history.n_envs, self.context.total_timesteps
        is_early = steps < min(settings.first_round_step, total // 2)
        if is_early or (self.ready and steps - self._last_round < (settings.round_steps or 1)):
            return {}
        if not self.ready:
            self._calibrate(history)
        for _ in range(settings.n_updates):
            inputs, baselines = self._draw(history, settings.batch_size)
            blend = torch.as_tensor(self._rng.random(settings.batch_size, np.float32), device=baselines.device)
            gradient, report = self._step(baselines, blend, *inputs, *self._scales)
            self.optimizer.apply(gradient, settings.learning_rate)
        numbers = dict(zip(REPORTED, report.tolist(), strict=True))
        for name, usual in self._usual.items():
            self._usual[name] += (numbers.pop(name) - usual) * (SMOOTHING if self.ready else 1)
        self._follow_terminations(history)
        self.ready, self._last_round, self.version = True, steps, self.version + 1
        rates = self.expert.termination_rate, self._termination_rate
        logit = formulas.absorbing_logit(*rates, self._usual["lowest"], self._usual["highest"])
        self._absorbing_reward = self._reward_at(logit) if settings.absorbing else 0.0
        if steps * 100 // total == self._reported_at:
            return {}
        self._reported_at = steps * 100 // total
        self._at_each_percent()
        return {f"discriminator/{name}": value for name, value in (numbers | {"absorbing_logit": logit}).items()}

    def _at_each_percent(self) -> None:
        """Of the run."""

    def _draw(self, history: History, size: int) -> tuple[list[Tensor], Tensor]:
        """The inputs and baselines of so many of the expert's steps, and then as many of the learner's."""
        stop, n_recent = history.stop * history.n_envs, self._window(history)
        theirs, ours = (
            self._rng.choice(n, size, replace=n < size, shuffle=False) for n in (len(self.expert), n_recent)
        )
        expert, learner = self.expert.at(theirs), history.at(*np.divmod(stop - 1 - ours, history.n_envs))
        columns = {name: column for name, column in expert.columns.items() if name != "action" or column.size}
        both = Transitions({name: np.concatenate([column, learner.columns[name]]) for name, column in columns.items()})
        inputs = self.discriminator.inputs(both)
        return inputs, torch.as_tensor(self.discriminator.baseline(both)).to(inputs[0])

    def _calibrate(self, history: History) -> None:
        """Once, so that the meaning of the weights does not drift."""
        inputs, _ = self._draw(history, IMAGES_PER_PASS if self._has_image else CALIBRATION_STEPS)
        self.discriminator.calibrate(inputs)
        for scale, tensor in zip(self._scales, inputs, strict=True):
            spread = tensor.std(0) if tensor.ndim <= 2 else (tensor - tensor.mean(0)).std()
            scale.copy_(torch.where(spread > 1e-6, spread, 1.0) * (tensor.ndim > 1))

    def _gradient(self, baselines: Tensor, blend: Tensor, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        """`tensors` is the inputs, then their scales. The penalty is taken between expert and learner."""
        settings, inputs, scales = self.settings, tensors[: len(self._scales)], tensors[len(self._scales) :]
        expert, learner = (self.discriminator(*inputs) - baselines).chunk(2)
        loss = formulas.discriminator_loss(expert, learner, settings.epsilon)
        penalty = torch.zeros_like(loss)
        if settings.gradient_penalty:
            between = [x[: len(blend)].lerp(x[len(blend) :], blend.view(-1, *[1] * (x.ndim - 1))) for x in inputs]
            penalty = formulas.gradient_penalty(self.discriminator, between, scales)
        accuracy = ((expert > 0).float() + (learner < 0)).mean() / 2
        smoothed = learner.min(), expert.max(), baselines[len(blend) :].mean()
        report = torch.stack([loss, penalty, expert.mean(), learner.mean(), accuracy, *smoothed]).detach()
        return self.optimizer.gradient(loss + settings.gradient_penalty * penalty), report

    def state_dict(self) -> dict[str, Any]:
        return {name.lstrip("_"): getattr(self, name) for name in _PLAIN_STATE} | {
            "demonstrations": self.expert.digest,
            "weights": self.discriminator.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scales": self._scales,
            "rng": self._rng.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["demonstrations"] != self.expert.digest:
            raise RlfbError(f"{self.expert.path} does not hold the demonstrations that this run began with.")
        vars(self).update({name: state[name.lstrip("_")] for name in _PLAIN_STATE})
        self.discriminator.load_state_dict(state["weights"])
        self.optimizer.load_state_dict(state["optimizer"])
        self._scales = [scale.to(self.context.device) for scale in state["scales"]]
        self._rng.bit_generator.state = state["rng"]


class GAIL(Adversarial):
    needs = (REWARD_LEARNER,)
    settings: GAILSettings

    def __init__(self, context: RunContext, settings: GAILSettings) -> None:
        super().__init__(context, settings)

    def _build(self, spec: dict[str, Any]) -> Discriminator:
        return Discriminator(spec)

    def _rewards(self, inputs: list[Tensor]) -> Tensor:
        return formulas.reward_of(self.discriminator(*inputs), self.settings.output, self.settings.epsilon)

    def _reward_at(self, logit: float) -> float:
        if self.settings.output == "constant":  # the control, which is paid for surviving and nothing else
            return 0.0
        return formulas.reward_of(torch.tensor(logit), self.settings.output, self.settings.epsilon).item()


class AIRL(Adversarial):
    needs = (LOG_PROBABILITIES,)
    settings: AIRLSettings

    def __init__(self, context: RunContext, settings: AIRLSettings) -> None:
        super().__init__(context, settings)

    def _build(self, spec: dict[str, Any]) -> Discriminator:
        return ShapedDiscriminator(spec, self.context.agent.gamma, self.context.agent.log_prob)

    def _rewards(self, inputs: list[Tensor]) -> Tensor:
        return (
            self.discriminator(*inputs) if self.settings.shaped else Discriminator.forward(self.discriminator, *inputs)
        )

    def _reward_at(self, logit: float) -> float:
        return logit + self._usual["baseline"]

    def _at_each_percent(self) -> None:
        model, part = self.discriminator.model, self.context.part
        model.offset.fill_(self._absorbing_reward)
        model.save(self.context.folder / (f"{part}_{FILE_NAME}" if part else FILE_NAME), None)
