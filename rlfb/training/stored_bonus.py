"""A stored run's exploration bonus, for `rlfb record` to plot."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rlfb import registry
from rlfb.config.schema import Config
from rlfb.errors import RlfbError
from rlfb.protocols import Reward, RunContext, Task
from rlfb.training.checkpoints import Checkpoints

log = logging.getLogger(__name__)


def _is_bonus(name: str) -> bool:
    return getattr(registry.get("reward", name).factory, "watcher", Reward.watcher) is not Reward.watcher


def _only_bonuses(section: dict[str, Any]) -> dict[str, Any] | None:
    """A mix's other parts are left out, since they may need files, servers or people."""
    if section["name"] != "mix":
        return section if _is_bonus(section["name"]) else None
    weights = {name: weight for name, weight in section["weights"].items() if weight and _is_bonus(name)}
    return section | {"weights": weights} if weights else None


@contextmanager
def stored_bonus(config: Config, task: Task, checkpoints: Checkpoints) -> Iterator[Reward | None]:
    """As it was at the latest checkpoint, the only one that has it. None if the run has no bonus."""
    reward, section = None, _only_bonuses(config.reward)
    with ExitStack() as cleanup:
        if section and (feed := checkpoints.load("latest", ("feed",)).get("feed")):
            agent: Any = SimpleNamespace(gamma=config.algo.get("gamma"), replays=False, add_loss=lambda *_: None)
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))  # for any file that it writes
            sizes = config.seed, config.n_envs, config.total_timesteps
            context = RunContext(task, agent, scratch, *sizes, scripted_play=_no_play)
            try:
                built = cleanup.enter_context(closing(registry.get("reward", section["name"]).build(section, context)))
                built.load_state_dict(feed["reward"])
                reward = built
            except RlfbError as error:
                log.warning(f"The video will not plot the bonus: {error}")
        yield reward


def _no_play(n_envs: int, n_steps: int) -> Any:
    raise RlfbError("it needs the scripted player")
