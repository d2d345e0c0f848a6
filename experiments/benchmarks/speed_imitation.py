"""Whole loops beside imitation's, on Pendulum, for `speed.py`. Both sides have the same PPO and 32x32 reward net.

imitation takes more steps than it is asked for, so it goes first and rlfb is given the number that it really took.
rlfb's time is a whole `rlfb.train`, with its label store, checkpoints and evaluations; imitation's has none of those.
"""

import contextlib
import dataclasses
import io
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from imitation.algorithms import preference_comparisons as theirs
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data import rollout, serialize
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util.logger import configure
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import rlfb

STEPS, N_QUERIES, N_ITERATIONS, N_ENVS, FRAGMENT_LENGTH, EPOCHS = 100_000, 500, 5, 8, 100, 3
GAIL_STEPS = 81_920
PPO_SETTINGS: dict[str, Any] = {
    "n_steps": 2048 // N_ENVS,
    "batch_size": 64,
    "n_epochs": 10,
    "learning_rate": 3e-4,
    "gamma": 0.99,
}

Times = tuple[int, float, float]
"""Env steps, imitation's seconds, and rlfb's."""


class CountSteps(gymnasium.Wrapper):
    n_steps = 0

    def step(self, action: Any) -> Any:
        self.n_steps += 1
        return self.env.step(action)


def make_envs(seed: int) -> Any:
    return make_vec_env("Pendulum-v1", N_ENVS, seed, wrapper_class=CountSteps, env_kwargs={"render_mode": None})


def time_ours(overrides: str, seed: int, steps: int, folder: str) -> float:
    shared = f"""
        env.id=Pendulum-v1 algo=ppo seed={seed} n_envs={N_ENVS} total_timesteps={steps} hydra.run.dir='{folder}/rlfb'
        algo.lr_schedule=constant algo.ent_coef=0 algo.normalize_observations=false reward.hidden_sizes=[32,32]
        eval.n_episodes=10 eval.every={steps} video.n_episodes=0 wandb.mode=disabled threads=1
    """
    start = time.perf_counter()
    rlfb.train([*f"{shared} {overrides}".split(), *(f"algo.{key}={value}" for key, value in PPO_SETTINGS.items())])
    return time.perf_counter() - start


def preferences(seed: int, folder: str, multiplier: int) -> Times:
    """With the settings of imitation's script, at a tenth of its budget."""
    start, rng, logger = time.perf_counter(), np.random.default_rng(seed), configure(folder, [])
    envs = make_envs(seed)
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
    seconds, steps = time.perf_counter() - start, sum(envs.get_attr("n_steps"))
    overrides = f"""
        reward=preference reward.n_queries={N_QUERIES} reward.n_rounds={N_ITERATIONS + 1} reward.schedule=hyperbolic
        reward.teacher=noisy reward.first_round_step=10000 reward.last_round_at=0.84 reward.window=20000
        reward.fragment_length={FRAGMENT_LENGTH} reward.net=imitation_basic reward.ensemble_size=1 reward.squash=false
        reward.epochs={EPOCHS} reward.initial_epoch_multiplier={multiplier} reward.weight_decay=0.01
        reward.initial_fraction=0.1 reward.query=uniform reward.loss=bradley_terry reward.refit=false reward.sparsity=0
        reward.min_updates=0 reward.anneal=false reward.batch_size=32 reward.learning_rate=1e-3
    """
    return steps, seconds, time_ours(overrides, seed, steps, folder)


def gail(seed: int, folder: str) -> Times:
    """With the settings of imitation's script. What the expert does has no bearing on the time, so it is random."""
    rng, envs = np.random.default_rng(seed), make_envs(seed)
    episodes = rollout.generate_trajectories(None, make_envs(seed), rollout.make_min_episodes(24), rng)
    serialize.save(f"{folder}/expert", [dataclasses.replace(episode, infos=None) for episode in episodes])
    start = time.perf_counter()
    GAIL(
        demonstrations=episodes,
        demo_batch_size=1024,
        venv=envs,
        gen_algo=PPO("MlpPolicy", envs, seed=seed, device="cpu", **PPO_SETTINGS),
        reward_net=BasicRewardNet(envs.observation_space, envs.action_space, normalize_input_layer=RunningNorm),
        n_disc_updates_per_round=4,
        custom_logger=configure(folder, []),
        log_dir=folder,
    ).train(GAIL_STEPS)
    seconds, steps = time.perf_counter() - start, sum(envs.get_attr("n_steps"))
    overrides = f"""
        reward=gail reward.demonstrations='{folder}/expert' reward.action_scale=env reward.batch_size=1024
        reward.n_updates=4 reward.gradient_penalty=0 reward.learning_rate=1e-3 reward.window=2048
    """
    return steps, seconds, time_ours(overrides, seed, steps, folder)


LOOPS: dict[str, Callable[[int, str], Times]] = {
    "preferences": partial(preferences, multiplier=200),
    "short_preferences": partial(preferences, multiplier=1),
    "gail": gail,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        times = LOOPS[sys.argv[1]](int(sys.argv[2]), scratch)
    print(json.dumps(times))
