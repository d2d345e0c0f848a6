"""The whole preference loop beside imitation's, on Pendulum with its script's settings at a tenth of the budget.

imitation takes more steps than it is asked for, so it goes first and rlfb is given the number that it really took.
rlfb's time is a whole `rlfb.train`, with its label store, checkpoints and evaluations; imitation's has none of those.
"""

import contextlib
import io
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
import torch
from common import REPORT_SEEDS, print_table
from imitation.algorithms import preference_comparisons as theirs
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util.logger import configure
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import rlfb

STEPS, N_QUERIES, N_ITERATIONS, N_ENVS, FRAGMENT_LENGTH, EPOCHS = 100_000, 500, 5, 8, 100, 3
PPO_SETTINGS: dict[str, Any] = {
    "n_steps": 2048 // N_ENVS,
    "batch_size": 64,
    "n_epochs": 10,
    "learning_rate": 3e-4,
    "gamma": 0.99,
}


class CountSteps(gymnasium.Wrapper):
    n_steps = 0

    def step(self, action: Any) -> Any:
        self.n_steps += 1
        return self.env.step(action)


def time_imitation(seed: int, multiplier: int, folder: str) -> tuple[float, int]:
    start, rng, logger = time.perf_counter(), np.random.default_rng(seed), configure(folder, [])
    envs = make_vec_env("Pendulum-v1", N_ENVS, seed, wrapper_class=CountSteps, env_kwargs={"render_mode": None})
    net = NormalizedRewardNet(BasicRewardNet(envs.observation_space, envs.action_space), RunningNorm)
    agent = theirs.AgentTrainer(
        PPO("MlpPolicy", envs, seed=seed, device="cpu", **PPO_SETTINGS), net, envs, rng, custom_logger=logger
    )
    loop = theirs.PreferenceComparisons(
        agent,
        net,
        N_ITERATIONS,
        theirs.RandomFragmenter(rng, warning_threshold=0, custom_logger=logger),
        theirs.SyntheticGatherer(rng=rng, custom_logger=logger),
        theirs.BasicRewardTrainer(
            theirs.PreferenceModel(net), theirs.CrossEntropyRewardLoss(), rng, epochs=EPOCHS, custom_logger=logger
        ),
        fragment_length=FRAGMENT_LENGTH,
        initial_epoch_multiplier=multiplier,
        custom_logger=logger,
    )
    loop.train(STEPS, N_QUERIES)
    return time.perf_counter() - start, sum(envs.get_attr("n_steps"))


def time_ours(seed: int, multiplier: int, steps: int, folder: str) -> tuple[float, int]:
    overrides = f"""
        env.id=Pendulum-v1 algo=ppo reward=preference seed={seed} n_envs={N_ENVS} total_timesteps={steps}
        algo.lr_schedule=constant algo.ent_coef=0 algo.normalize_observations=false
        reward.n_queries={N_QUERIES} reward.n_rounds={N_ITERATIONS + 1} reward.schedule=hyperbolic reward.teacher=noisy
        reward.first_round_step=10000 reward.last_round_at=0.84 reward.window=20000
        reward.fragment_length={FRAGMENT_LENGTH}
        reward.net=imitation_basic reward.hidden_sizes=[32,32] reward.ensemble_size=1 reward.squash=false
        reward.epochs={EPOCHS} reward.initial_epoch_multiplier={multiplier} reward.weight_decay=0.01
        reward.initial_fraction=0.25 reward.query=uniform reward.loss=bradley_terry reward.refit=false reward.sparsity=0
        reward.min_updates=0 reward.anneal=false reward.batch_size=32 reward.learning_rate=1e-3
        eval.n_episodes=10 eval.every={steps} video.n_episodes=0 wandb.mode=disabled
    """.split()
    start = time.perf_counter()
    result = rlfb.train([*overrides, *(f"algo.{k}={v}" for k, v in PPO_SETTINGS.items()), f"hydra.run.dir='{folder}'"])
    return time.perf_counter() - start, result.env_steps


def measure() -> Iterator[list[object]]:
    for multiplier in (200, 1):  # imitation's default, and the value that leaves the least reward training
        for seed in REPORT_SEEDS:
            with (
                tempfile.TemporaryDirectory() as folder,
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                peer, peer_steps = time_imitation(seed, multiplier, f"{folder}/imitation")
                ours, steps = time_ours(seed, multiplier, peer_steps, f"{folder}/rlfb")
            yield [
                multiplier,
                seed,
                f"{peer_steps:,} in {peer:.1f} s",
                f"{steps:,} in {ours:.1f} s",
                f"{peer / ours:.1f}x",
            ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print_table(["initial_epoch_multiplier", "seed", "imitation's steps", "rlfb's steps", "speed-up"], measure())
