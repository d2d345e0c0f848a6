"""Using a finished run: its policy, its evaluation and its videos."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rlfb import registry
from rlfb.config.stored import open_stored
from rlfb.data.files import default_place
from rlfb.data.folder import Evaluation, RunFolder
from rlfb.data.guarded import reading
from rlfb.data.nested import merged
from rlfb.data.spaces import Obs, to_json
from rlfb.data.text import number
from rlfb.data.weights import SizedFor, check_finite
from rlfb.errors import RlfbError
from rlfb.policies.actor import Actor, State, restore_actor
from rlfb.policies.policy import Policy
from rlfb.protocols import TRUE_REWARD, Task
from rlfb.training import machine, video
from rlfb.training.checkpoints import POLICY_PARTS, Checkpoints, load_checkpoint
from rlfb.training.demonstrating import demonstrate
from rlfb.training.evaluation import evaluate, summarize
from rlfb.training.stored_bonus import stored_bonus


def actor_of(checkpoint: dict[str, Any], where: object) -> Actor:
    with reading(f"the checkpoint in {where}"):
        if missing := {"env_steps", "deterministic", "evaluation"} - checkpoint.keys():
            raise KeyError(min(missing))
        with SizedFor(checkpoint["policy"]["weights"]):
            actor = restore_actor(checkpoint["policy"])
        check_finite(dict(actor.named_parameters()))
    return actor


def check_spaces(actor: Actor, task: Task, where: object) -> None:
    view = actor.view
    for ours, theirs in (
        (task.observation_space, view.env_observation_space),
        (task.action_space, view.env_action_space),
    ):
        if to_json(ours) != to_json(theirs):
            raise RlfbError(f"The policy in {where} was trained on {theirs}, but this env has {ours}.")


def load_policy(run: str | Path, checkpoint: str = "latest") -> Policy:
    """A run's policy on the CPU. `run` is a run folder or a checkpoint file; no env is made and no code is run."""
    if Path(run).is_file():
        content = load_checkpoint(Path(run), POLICY_PARTS)
    else:
        folder = RunFolder(run)
        folder.about()
        content = Checkpoints(folder.checkpoints).load(checkpoint, POLICY_PARTS)
    registry.load_plugins()
    return Policy(actor_of(content, run), content["deterministic"])


class PolicyPlayer:
    """Another run's policy as a demonstrator."""

    def __init__(self, run: str, task: Task) -> None:
        self._policy = load_policy(run)
        self.actor = self._policy.actor
        self._state: State = None
        check_spaces(self.actor, task, run)

    def __call__(self, obs: Obs, first: np.ndarray) -> np.ndarray:
        actions, self._state = self._policy.predict(obs, self._state, first)
        return actions

    def state_dict(self) -> dict[str, Any]:
        return {"state": self._state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._state = state["state"]


class StoredRun:
    """A checkpoint with the env that it was trained on."""

    def __init__(
        self, run: str | Path, checkpoint: str = "latest", trust: bool = False, seed: int | None = None
    ) -> None:
        self.folder = RunFolder(run)
        values: dict[str, Any] = self.folder.read_config() | {"device": "auto"}
        if seed is not None:
            values = merged(values, {"eval": {"seed": seed}})
        self.config, self.task, *_ = open_stored(values, self.folder.path, trust, for_training=False)
        self.checkpoint = Checkpoints(self.folder.checkpoints).load(checkpoint, POLICY_PARTS)
        self.actor = actor_of(self.checkpoint, run).to(machine.prepare(self.config, self.task))
        check_spaces(self.actor, self.task, run)

    def evaluate(self, n_episodes: int | None = None) -> Evaluation:
        """By default on as many episodes as the checkpoint's logged evaluation, which is then reproduced."""
        n_episodes, settings = n_episodes or (self.checkpoint["evaluation"] or {}).get("n_episodes"), self.config.eval
        with closing(self.task.make(min(n_episodes or settings.most_episodes, settings.n_envs))) as envs:
            return summarize(evaluate(self.task, envs, self.actor, settings, n_episodes))

    def watch(self, n_episodes: int) -> None:
        video.watch(self.task, self.actor, self.config.eval, n_episodes)

    def demonstrate(self, path: Path, n_episodes: int) -> str:
        """Returns a line about what was recorded."""
        episodes = demonstrate(path, self.task, self.actor, self.config.eval, n_episodes)
        rewards: list[Any] = [episode.rewards for episode in episodes]
        returns = [each.sum() for each in rewards]
        spread = (
            f", with a true return of {number(np.mean(returns))} ({number(min(returns))} to {number(max(returns))})"
        )
        has_return = TRUE_REWARD in self.task.capabilities
        return f"{path}: {len(episodes)} episodes of {sum(map(len, rewards)):,} steps in all{spread * has_return}."

    def record(self, path: Path, n_episodes: int | None = None) -> None:
        settings = self.config.video
        if path.parent == self.folder.videos:
            default_place(path.parent, self.folder.path)
        try:
            with stored_bonus(self.config, self.task, Checkpoints(self.folder.checkpoints)) as bonus:
                limits = n_episodes or settings.n_episodes or 1, settings.max_steps
                video.record(path, self.task, self.actor, self.config.eval, *limits, bonus)
        except Exception as error:
            raise RlfbError(f"Cannot record {path}: {error}") from error
