"""Trains a peer as its own documentation does, for `speed.py`: `stock.py LIBRARY JOB`, where the job is JSON.

It imports nothing of rlfb, since SBX has an environment of its own. It prints the curve as JSON.
"""

import importlib
import json
import sys
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecEnv


class Curve(BaseCallback):
    """Rows of env steps, seconds and return: of training episodes, or with a `score`, of evaluations until one has it.

    Evaluations are not counted in the seconds.
    """

    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__()
        self.job, self.rows, self._returns = job, list[tuple[int, float, float]](), list[float]()
        self._started, self._is_over = time.perf_counter(), False
        self._tests = make_envs(job, 20) if job["score"] is not None else None

    def _on_step(self) -> bool:
        self._returns += [info["episode"]["r"] for info in self.locals["infos"] if "episode" in info]
        return not self._is_over

    def _on_rollout_start(self) -> None:
        if self.num_timesteps // self.job["every"] > (self.rows[-1][0] if self.rows else 0) // self.job["every"]:
            seconds = time.perf_counter() - self._started
            if self._tests:
                self._tests.seed(0)
                self._returns = evaluate_policy(self.model, self._tests, 20, return_episode_rewards=True)[0]  # type: ignore[assignment]
                self._is_over = np.mean(self._returns) >= self.job["score"] or seconds > self.job["most_seconds"]
            self.rows.append((self.num_timesteps, seconds, float(np.mean(self._returns or np.nan))))
            self._returns, self._started = [], time.perf_counter() - seconds


def make_envs(job: dict[str, Any], n_envs: int) -> VecEnv:
    return make_vec_env(lambda: gymnasium.make(job["env"]), n_envs, job["seed"] * 1000)


def train(library: str, job: dict[str, Any]) -> Curve:
    settings, envs = dict(job["settings"]), make_envs(job, job["n_envs"])
    if sigma := settings.pop("action_noise", None):
        zeros = np.zeros(envs.action_space.shape or ())
        settings["action_noise"] = NormalActionNoise(zeros, zeros + sigma)
    network = {key: settings.pop(key) for key in ("net_arch", "lstm_hidden_size") if key in settings}
    curve, algo = Curve(job), getattr(importlib.import_module(library), job["algo"])
    model = algo(job["policy"], envs, seed=job["seed"], device=job["device"], policy_kwargs=network, **settings)
    model.learn(job["steps"], curve, log_interval=None)
    return curve


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps(train(sys.argv[1], json.loads(sys.argv[2])).rows))
