"""CPU time to a return of -200 on Pendulum from the same four episodes, beside imitation's GAIL.

imitation has tuned GAIL for five MuJoCo tasks and PPO for Pendulum, but not GAIL for Pendulum. So its discriminator
has the settings tuned for HalfCheetah, with a batch that four episodes can fill, under a choice of learners.
On both sides the time is training alone, until an evaluation on the same start states first reaches the score.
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
from common import REPORT_SEEDS, print_table
from gail import on_pendulum
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data import serialize
from imitation.policies.base import FeedForward32Policy, NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util.logger import configure
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env

from rlfb.policies.policy import Policy
from rlfb.training.assemble import assemble
from rlfb.training.launch import resolve

SCORE, N_ENVS, N_EPISODES = -200, 8, 100
SAC_STEPS_BETWEEN_TESTS = 1024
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


def make_envs(n_envs: int, seed: int) -> Any:
    return make_vec_env("Pendulum-v1", n_envs, seed, env_kwargs={"render_mode": None})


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
    envs, tests = make_envs(N_ENVS, seed), make_envs(N_EPISODES, seed)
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
            gail.train(16384 if algorithm is PPO else SAC_STEPS_BETWEEN_TESTS)
            seconds += time.process_time() - start
            best = max(best, true_return(agent, tests))
    return seconds, best


def time_ours(file: Path, seed: int) -> tuple[float, float]:
    checked = resolve([*on_pendulum(file).split(), "reward=gail", f"seed={seed}"])
    tests, seconds, best, start = make_envs(N_EPISODES, seed), 0.0, -np.inf, 0.0
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        algo = assemble(checked, Path(folder), cleanup)

        def evaluate() -> None:
            nonlocal seconds, best, start
            if algo.num_timesteps and algo.num_timesteps % SAC_STEPS_BETWEEN_TESTS == 0:
                seconds += time.process_time() - start
                best, start = max(best, true_return(Policy(algo.agent, True), tests)), time.process_time()
                if best >= SCORE:
                    raise StopIteration

        start = time.process_time()
        with contextlib.suppress(StopIteration):
            algo.run(checked.config.total_timesteps, evaluate)
    return seconds, best


def race(file: Path, seeds: list[int], learners: list[str], most_seconds: float) -> Iterator[list[object]]:
    for seed in seeds:
        ours, score = time_ours(file, seed)
        for learner in learners:
            seconds, best = time_imitation(file, learner, seed, most_seconds)
            ratio = "over " * bool(best < SCORE) + f"{seconds / ours:.1f}x"
            yield [seed, f"{score:.0f} in {ours:.1f} s", learner, f"{best:.0f} in {seconds:.1f} s", ratio]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="imitation's Pendulum demonstrations")
    parser.add_argument("--learners", choices=LEARNERS, nargs="+", default=list(LEARNERS))
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    parser.add_argument("--seconds", type=float, default=60, help="imitation is stopped after this")
    given = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", DeprecationWarning)
    print_table(
        ["seed", "rlfb", "learner", "imitation", "sooner"], race(given.file, given.seeds, given.learners, given.seconds)
    )
