"""Where the env, the algorithm and the reward of a run meet."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlfb import registry
from rlfb.algos.base import AlgoContext, Algorithm
from rlfb.algos.feed import Feed
from rlfb.algos.recorder import Recorder
from rlfb.config.validate import Checked
from rlfb.data.guarded import reading
from rlfb.data.history import History
from rlfb.errors import RlfbError
from rlfb.policies.actor import Actor
from rlfb.policies.view import View
from rlfb.protocols import Envs, Host, Player, Reward, RunContext, Task
from rlfb.rewards.none import NoReward
from rlfb.training import machine, randomness
from rlfb.training.init_policy import start_from
from rlfb.training.stored import PolicyPlayer, actor_of, check_spaces
from rlfb.training.workers import training_envs


def played(
    task: Task, seed: int, make_player: Callable[[Envs, np.random.Generator], Player], n_envs: int, n_steps: int
) -> History:
    rng, history = np.random.default_rng([seed, 7]), History(n_envs, n_steps)
    with closing(task.make(n_envs)) as envs:
        recorder = Recorder(envs, n_envs, View(task.observation_space, task.action_space, False), rng)
        recorder.feed, player = Feed(task, history, NoReward(), 0.0, False), make_player(envs, rng)
        recorder.reset()
        for _ in range(n_steps):
            recorder.advance(player(recorder.obs, recorder.first))
    return history


def assemble(
    checked: Checked,
    folder: Path,
    cleanup: ExitStack,
    checkpoint: dict[str, Any] | None = None,
    host: Host | None = None,
) -> Algorithm:
    """An algorithm that is wired to its envs and reward, and ready to run: from the start, or from `checkpoint`."""
    config, task, history_steps = checked.config, checked.task, checked.history_steps
    device = machine.prepare(config, task)
    randomness.seed_all(config.seed)
    restored = checkpoint and actor_of(checkpoint, folder)
    if restored:
        check_spaces(restored, task, folder)
    envs = cleanup.enter_context(closing(training_envs(config, task)))
    host, load_player = host or Host(), partial(PolicyPlayer, task=task)

    def init(run: str, actor: Actor) -> None:
        player = load_player(run)
        start_from(player.actor, actor, partial(played, task, config.seed, lambda *_: player), host.say)

    context = AlgoContext(task, envs, config.n_envs, config.seed, device, load_player, init, restored or None)
    algo = registry.build("algo", config.algo, context)

    play = partial(played, task, config.seed, task.scripted_player)
    run_context = RunContext(
        task,
        algo,
        folder,
        config.seed,
        config.n_envs,
        config.total_timesteps,
        device,
        scripted_play=play,
        host=host,
    )
    reward = registry.build("reward", config.reward, run_context)
    if not isinstance(reward, Reward):
        raise RlfbError(f"reward={config.reward['name']} must give an rlfb.Reward, not a {type(reward).__name__}.")
    cleanup.callback(reward.close)
    history = History(config.n_envs, math.ceil(history_steps / config.n_envs))
    algo.recorder.feed = Feed(task, history, reward, algo.gamma, relabel=algo.replays)

    if checkpoint:
        with reading(f"the checkpoint in {folder}"):
            algo.feed.load_state_dict(checkpoint["feed"])
            algo.load_state_dict(checkpoint["algo"])
            randomness.set_state(checkpoint["random"])
    else:
        algo.start()
    return algo
