"""Cutting pairs of clips out of episodes. No clip crosses a reset."""

import numpy as np

from rlfb.data.clips import Span

Pair = tuple[Span, Span]


class RandomFragmenter:
    """Every clip is equally likely. One may run into a termination and so be short: early failures get labelled."""

    def __call__(self, episodes: list[Span], n_pairs: int, length: int, rng: np.random.Generator) -> list[Pair]:
        n_starts = np.array(
            [e.length if e.terminated else max(e.length - length + 1, e.finished) for e in episodes], int
        )
        if not n_starts.any():
            n_starts += 1
        chosen = rng.choice(len(episodes), 2 * n_pairs, p=n_starts / n_starts.sum())
        offsets = rng.integers(n_starts[chosen])
        clips = [
            episodes[i].cut(episodes[i].start + offset, length)
            for i, offset in zip(chosen.tolist(), offsets.tolist(), strict=True)
        ]
        return list(zip(clips[::2], clips[1::2], strict=True))


class EndFragmenter:
    """Two different episodes, drawn by length, each give their last steps.

    Until two have finished, running episodes count too; while there is only one, its clips are drawn at random.
    """

    def __call__(self, episodes: list[Span], n_pairs: int, length: int, rng: np.random.Generator) -> list[Pair]:
        finished = [episode for episode in episodes if episode.finished]
        episodes = finished if len(finished) >= 2 else episodes
        if len(episodes) < 2:
            return RandomFragmenter()(episodes, n_pairs, length, rng)
        ends = [episode.cut(max(episode.start, episode.stop - length), length) for episode in episodes]
        lengths = np.array([episode.length for episode in episodes])
        draws = (rng.choice(len(ends), 2, replace=False, p=lengths / lengths.sum()) for _ in range(n_pairs))
        return [(ends[first], ends[second]) for first, second in draws]
