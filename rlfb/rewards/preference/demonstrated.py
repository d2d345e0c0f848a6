"""`reward.demonstrations`: pairs in which a demonstrator's clip counts as preferred to one of the start policy's."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rlfb.data.clips import Choice, Clip
from rlfb.data.episodes import Episode, Episodes
from rlfb.data.files import replacing
from rlfb.data.labels import LabelStore
from rlfb.data.transitions import obs_columns
from rlfb.errors import RlfbError
from rlfb.protocols import RunContext
from rlfb.rewards.preference.fitting import Pairs
from rlfb.rewards.preference.model import RewardModel
from rlfb.rewards.preference.settings import PreferenceSettings
from rlfb.rewards.preference.stored import features_of

FILE_NAME = "demonstration_labels.sqlite"


def _cut(episode: Episode, starts: list[int], length: int) -> Iterator[Clip]:
    """In one pass, which holds no more than a clip."""
    recent: deque[dict[str, np.ndarray]] = deque(maxlen=length + 1)
    with closing(episode.observations) as observations:
        for start, obs in zip(range(-length, max(starts) + 1), observations, strict=False):
            recent.append(obs_columns("obs", obs))
            for _ in range(starts.count(start)):
                arrays = {name: np.stack([step[name] for step in recent]) for name in recent[0]}
                actions = episode.actions[start : start + length]
                yield Clip(arrays | {"action": actions, "weights": np.ones(length, np.float32)})


def random_clips(episodes: Episodes, n_clips: int, length: int, rng: np.random.Generator) -> Iterator[Clip]:
    """From as many different episodes as there are. There are none if no episode is longer than a clip."""
    n_left, n_each = n_clips, math.ceil(n_clips / len(episodes))
    while n_before := n_left:
        for number in rng.permutation(len(episodes)).tolist():
            if n_left and (episode := episodes.read(number, with_idle=True)) and len(episode.actions) > length:
                starts = rng.integers(len(episode.actions) - length, size=min(n_each, n_left)).tolist()
                for clip in _cut(episode, starts, length):
                    n_left -= 1
                    yield clip
        if n_left == n_before:
            return


class DemonstratedPairs:
    """They are kept in a label store of their own, so the run resumes without the demonstrations."""

    teacher = "demonstrations"

    def __init__(self, context: RunContext, settings: PreferenceSettings, about: dict[str, Any], encoder: Any) -> None:
        self._path, self._about, self._encoder = context.folder / FILE_NAME, about, encoder
        self._n_pairs, self._rng = settings.n_demonstration_pairs, np.random.default_rng([context.seed, 8])
        self._say, self.are_read = context.host.say, False
        if not self._path.exists():
            path = Path(str(settings.demonstrations))
            self._episodes = context.task.demonstrations(path, settings.n_episodes, settings.action_scale)
            clips = random_clips(self._episodes, self._n_pairs, settings.fragment_length, self._rng)
            # One is cut at once, so that demonstrations which have none are refused before any step is taken.
            if not (first := next(clips, None)):
                raise RlfbError(
                    f"reward.demonstrations={settings.demonstrations} has no readable episode that is longer than "
                    f"reward.fragment_length={settings.fragment_length}."
                )
            self._clips = itertools.chain([first], clips)

    def read(self, model: RewardModel, agent_clips: Callable[[int, np.random.Generator], Iterator[Clip]]) -> Pairs:
        if not self._path.exists():
            self._say(f"Cutting {self._n_pairs} clips from the demonstrations.")
            with replacing(self._path) as partial:
                partial.unlink(missing_ok=True)
                with closing(LabelStore(partial, self._about)) as store:
                    theirs = (self._with_features(clip) for clip in self._clips)
                    store.ask(zip(theirs, agent_clips(self._n_pairs, self._rng), strict=False), 0)
                    store.answer(((number, Choice.FIRST) for number in range(len(store))), self.teacher, False)
            for kind, counts in self._episodes.skipped().items():
                if count := sum(counts.values()):
                    self._say(f"Skipped {kind} in the demonstrations: {count:,}.")
        return self.stored(model)

    def _with_features(self, clip: Clip) -> Clip:
        return Clip(clip.arrays | features_of(self._encoder, clip.arrays)) if self._encoder else clip

    def stored(self, model: RewardModel) -> Pairs:
        self.are_read = True
        with closing(LabelStore(self._path)) as store:
            return Pairs.of(model, ((store.query(number), Choice.FIRST) for number in range(len(store))))
