"""`reward=preference`: each round cuts clips, asks the teacher, and fits the reward model to all labels so far."""

import logging
import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from rlfb import registry
from rlfb.data import labels, spaces
from rlfb.data.clips import Choice, Clip, Span, episodes, padded_index, step_weights
from rlfb.data.footage import Footage
from rlfb.data.history import History
from rlfb.data.labels import LabelStore
from rlfb.data.replays import ActionLog
from rlfb.data.transitions import Transitions
from rlfb.errors import RlfbError
from rlfb.policies.optimizer import FlatAdam
from rlfb.protocols import FROZEN_FEATURES, TRUE_REWARD, Metrics, Reward, RunContext
from rlfb.rewards.preference import fitting
from rlfb.rewards.preference.demonstrated import DemonstratedPairs
from rlfb.rewards.preference.fitting import Pairs
from rlfb.rewards.preference.model import FILE_NAME, RewardModel
from rlfb.rewards.preference.novelty import Novelty
from rlfb.rewards.preference.pseudo_labels import PseudoLabels
from rlfb.rewards.preference.queries import Candidates
from rlfb.rewards.preference.settings import PreferenceSettings
from rlfb.rewards.preference.teachers import Lesson, Stage, Teacher
from rlfb.rewards.preference.training_set import TrainingSet, read_seeds

log = logging.getLogger(__name__)

MOSTLY_TIED = 0.8
CORRELATION_STEPS = 2048
PAIRS_PER_PASS = 64
LATE_LOOKS = 20
SHOWN_STEPS = 300


class PreferenceReward(Reward):
    """The label store is the truth about queries; a checkpoint records only how far training has got through it."""

    learned = True
    is_fitted = False

    def __init__(self, context: RunContext, settings: PreferenceSettings) -> None:
        self.context, self.settings = context, settings

        def part(kind: str) -> Any:
            return registry.get(kind, getattr(settings, kind)).build(getattr(settings, f"{kind}_kwargs"), context)

        self.teacher: Teacher = part("teacher") if settings.n_queries else Teacher()
        self.fragmenter, self.selector, self.loss = map(part, ("fragmenter", "query", "loss"))
        self.taught_by = settings.teacher + " (simulated)" * self.teacher.simulated
        self._encoder: Any = None
        if FROZEN_FEATURES in registry.get("net", settings.net).needs:
            self._encoder = context.agent.frozen_encoder()
        about = spaces.both_to_json(context.task)
        self.model = RewardModel(settings.model_spec(about, self._encoder, self.taught_by)).to(context.device)
        self.optimizer = FlatAdam(self.model.parameters(), weight_decay=settings.weight_decay)
        self.schedule = settings.plan(context.total_timesteps, context.n_envs)
        about |= {"backend": context.task.backend}
        seeds, teachers, self._demonstrated = None, set[str](), None
        if settings.labels:
            seeds, teachers = read_seeds(settings.labels, context.folder, self.model, self._encoder)
        if settings.demonstrations:
            self._demonstrated = DemonstratedPairs(context, settings, about, self._encoder)
            teachers.add(self._demonstrated.teacher)
        self.taught_by = ", ".join(sorted(teachers | ({self.taught_by} if settings.n_queries else set())))
        self.model.spec["teacher"] = self.taught_by
        self.store = LabelStore(context.folder / labels.FILE_NAME, about)
        self.labelled = TrainingSet(self.store, self.model)
        if seeds:
            self.labelled.seed(seeds)
        self._window = max(math.ceil(settings.window / context.n_envs), settings.fragment_length)
        self._log: ActionLog | Footage | None = None
        if self.teacher.watches and context.task.is_external:
            self._log = Footage(context.folder, self._window, context.task.fps)
        elif self.teacher.watches:
            self._log = ActionLog(context.n_envs, self._window)
        self.has_audience = self.teacher.watches
        self._novelty: Novelty | None = None
        if settings.novelty_neighbour:
            self._novelty = Novelty(
                context.task.observation_space, settings.novelty_neighbour, self.schedule.first_step
            )
        self.changes_often = settings.uncertainty_bonus > 0
        self._n_due, self._next_look, self._env_steps = 0, 0.0, 0
        self._heldout: list[dict[str, float]] = []
        self._episodes_end_early = self._warned_of_ties = False
        self.teacher.begin(self.store, settings.n_queries)

    @property
    def ready(self) -> bool:  # type: ignore[override]
        return self.is_fitted or (self._novelty is not None and not self._n_due)

    def score(self, batch: Transitions) -> np.ndarray:
        if not self.is_fitted:
            return self._novelty.score(batch) if self._novelty else np.zeros(len(batch), np.float32)
        fading = (1 - self.settings.uncertainty_decay) ** self._env_steps
        return self.model.score(batch.columns, self.settings.uncertainty_bonus * fading)

    def observe(self, step: Transitions) -> None:
        self._episodes_end_early |= bool(step.terminated.any())
        self.teacher.observe(step)
        if self._log:
            self._log.add(step)

    def update(self, history: History) -> Metrics:
        env_steps, total = history.stop * history.n_envs, self.context.total_timesteps
        n_due, is_end = self.schedule.due(env_steps), env_steps >= total
        self._env_steps = env_steps
        if self._novelty and self.ready and self._novelty.refresh(history):
            self.version += 1
        if self._demonstrated and not self._demonstrated.are_read and (n_due or env_steps >= self.schedule.first_step):
            self.labelled.seed(self._demonstrated.read(self.model, partial(self._agent_clips, history)))
        if n_due > len(self.store) and not self._has_enough_to_show(history, is_end):
            n_due = len(self.store)
        is_open = len(self.labelled.seen) < self._n_due and (is_end or not self.is_fitted)
        # People answer, and change their minds, at any time: look after a resume, and after the last round too.
        is_look = self.has_audience and self._n_due > 0 and (is_end or env_steps >= self._next_look)
        if n_due > self._n_due or is_open or is_look:
            self._n_due = max(n_due, self._n_due)
            is_all = self._n_due >= self.settings.n_queries
            self._next_look = env_steps + total / LATE_LOOKS if is_all else math.inf
            # After a resume, the store can be ahead of the checkpoint: those queries are not asked again.
            if (n_new := self._n_due - len(self.store)) > 0:
                pairs = self._new_pairs(history, n_new)
                # One at a time where people are answering, since a long write would lock them out.
                for group in ([pair] for pair in pairs) if self.teacher.watches else [pairs]:
                    self.store.ask(group, env_steps)
            stage: Stage = (
                "first" if not self.is_fitted and not self.labelled.n_seeds else "last" if is_all else "between"
            )
            self.teacher.serve(self.store, self._n_due, stage, self.settings.teacher)
            if self.teacher.watches and self.context.host.is_stopping():
                return {}  # so that the resumed run waits for the rest of this round
            return self._learn(history, is_end)
        # Seed labels wait for the time of the first round too, by when it is known whether episodes end early.
        is_seeding = self.labelled.n_seeds and not self.is_fitted and env_steps >= self.schedule.first_step
        return self._learn(history, is_end) if is_seeding else {}

    def _episodes(self, history: History) -> list[Span]:
        """What queries are cut from: the window, as far as it can be filmed."""
        spans = episodes(history, history.stop - self._window)
        if not self._log:
            return spans
        spans = [span.cut(max(span.start, history.stop - self._log.reach(span.env)), span.length) for span in spans]
        return [span for span in spans if span.length > 0]

    def _has_enough_to_show(self, history: History, is_end: bool) -> bool:
        """Steps from before a resume may be past filming. A round then waits for half a window of new ones."""
        n_steps, most = sum(span.length for span in self._episodes(history)), min(self._window, history.stop)
        if is_end and not n_steps:
            log.warning("The last queries are not asked: no episode can be filmed. Raise total_timesteps.")
        return n_steps > 0 and (is_end or not self._log or 2 * n_steps >= most * history.n_envs)

    def _agent_clips(self, history: History, n_clips: int, rng: np.random.Generator) -> Iterator[Clip]:
        spans = episodes(history, history.stop - self._window)
        for span, _ in self.fragmenter(spans, n_clips, self.settings.fragment_length, rng):
            yield Clip.copy_of(history, span, self._weights(span))

    def _clip(self, history: History, span: Span, weights: np.ndarray) -> Clip:
        clip = Clip.copy_of(history, span, weights)
        return Clip(clip.arrays | self._log.for_clip(span, history.stop)) if self._log else clip

    def _weights(self, span: Span) -> np.ndarray:
        return step_weights(span, self.settings.fragment_length, self.context.task.holds_last_state)

    def _new_pairs(self, history: History, n_pairs: int) -> Iterable[tuple[Clip, Clip]]:
        rng = np.random.default_rng([self.context.seed, 4, len(self.store)])
        oversampling = getattr(self.selector, "oversampling", 1) if self.is_fitted else 1
        n_candidates = max(n_pairs * oversampling, self.settings.min_candidates) if oversampling > 1 else n_pairs
        pairs = self.fragmenter(self._episodes(history), n_candidates, self.settings.fragment_length, rng)
        candidates = Candidates(partial(self._logits, history, pairs), partial(self._states, history, pairs))
        chosen = self.selector(n_pairs, candidates) if self.is_fitted else range(n_pairs)
        if len(chosen) != n_pairs:
            raise RlfbError(
                f"reward.query={self.settings.query} chose {len(chosen)} pairs, not the {n_pairs} asked for."
            )
        for i in chosen:
            first, second = (self._clip(history, span, self._weights(span)) for span in pairs[i])
            yield first, second

    def _unlabelled(self, history: History, pairs: list[tuple[Span, Span]]) -> Pairs:
        spans = [span for pair in pairs for span in pair]
        steps = history.at(*padded_index(spans, self.settings.fragment_length))
        return Pairs.of_steps(self.model, steps.columns, [self._weights(span) for span in spans], [0.5] * len(pairs))

    def _logits(self, history: History, pairs: list[tuple[Span, Span]]) -> np.ndarray:
        parts = (self._unlabelled(history, pairs[i : i + PAIRS_PER_PASS]) for i in range(0, len(pairs), PAIRS_PER_PASS))
        return torch.cat([part.logits(self.model.predict) for part in parts], dim=1).cpu().numpy()

    def _states(self, history: History, pairs: list[tuple[Span, Span]]) -> tuple[np.ndarray, np.ndarray]:
        both = self._unlabelled(history, pairs)
        states = (both.join(self.labelled.pairs) if self.labelled.pairs else both).flat()
        return states[: len(pairs)], states[len(pairs) :]

    def _pseudo_labels(self, history: History) -> PseudoLabels:
        settings, spans = self.settings, episodes(history, history.stop - self._window)

        def draw(n_pairs: int, rng: np.random.Generator) -> Pairs:
            return self._unlabelled(history, self.fragmenter(spans, n_pairs, settings.fragment_length, rng))

        return PseudoLabels(draw, settings.unlabelled_ratio, settings.pseudo_label_confidence)

    def _learn(self, history: History, is_end: bool) -> Metrics:
        """From the store, to which others than the teacher may have written too."""
        choices = {number: choice for number, choice in self.store.choices().items() if number < self._n_due}
        is_revised, n_before = self.labelled.revise(choices), len(self.labelled.seen)
        answers = {number: choice for number, choice in choices.items() if number not in self.labelled.seen}
        self._warn_of_ties(list(answers.values()))
        new, metrics = self.labelled.add(answers), dict[str, float | None]()
        if answers or is_revised:
            metrics |= {f"labels/{name}": n for name, n in self.store.counts(self._n_due).items()}
        # New labels are scored before they are trained on, so every label is held out once and none is lost.
        if new and self.is_fitted and (accuracy := fitting.accuracy(self.model, new)) is not None:
            metrics["reward/heldout_accuracy"] = accuracy
            self._heldout.append({"labels": n_before, "new": int((new.targets != 0.5).sum()), "accuracy": accuracy})
        if is_fitting := (pairs := self.labelled.pairs) and (new or is_revised or not self.is_fitted):
            metrics |= self._fit(pairs, history) | {"reward/true_correlation": self._true_correlation(history)}
        if self.has_audience and self.is_fitted and (is_fitting or is_end) and self._episodes(history):
            self.teacher.show(self.store, self._lesson(history))
        return {name: value for name, value in metrics.items() if value is not None}

    def _fit(self, pairs: Pairs, history: History) -> dict[str, float | None]:
        settings, model = self.settings, self.model
        rng = np.random.default_rng([self.context.seed, 5, len(self.labelled.seen)])
        if settings.refit:
            model.start_again(int(rng.integers(2**31)))
            self.optimizer.forget()
        model.net.calibrate(pairs.used_steps())
        epochs = settings.epochs * (1 if self.is_fitted else settings.initial_epoch_multiplier)
        aids = fitting.Aids.of(settings, self._pseudo_labels(history) if settings.unlabelled_ratio else None)
        loss = fitting.fit(
            model, pairs, self.loss, self.optimizer, settings.learning_rate, settings.batch_size, epochs, rng, aids
        )
        if settings.normalize:
            # Where an episode can end in nothing, the reward's sign says whether to end it: keep the offset.
            fitting.rescale(model, pairs, self.context.task.holds_last_state or not self._episodes_end_early)
        if self._novelty:  # what the critics have learned is about novelty
            self.context.agent.reset_critics(settings.updates_after_reset)
        self.is_fitted, self._novelty, self.version = True, None, self.version + 1
        model.save(self.context.folder / FILE_NAME, self._encoder)
        return {"reward/loss": loss, "reward/train_accuracy": fitting.accuracy(model, pairs)}

    def _lesson(self, history: History) -> Lesson:
        latest = max(self._episodes(history), key=lambda e: (e.finished, e.stop))
        span = latest.cut(max(latest.start, latest.stop - SHOWN_STEPS), SHOWN_STEPS)
        clip = self._clip(history, span, np.ones(span.length, np.float32))
        return Lesson(
            history.stop * history.n_envs,
            clip,
            self.model.score(clip.steps.columns),
            self._heldout,
            self.labelled.doubts(),
        )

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
        rewards = np.stack([self.model.score(recent.columns), recent.env_reward])
        return float(np.corrcoef(rewards)[0, 1]) if np.ptp(rewards, axis=1).all() else None

    def labels(self) -> dict[str, int]:
        return self.store.counts() | ({"seeded": self.labelled.n_seeds} if self.labelled.n_seeds else {})

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "n_due": self._n_due,
            "seen": self.labelled.seen,
            "ready": self.is_fitted,
            "heldout": self._heldout,
            "env_steps": self._env_steps,
            "teacher": self.teacher.state_dict(),
            "novelty": self._novelty and self._novelty.state_dict(),
            "log": self._log and self._log.state_dict(),
            "episodes_end_early": self._episodes_end_early,
            "has_demonstrated": bool(self._demonstrated and self._demonstrated.are_read),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self._n_due, self._episodes_end_early = state["n_due"], state["episodes_end_early"]
        self.is_fitted, self._heldout = state["ready"], state["heldout"]
        self._env_steps = state.get("env_steps", 0)
        if state.get("teacher"):
            self.teacher.load_state_dict(state["teacher"])
        if self.is_fitted:
            self._novelty = None
        elif self._novelty:
            self._novelty.load_state_dict(state["novelty"])
        if missing := state["seen"].keys() - range(len(self.store)):
            raise RlfbError(f"{self.store.path} lacks {len(missing)} labels that this run has already trained on.")
        if self._demonstrated and state.get("has_demonstrated"):
            self.labelled.seed(self._demonstrated.stored(self.model))
        self.labelled.add({number: Choice(choice) for number, choice in state["seen"].items()})
        if self._log and state["log"]:  # a run that had no queries kept none
            self._log.load_state_dict(state["log"])

    def close(self) -> None:
        self.teacher.close()
        self.store.close()
        if self._log:
            self._log.close()
