"""CPU time to a return of -200 on Pendulum from the same four episodes, beside imitation's GAIL.

imitation has tuned GAIL for five MuJoCo tasks and PPO for Pendulum, but not GAIL for Pendulum. So its discriminator
has the settings tuned for HalfCheetah, with a batch that four episodes can fill, under a choice of learners.
Its time is training alone, until it first reaches the score. rlfb's is the whole command, to its end.
"""

import argparse
import contextlib
import io
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import REPORT_SEEDS, print_table, run_command
from gail import on_pendulum
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data import serialize
from imitation.policies.base import FeedForward32Policy, NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util.logger import configure
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env

SCORE, N_ENVS, N_EPISODES = -200, 8, 100
_NORMALIZED = {"features_extractor_class": NormalizeFeaturesExtractor}
LEARNERS: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "tuned_for_pendulum": (
        PPO,
        FeedForward32Policy,
        {"n_steps": 4096 // N_ENVS, "gamma": 0.9, "learning_rate": 1e-3, "policy_kwargs": _NORMALIZED},
    ),
    "tuned_for_cheetah": (
        PPO,
        FeedForward32Policy,
        {"n_steps": 4096 // N_ENVS, "gamma": 0.95, "learning_rate": 2.625e-4, "clip_range": 0.1, "n_epochs": 5}
        | {"ent_coef": 4e-6, "max_grad_norm": 0.8, "vf_coef": 0.115, "policy_kwargs": _NORMALIZED},
    ),
    "our_sac": (
        SAC,
        "MlpPolicy",
        {"gradient_steps": 3, "learning_rate": 3e-3, "gamma": 0.98, "batch_size": 128, "tau": 0.01}
        | {"ent_coef": "auto_0.2", "learning_starts": 1000, "policy_kwargs": {"net_arch": [64, 64]}},
    ),
}


def true_return(agent: Any, envs: Any) -> float:
    """From the start states of rlfb's evaluation."""
    envs.seed(0)
    obs, total = envs.reset(), 0.0
    for _ in range(200):
        obs, rewards, *_ = envs.step(agent.predict(obs, deterministic=True)[0])
        total += rewards.mean()
    return total


def time_imitation(file: Path, learner: str, seed: int, most_seconds: float) -> tuple[float, float]:
    """Its seconds, and its best return by then."""
    envs, tests = (make_vec_env("Pendulum-v1", n, seed, env_kwargs={"render_mode": None}) for n in (N_ENVS, N_EPISODES))
    algorithm, policy, options = LEARNERS[learner]
    agent = algorithm(policy, envs, seed=seed, device="cpu", **options)
    net = BasicRewardNet(envs.observation_space, envs.action_space, normalize_input_layer=RunningNorm)
    round_steps, seconds, best = 4096 if algorithm is PPO else 256, 0.0, -np.inf
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        gail = GAIL(
            demonstrations=serialize.load(file)[:4],
            demo_batch_size=512,
            venv=envs,
            gen_algo=agent,
            reward_net=NormalizedRewardNet(net, RunningNorm),
            n_disc_updates_per_round=8,
            gen_train_timesteps=round_steps,
            gen_replay_buffer_capacity=512,
            custom_logger=configure(folder, []),
            log_dir=folder,
        )
        while seconds < most_seconds and best < SCORE:
            start = time.process_time()
            gail.train(16384 if algorithm is PPO else 2048)
            seconds += time.process_time() - start
            best = max(best, true_return(agent, tests))
    return seconds, best


def race(file: Path, learner: str, seeds: list[int], patience: float) -> Iterator[list[object]]:
    for seed in seeds:
        ours = run_command([*on_pendulum(file).split(), "reward=gail", f"seed={seed}"])
        seconds, best = time_imitation(file, learner, seed, patience * ours.cpu_seconds)
        ratio = "over " * bool(best < SCORE) + f"{seconds / ours.cpu_seconds:.1f}x"
        score = ours.result["final"]["true_return"]
        yield [seed, f"{score:.0f} in {ours.cpu_seconds:.0f} s", f"{best:.0f} in {seconds:.0f} s", ratio]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="imitation's Pendulum demonstrations")
    parser.add_argument("--learner", choices=LEARNERS, default="tuned_for_pendulum")
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    parser.add_argument("--patience", type=float, default=4, help="imitation is stopped at this many times rlfb's time")
    given = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", DeprecationWarning)
    print_table(["seed", "rlfb", "imitation", "sooner"], race(given.file, given.learner, given.seeds, given.patience))
