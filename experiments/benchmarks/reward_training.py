"""Reward-model training beside imitation's: the same BasicRewardNet (32x32), pairs, batch size and epochs."""

import contextlib
import io
import tempfile
import time
from collections.abc import Iterator

import gymnasium
import numpy as np
import torch
from common import REPORT_SEEDS, print_table
from imitation.algorithms import preference_comparisons as theirs
from imitation.data.types import TrajectoryWithRew
from imitation.rewards.reward_nets import BasicRewardNet
from imitation.util.logger import configure

from rlfb.data.clips import Choice, Clip, Query
from rlfb.data.spaces import to_json
from rlfb.policies.optimizer import FlatAdam
from rlfb.rewards.preference.fitting import Pairs, fit
from rlfb.rewards.preference.loss import BradleyTerry
from rlfb.rewards.preference.model import RewardModel

BATCH_SIZE, LEARNING_RATE = 32, 1e-3
ENV = gymnasium.make("Pendulum-v1")


def make_pairs(n_pairs: int, length: int, rng: np.random.Generator) -> list[tuple[Query, Choice]]:
    def clip() -> Clip:
        obs = rng.uniform(-1, 1, (length + 1, 3)).astype(np.float32)
        actions = rng.uniform(-2, 2, (length, 1)).astype(np.float32)
        return Clip({"obs": obs, "action": actions, "env_reward": obs[:-1, 0], "weights": np.ones(length, np.float32)})

    queries = [Query(i, clip(), clip()) for i in range(n_pairs)]
    wins = [query.first.steps.env_reward.sum() > query.second.steps.env_reward.sum() for query in queries]
    return [(query, Choice.FIRST if win else Choice.SECOND) for query, win in zip(queries, wins, strict=True)]


def time_imitation(labelled: list[tuple[Query, Choice]], epochs: int, rng: np.random.Generator) -> float:
    def fragment(clip: Clip) -> TrajectoryWithRew:
        return TrajectoryWithRew(clip.arrays["obs"], clip.arrays["action"], None, False, clip.arrays["env_reward"])

    dataset = theirs.PreferenceDataset()
    labels = np.array([choice == Choice.FIRST for _, choice in labelled], np.float32)
    dataset.push([(fragment(query.first), fragment(query.second)) for query, _ in labelled], labels)
    model = theirs.PreferenceModel(BasicRewardNet(ENV.observation_space, ENV.action_space))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        trainer = theirs.BasicRewardTrainer(
            model, theirs.CrossEntropyRewardLoss(), rng, BATCH_SIZE, None, epochs, LEARNING_RATE, configure(folder, [])
        )
        start = time.perf_counter()
        trainer.train(dataset)
        return time.perf_counter() - start


def time_ours(labelled: list[tuple[Query, Choice]], epochs: int, rng: np.random.Generator) -> float:
    """Stacking the clips into tensors is timed too."""
    spaces = {"observation_space": to_json(ENV.observation_space), "action_space": to_json(ENV.action_space)}
    net = {"net": "imitation_basic", "net_kwargs": {}, "inputs": ["obs", "action"], "hidden_sizes": [32, 32]}
    model = RewardModel(spaces | net | {"ensemble_size": 1, "squash": False, "encoder": None})
    optimizer = FlatAdam(model.parameters(), weight_decay=0.01)
    start = time.perf_counter()
    fit(model, Pairs.of(model, labelled), BradleyTerry(), optimizer, LEARNING_RATE, BATCH_SIZE, epochs, rng)
    return time.perf_counter() - start


def measure() -> Iterator[list[object]]:
    for n_pairs, length, epochs in [(64, 25, 30), (500, 50, 10), (5000, 100, 3)]:
        times = []
        for seed in REPORT_SEEDS:
            rng = np.random.default_rng(seed)
            labelled = make_pairs(n_pairs, length, rng)
            times.append([timer(labelled, epochs, rng) for timer in (time_imitation, time_ours)])
        peer, ours = np.median(times, axis=0)
        ratios = " / ".join(f"{a / b:.1f}x" for a, b in times)
        yield [n_pairs, length, epochs, f"{peer:.2f} s", f"{ours:.3f} s", ratios]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print_table(["pairs", "steps per clip", "epochs", "imitation", "rlfb", "speed-up"], measure())
