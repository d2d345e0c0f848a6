"""How envs, rewards and algorithms see each other. None of them imports another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from rlfb.data.demonstrations import ActionScale, read_demonstrations
from rlfb.data.episodes import Episodes, LoadedEpisodes
from rlfb.data.history import History
from rlfb.data.spaces import Obs, has_image
from rlfb.data.transitions import Transitions

if TYPE_CHECKING:
    import torch
    from matplotlib.figure import Figure

    from rlfb.data.groups import Group

# What a task or an algorithm can provide, and so what a component can list in its `needs`.
CONTINUOUS = "continuous actions"
DISCRETE = "discrete actions"
MULTI_DISCRETE = "multi-discrete actions"
MINERL_ACTIONS = "MineRL's actions"
IMAGES = "image observations"
TRUE_REWARD = "a true reward"
SCRIPTED_PLAYER = "a scripted player"
FROZEN_FEATURES = "a policy with a frozen image encoder"
REWARD_LEARNER = "an algorithm that learns from rewards"
AUXILIARY_LOSSES = "an algorithm that takes auxiliary losses"
LOG_PROBABILITIES = "a stochastic policy without memory (sac, or ppo with the standard policy)"
RESETTABLE_CRITICS = "critics that can be reset (sac, td3, or ppo with the standard policy)"
GROUNDING_TARGETS = "an env with grounding targets (env.grounding)"
GROUNDING_LOSS = "an encoder to ground (algo=recurrent_ppo algo.policy=board_lstm)"
POSITIONS = "an env that gives its position (for env=gym, see env.cell_size)"
A_CAMERA = "an env with a camera"

POSITION, CAMERA = "position", "camera"
"""What a reward can sense: two or three coordinates, and a full-size picture of what the agent sees."""
FEATURES = "features"
"""The extra under which a policy records what its frozen image encoder made of `obs`."""
TARGETS = "targets"
"""The extra under which an env records facts about `obs` that a policy may be taught to predict."""
FAULT_RATE = "fault_rate"
"""The one metric that an evaluation keeps of an episode in which the env has failed."""

FIRST_TRAINING_SEED = 2**30
"""Episodes with lower seeds belong to evaluation, so training never meets them."""
EPISODES_PER_SEED = 2**20
"""Episode i of an evaluation has the seed `eval.seed * EPISODES_PER_SEED + i`."""
KEPT_TRACES = 12

Metrics = dict[str, float]
Watcher = Callable[[Transitions], np.ndarray]


class Step(NamedTuple):
    obs: Obs
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Envs(ABC):
    """A batch of envs. Calls address any subset of them by `rows`, and nothing resets by itself."""

    @abstractmethod
    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Obs:
        """Start one episode per row; its seed alone decides how it starts."""

    @abstractmethod
    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step: ...

    @abstractmethod
    def render(self, row: int) -> np.ndarray:
        """An RGB picture for people. Only called on envs made with `render=True`."""

    def render_view(self, row: int, view: str) -> np.ndarray:
        """As `render`, in one of the task's `views`."""
        return self.render(row)

    def extras(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Named facts about the current observations, recorded beside them and hidden from the policy."""
        return {}

    def sense(self, name: str, rows: np.ndarray) -> np.ndarray:
        """The present `POSITION` or `CAMERA`, if the task has it. It is asked for only if the reward `senses` it."""
        raise NotImplementedError

    def metrics(self, row: int) -> Metrics:
        """The env's own measures of the episode so far. NaN is one that does not apply to this episode."""
        return {}

    def lost(self, rows: np.ndarray) -> np.ndarray | None:
        """Where the env failed in its last step. It reported a truncation, but the step has no outcome."""
        return None

    def faults(self) -> dict[str, int]:
        """Counts of the failures that it has got over."""
        return {}

    def trace(self, row: int) -> dict[str, Any] | None:
        """The episode so far as JSON, for the task's `conclude` and `panels`. A run keeps its first few final ones."""
        return None

    def state_dict(self) -> dict[str, Any] | None:
        """Everything needed to continue mid-episode, or None if episodes must restart on resume."""
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release processes and windows."""


class Panel(NamedTuple):
    """A figure in a report."""

    name: str
    """The stem of its files."""
    caption: str
    figure: Figure


class Task(ABC):
    """What an `env=` choice builds: the facts about an environment, and a maker of copies of it."""

    observation_space: spaces.Space
    action_space: spaces.Space
    backend: str
    max_episode_steps: int | None = None
    fps: float = 30
    headline: str = "true_return"
    """The evaluation metric that is shown, and that picks the best checkpoint."""
    key_metrics: tuple[str, ...] = ()
    """Shown beside the headline where there is no room for all."""
    lower_is_better: tuple[str, ...] = ()
    holds_last_state: bool = False
    """Whether ending an episode counts as staying in its last state, rather than as earning nothing more."""
    is_external: bool = False
    """Whether each env is a large outside program, which cannot repeat an episode.

    Its envs then give the `FRAME` extra, start nothing before a reset, and can be reset after `close`.
    """
    capabilities: tuple[str, ...] = (TRUE_REWARD,)
    overrides: str = ""
    """Those that choose it, as typed in a shell. Validation fills this in."""
    notice: str | None = None
    """What every run must tell the user first."""
    instruction: str = "Which clip shows the better behaviour?"
    """What a person who labels is asked."""
    views: tuple[str, ...] = ("default",)
    """The ways in which it can be shown, that of `Envs.render` first."""
    tastes: Mapping[str, Callable[[Transitions], np.ndarray]] = {}
    """What simulated people like about each step, by name. They judge the episodes of `scripted_player`."""
    for_tuning: Mapping[str, Any] = {}
    """Values that a search sets unless the user does, by full key, so that it never sees the test cases."""
    n_traces: int = KEPT_TRACES
    """How many episodes of an evaluation are traced."""
    cell_size: float | None = None
    """If its envs sense `POSITION`: the side of a cell of the grid oracle, in the same units."""
    camera_space: spaces.Box | None = None
    """That of `CAMERA`, if its envs sense one."""

    @abstractmethod
    def make(self, n_envs: int, render: bool = False) -> Envs: ...

    def scripted_player(self, envs: Envs, rng: np.random.Generator) -> Player:
        raise NotImplementedError

    def demonstrations(self, path: Path, n_episodes: int | None = None, action_scale: ActionScale = "auto") -> Episodes:
        """An env that has a format of its own overrides this."""
        both = self.observation_space, self.action_space
        return LoadedEpisodes(read_demonstrations(path, *both, n_episodes, action_scale))

    def conclude(self, folder: Path, seed: int, traces: Sequence[dict[str, Any]]) -> str:
        """Write the env's own files on the final evaluation into the run folder. Returns what to tell the user."""
        return ""

    @staticmethod
    def panels(groups: Sequence[Group]) -> list[Panel]:
        """The env's own figures for a report on these groups, each of which has a completed run."""
        return []

    def provides(self) -> set[str]:
        kinds = {spaces.Box: CONTINUOUS, spaces.Discrete: DISCRETE, spaces.MultiDiscrete: MULTI_DISCRETE}
        found = {name for kind, name in kinds.items() if isinstance(self.action_space, kind)}
        more = {IMAGES: has_image(self.observation_space), POSITIONS: self.cell_size, A_CAMERA: self.camera_space}
        return found | set(self.capabilities) | set(filter(more.get, more))


class Player(Protocol):
    """Chooses an action for every env of a batch."""

    def __call__(self, obs: Obs, first: np.ndarray) -> np.ndarray: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Agent(Protocol):
    """What a reward may ask of the algorithm."""

    gamma: float
    replays: bool
    """Whether it learns from old steps."""

    def frozen_encoder(self) -> torch.nn.Module:
        """The image encoder whose output is recorded as the `FEATURES` extra. Needs `FROZEN_FEATURES`."""

    def add_loss(self, name: str, weight: float, loss: Callable[[Any], torch.Tensor]) -> None:
        """Add `weight * loss(minibatch)` to every update. Needs `AUXILIARY_LOSSES`."""

    def log_prob(self, batch: Transitions) -> np.ndarray:
        """log pi(action | obs) for each transition. Needs `LOG_PROBABILITIES`."""

    def reset_critics(self, n_updates: int) -> None:
        """Keep only the actor. Off-policy, so many updates follow the next relabelling. Needs `RESETTABLE_CRITICS`."""


class Host(NamedTuple):
    """The run, as a reward that waits for a person needs it."""

    say: Callable[[str], None] = print
    is_stopping: Callable[[], bool] = lambda: False
    """If so, stop waiting and return: the run saves after the rollout."""
    meanwhile: Callable[[], None] = lambda: None
    """Lets the run do what it has put off. Call it once the person has something to do, and while waiting."""


@dataclass(frozen=True)
class RunContext:
    """What a reward is told about its run."""

    task: Task
    agent: Agent
    folder: Path
    seed: int
    n_envs: int
    total_timesteps: int
    device: str = "cpu"
    scripted_play: Callable[[int, int], History] = field(kw_only=True)
    """Records the task's scripted player in so many envs of its own, for so many steps."""
    host: Host = field(default=Host(), kw_only=True)
    part: str | None = field(default=None, kw_only=True)
    """The reward's name if it is part of a mix, where it shares the folder with others."""


class Reward(ABC):
    """Sees every transition once, learns on its own schedule, and scores batches without side effects."""

    version: int = 0
    """Raise it whenever `score` changes its answers; replay buffers are then relabelled."""
    changes_often: bool = False
    """If so, replayed steps are scored whenever they are sampled, rather than all of them at each change."""
    ready: bool = True
    """The policy is not updated until this is true."""
    learned: bool = False
    judges_endings: bool = False
    """Whether it learns what ending an episode is worth, so that its sign does not decide that."""
    has_audience: bool = False
    """Whether a person is waiting for its first queries. The start policy is then evaluated only after those."""
    taught_by: str | None = None
    """Who gives the labels, if there are any."""
    fingerprint: str | None = None
    """The SHA-256 of the file that it reads a fixed model from, by which a report sees that runs share one."""
    senses: tuple[str, ...] = ()
    """`POSITION` or `CAMERA`, for `observe` to read with `Transitions.sensed`. They are not stored."""

    @abstractmethod
    def score(self, batch: Transitions) -> np.ndarray:
        """One reward per transition."""

    def breakdown(self, batch: Transitions) -> tuple[np.ndarray, Mapping[str, np.ndarray]]:
        """The scores, and any parts of them to log under their own names."""
        return self.score(batch), {}

    def observe(self, step: Transitions) -> Mapping[str, np.ndarray] | None:
        """See one new transition per env, in order. Any columns returned are stored with them as extras."""
        return None

    def update(self, history: History) -> Metrics:
        """Called after every rollout, before it is scored. Learn if it is time to; return numbers to log."""
        return {}

    def rehearsal(self, batch_size: int) -> Transitions | None:
        """Steps from elsewhere, such as an expert's, that take the place of some in a replayed batch of this size."""
        return None

    def watcher(self) -> Watcher | None:
        """For a bonus that videos plot: gives it for each step of one new episode in turn, and changes nothing here."""
        return None

    def labels(self) -> dict[str, int]:
        """Counts of queries asked, answered, tied and skipped."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """Plain values, arrays and tensors, in dicts and lists."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Restore what `state_dict` gave."""

    def close(self) -> None:  # noqa: B027
        """Release files and servers."""
