"""The labelled pairs that a run's reward model trains on."""

from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from rlfb.data import spaces
from rlfb.data.clips import Choice, Clip, Query
from rlfb.data.label_files import copy_labels
from rlfb.data.label_sets import spaces_of
from rlfb.data.labels import LabelStore
from rlfb.errors import RlfbError
from rlfb.rewards.preference.fitting import Pairs
from rlfb.rewards.preference.model import RewardModel
from rlfb.rewards.preference.stored import features_of

SEEDS_FILE = "seed_labels.sqlite"
N_DOUBTS = 8


def read_seeds(source: str, folder: Path, model: RewardModel, encoder: Any) -> tuple[Pairs, set[str]]:
    """Labels from elsewhere, and their teachers. The run keeps a copy, so it resumes without the source."""
    if not (path := folder / SEEDS_FILE).exists():
        copy_labels(Path(source), path)

    def prepared(query: Query) -> Query:
        clips = [Clip(clip.arrays | features_of(encoder, clip.arrays)) if encoder else clip for clip in query[1:]]
        return Query(query.id, *clips)

    with closing(LabelStore(path)) as store:
        for name, theirs in spaces_of(store).items():
            if theirs != model.spec[name]:
                path.unlink()
                ours, theirs = (spaces.from_json(space) for space in (model.spec[name], theirs))
                raise RlfbError(f"reward.labels={source} has the {name} {theirs}, but this env has {ours}.")
        answers = store.answers()
        pairs = Pairs.of(model, ((prepared(store.query(answer.query)), answer.choice) for answer in answers))
    return pairs, {answer.taught_by for answer in answers}


class TrainingSet:
    """Any seed labels, then the store's in the order in which they were taken in. Skips never train."""

    def __init__(self, store: LabelStore, model: RewardModel) -> None:
        self._store, self._model = store, model
        self._seeds: Pairs | None = None
        self.pairs: Pairs | None = None
        self.seen: dict[int, Choice] = {}

    @property
    def n_seeds(self) -> int:
        return len(self._seeds.targets) if self._seeds else 0

    def seed(self, pairs: Pairs) -> None:
        self._seeds = self._seeds.join(pairs) if self._seeds else pairs
        self._start_again(self.seen)

    def _start_again(self, choices: dict[int, Choice]) -> None:
        self.pairs, self.seen = self._seeds, {}
        self.add(choices)

    def revise(self, choices: dict[int, Choice]) -> bool:
        """Follow answers that have been undone or changed. Returns whether there were any."""
        kept = {number: choices[number] for number in self.seen if number in choices}
        if is_revised := kept != self.seen:
            self._start_again(kept)
        return is_revised

    def add(self, choices: dict[int, Choice]) -> Pairs | None:
        """Returns them as pairs."""
        self.seen |= choices
        if not (usable := [number for number, choice in choices.items() if choice != Choice.SKIP]):
            return None
        new = Pairs.of(self._model, ((self._store.query(number), choices[number]) for number in usable))
        self.pairs = self.pairs.join(new) if self.pairs else new
        return new

    def doubts(self) -> dict[int, float]:
        """The strict answers to which the model gives the least chance, if that is under a half."""
        if not self.pairs or not (numbers := [n for n, choice in self.seen.items() if choice != Choice.SKIP]):
            return {}
        logits, targets = self.pairs.logits(self._model.predict).mean(0), self.pairs.targets
        chances = torch.sigmoid(logits * (2 * targets - 1))[-len(numbers) :].tolist()
        ranked = sorted(zip(numbers, chances, strict=True), key=lambda item: item[1])
        return {number: chance for number, chance in ranked[:N_DOUBTS] if chance < 0.5}
