"""`reward=preference`: each round cuts clips, asks the teacher, and fits the reward model to all labels so far."""

import logging
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from rlfb import registry
from rlfb.data import labels, spaces
from rlfb.data.clips import Choice, Clip, Span, episodes, padded_index, step_weights
from rlfb.data.history import History
from rlfb.data.labels import LabelStore
from rlfb.data.transitions import Transitions
from rlfb.errors import RlfbError
from rlfb.policies.optimizer import FlatAdam
from rlfb.protocols import FROZEN_FEATURES, TRUE_REWARD, Metrics, Reward, RunContext
from rlfb.rewards.preference import fitting
from rlfb.rewards.preference.fitting import Pairs
from rlfb.rewards.preference.model import FILE_NAME, RewardModel
from rlfb.rewards.preference.settings import PreferenceSettings

log = logging.getLogger(__name__)

MOSTLY_TIED = 0.8
CORRELATION_STEPS = 2048
PAIRS_PER_PASS = 64


class PreferenceReward(Reward):
    """The label store is the truth about queries; a checkpoint records only how far training has got through it."""

    learned = True
    ready = False

    def __init__(self, context: RunContext, settings: PreferenceSettings) -> None:
        self.context, self.settings = context, settings
        self.teacher, self.fragmenter, self.selector, self.loss = (
            registry.get(kind, getattr(settings, kind)).build(getattr(settings, f"{kind}_kwargs"), context)
            for kind in ("teacher", "fragmenter", "query", "loss")
        )
        self.taught_by = settings.teacher + " (simulated)" * self.teacher.simulated
        self._encoder: Any = None
        if FROZEN_FEATURES in registry.get("net", settings.net).needs:
            self._encoder = context.agent.frozen_encoder()
        about = spaces.both_to_json(context.task)
        self.model = RewardModel(settings.model_spec(about, self._encoder, self.taught_by)).to(context.device)
        self.optimizer = FlatAdam(self.model.parameters(), weight_decay=settings.weight_decay)
        self.schedule = settings.plan(context.total_timesteps, context.n_envs)
        self.store = LabelStore(context.folder / labels.FILE_NAME, about | {"backend": context.task.backend})
        self._n_due = 0
        self._seen: list[int] = []
        """Queries whose answers have been taken in, in that order."""
        self._pairs: Pairs | None = None
        self._episodes_end_early = self._warned_of_ties = False

    def score(self, batch: Transitions) -> np.ndarray:
        return self.model.score(batch.columns) if self.ready else np.zeros(len(batch), np.float32)

    def observe(self, step: Transitions) -> None:
        self._episodes_end_early |= bool(step.terminated.any())

    def update(self, history: History) -> Metrics:
        env_steps = history.stop * history.n_envs
        n_due, is_last = self.schedule.due(env_steps), env_steps >= self.context.total_timesteps
        is_waiting = len(self._seen) < self._n_due and (is_last or not self.ready)
        metrics = {}
        if n_due > self._n_due or is_waiting:
            self._n_due = max(n_due, self._n_due)
            # After a resume, the store can be ahead of the checkpoint: those queries are not asked again.
            if (n_new := self._n_due - len(self.store)) > 0:
                self.store.ask(self._new_pairs(history, n_new), env_steps)
            metrics = self._learn(history, self._new_answers())
        if is_last and not self.ready:
            counts = ", ".join(f"{count} {name}" for name, count in self.labels().items())
            raise RlfbError(f"The teacher gave no usable label ({counts}), so nothing was trained.")
        return metrics

    def _weights(self, span: Span) -> np.ndarray:
        return step_weights(span, self.settings.fragment_length, self.context.task.holds_last_state)

    def _new_pairs(self, history: History, n_pairs: int) -> Iterable[tuple[Clip, Clip]]:
        window = max(math.ceil(self.settings.window / history.n_envs), self.settings.fragment_length)
        rng = np.random.default_rng([self.context.seed, 4, len(self.store)])
        n_candidates = n_pairs * (getattr(self.selector, "oversampling", 1) if self.ready else 1)
        pairs = self.fragmenter(
            episodes(history, history.stop - window), n_candidates, self.settings.fragment_length, rng
        )
        chosen = self.selector(n_pairs, lambda: self._logits(history, pairs)) if self.ready else range(n_pairs)
        if len(chosen) != n_pairs:
            raise RlfbError(
                f"reward.query={self.settings.query} chose {len(chosen)} pairs, not the {n_pairs} asked for."
            )
        for i in chosen:
            first, second = (Clip.copy_of(history, span, self._weights(span)) for span in pairs[i])
            yield first, second

    def _logits(self, history: History, pairs: list[tuple[Span, Span]]) -> np.ndarray:
        logits = []
        for start in range(0, len(pairs), PAIRS_PER_PASS):
            spans = [span for pair in pairs[start : start + PAIRS_PER_PASS] for span in pair]
            steps = history.at(*padded_index(spans, self.settings.fragment_length))
            weights = torch.from_numpy(np.stack([self._weights(span) for span in spans])).unflatten(0, (-1, 2))
            logits.append(
                fitting.preference_logits(self.model.predict(self.model.tensors(steps.columns)).cpu(), weights)
            )
        return torch.cat(logits, dim=1).numpy()

    def _new_answers(self) -> dict[int, Choice]:
        """Offer the open queries to the teacher, then read the store, to which others may have written too."""
        answered = self.store.choices()
        answers = self.teacher.answer(self.store.query(i) for i in range(self._n_due) if i not in answered)
        for group in [answers] if self.teacher.simulated else ([answer] for answer in answers):
            self.store.answer(group, self.settings.teacher, self.teacher.simulated)
        seen = set(self._seen)
        return {i: choice for i, choice in self.store.choices().items() if i < self._n_due and i not in seen}

    def _take_in(self, answers: dict[int, Choice]) -> Pairs | None:
        """Add answers to the training set, and return them as pairs. Skips never train."""
        self._seen += answers
        usable = [i for i, choice in answers.items() if choice != Choice.SKIP]
        if not usable:
            return None
        new = Pairs.of(self.model, ((self.store.query(i), answers[i]) for i in usable))
        self._pairs = self._pairs.join(new) if self._pairs else new
        return new

    def _learn(self, history: History, answers: dict[int, Choice]) -> Metrics:
        if not answers:
            return {}
        self._warn_of_ties(list(answers.values()))
        new, settings, model = self._take_in(answers), self.settings, self.model
        metrics: dict[str, float | None] = {f"labels/{name}": n for name, n in self.store.counts(self._n_due).items()}
        if new and self._pairs:
            # New labels are scored before they are trained on, so every label is held out once and none is lost.
            metrics["reward/heldout_accuracy"] = fitting.accuracy(model, new) if self.ready else None
            model.net.calibrate(self._pairs.used_steps())
            epochs = settings.epochs * (1 if self.ready else settings.initial_epoch_multiplier)
            rng = np.random.default_rng([self.context.seed, 5, len(self._seen)])
            metrics["reward/loss"] = fitting.fit(
                model, self._pairs, self.loss, self.optimizer, settings.learning_rate, settings.batch_size, epochs, rng
            )
            if settings.normalize:
                # Where an episode can end in nothing, the reward's sign says whether to end it: keep the offset.
                fitting.rescale(model, self._pairs, self.context.task.holds_last_state or not self._episodes_end_early)
            self.ready, self.version = True, self.version + 1
            model.save(self.context.folder / FILE_NAME, self._encoder)
            metrics["reward/train_accuracy"] = fitting.accuracy(model, self._pairs)
            metrics["reward/true_correlation"] = self._true_correlation(history)
        return {name: value for name, value in metrics.items() if value is not None}

    def _warn_of_ties(self, choices: list[Choice]) -> None:
        if not self._warned_of_ties and len(choices) >= 5 and choices.count(Choice.TIE) >= MOSTLY_TIED * len(choices):
            self._warned_of_ties = True
            log.warning(
                f"{choices.count(Choice.TIE)} of this round's {len(choices)} labels are ties, which teach little. "
                "Longer clips (reward.fragment_length) or reward.fragmenter=episode_end may differ more."
            )

    def _true_correlation(self, history: History) -> float | None:
        """Pearson's r between learned and true reward over the newest steps; None if either is constant."""
        if TRUE_REWARD not in self.context.task.capabilities:
            return None
        recent = history.at(*history.index(history.stop - math.ceil(CORRELATION_STEPS / history.n_envs)))
        rewards = np.stack([self.score(recent), recent.env_reward])
        return float(np.corrcoef(rewards)[0, 1]) if np.ptp(rewards, axis=1).all() else None

    def labels(self) -> dict[str, int]:
        return self.store.counts()

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "n_due": self._n_due,
            "seen": self._seen,
            "episodes_end_early": self._episodes_end_early,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self._n_due, self._episodes_end_early = state["n_due"], state["episodes_end_early"]
        choices = self.store.choices()
        if missing := set(state["seen"]) - set(choices):
            raise RlfbError(f"{self.store.path} lacks {len(missing)} labels that this run has already trained on.")
        self.ready = self._take_in({i: choices[i] for i in state["seen"]}) is not None

    def close(self) -> None:
        self.store.close()
