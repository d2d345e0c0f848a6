"""Every combination of spaces, algorithm and reward must train, or be refused by validation.

python experiments/benchmarks/combinations.py [--sample]

Common observations meet all common actions. Each rare space meets every algorithm and reward, beside a common space.
With `reward=env` it is a whole run, with evaluations, checkpoints and the export; else it is the training alone.
"""

import argparse
import gc
import io
import itertools
import re
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import any_spaces
import numpy as np
import tiny_runs
from any_spaces import ACTIONS, OBSERVATIONS, RARE_ACTIONS, RARE_OBSERVATIONS
from common import print_table
from compatibility import fits
from gymnasium.spaces import Discrete
from tiny_runs import ALGOS, REWARDS
from torch.nn.utils import parameters_to_vector

from rlfb import ConfigError
from rlfb.config import presets
from rlfb.config.tasks import build_task
from rlfb.config.validate import Checked, validate
from rlfb.data.folder import RunFolder
from rlfb.data.nested import merged
from rlfb.policies.actor import Actor
from rlfb.training.assemble import assemble
from rlfb.training.demonstrating import demonstrate
from rlfb.training.run import run

NEVER = 10**9
_QUIET = {"video": {"n_episodes": 0}, "eval": {"every": NEVER}, "checkpoint": {"every": NEVER}, "log_every": NEVER}


class Combination(NamedTuple):
    observations: str
    actions: str
    algo: str
    reward: str

    def source(self, root: Path) -> Path:
        return root / re.sub(r"\W", "_", f"{self.observations} to {self.actions}")

    def typed(self, root: Path) -> dict[str, Any]:
        own = {"env": any_spaces.section(self.observations, self.actions), "algo": {"normalize_observations": True}}
        return merged(tiny_runs.values(self.algo, self.reward, self.source(root)), _QUIET, own)

    def values(self, root: Path) -> dict[str, Any]:
        """With the default presets, but without Hydra, which would take longer than the run."""
        typed = self.typed(root)
        facts = {"env": ["gym"], "algo": [self.algo], "reward": [self.reward, *typed["reward"].get("weights", ())]}
        facts |= presets.task_facts(build_task(typed["env"]))
        layers = list(presets.matching(presets.shipped("default", {"presets": "shipped"}), facts))
        return merged(presets.combine(layers, {"algo": self.algo, "reward": self.reward}), typed)


def every_combination() -> Iterator[Combination]:
    yield from itertools.starmap(Combination, itertools.product(OBSERVATIONS, ACTIONS, ALGOS, REWARDS))
    for observations, algo, reward in itertools.product(RARE_OBSERVATIONS, ALGOS, REWARDS):
        yield Combination(observations, "Box" if algo in ("sac", "td3") else "Discrete", algo, reward)
    for actions, algo, reward in itertools.product(RARE_ACTIONS, ALGOS, REWARDS):
        yield Combination("Box", actions, algo, reward)


def covering_sample(seed: int = 0) -> list[Combination]:
    """Every space under a learned reward, and every pair of algorithm and reward; each in a way that fits, if any."""
    everything = list(every_combination())
    shuffled = [everything[i] for i in np.random.default_rng(seed).permutation(len(everything))]
    takes = {"sac": "Box", "td3": "Box", "dqn": "Discrete"}
    fitting = [c for c in shuffled if c.actions == takes.get(c.algo, c.actions)]
    learning = [c for c in fitting if c.algo != "bc" and c.reward in ("preference", "gail")]
    by_observations = {c.observations: c for c in learning if c.actions in ("Box", "Discrete")}
    by_actions = {c.actions: c for c in learning if c.observations == "Box"}
    by_pair = {
        (c.algo, c.reward): c for c in fitting if c.observations in ("Box", "Dict") and c.actions in takes.values()
    }
    return list(dict.fromkeys([*by_observations.values(), *by_actions.values(), *by_pair.values()]))


def _learn(checked: Checked, folder: Path) -> Actor:
    """A run without its evaluations and files, which would take most of the time."""
    folder.mkdir(exist_ok=True)
    with ExitStack() as cleanup:
        algo = assemble(checked, folder, cleanup)
        before = parameters_to_vector(algo.agent.parameters()).clone()
        algo.run(checked.config.total_timesteps, lambda: None)
        after = parameters_to_vector(algo.agent.parameters())
        assert algo.feed.reward.ready, "the reward never became ready"
        assert after.isfinite().all(), "the weights are not finite"
        assert not after.equal(before) or checked.task.action_space == Discrete(1), "no weight has changed"
    return algo.agent


def _make_source(combination: Combination, root: Path) -> None:
    checked = validate(combination._replace(algo="ppo", reward="preference").values(root))
    source = combination.source(root)
    demonstrate(source / tiny_runs.DEMONSTRATIONS, checked.task, _learn(checked, source), checked.config.eval, 4)


def attempt(combination: Combination, root: Path) -> str | None:
    """The reason for which it is refused, or None if it trains. Any other end is raised."""
    try:
        values = combination.values(root)
    except ConfigError as error:
        return str(error)
    if not (combination.source(root) / tiny_runs.DEMONSTRATIONS).exists():
        _make_source(combination, root)
    with tempfile.TemporaryDirectory(dir=root) as scratch, redirect_stdout(io.StringIO()):
        try:
            checked = validate(values)
        except ConfigError as error:
            return str(error)
        if combination.reward == "env":
            assert run(checked, RunFolder(scratch), []).status == "completed"
        else:
            _learn(checked, Path(scratch))
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sample", action="store_true", help="only the covering sample that the tests run")
    parser.add_argument("--only", default="", help="a pattern for the line `observations, actions, algo, reward`")
    options = parser.parse_args()
    counts = Counter[tuple[str, str]]()
    gc.freeze()  # or collections would walk through all of torch, again and again
    with tempfile.TemporaryDirectory() as root:
        for combination in covering_sample() if options.sample else every_combination():
            if not re.search(options.only, names := ", ".join(combination)):
                continue
            try:
                refusal = attempt(combination, Path(root))
                assert (refusal is None) == fits(*combination), f"the docs' table says otherwise: {refusal}"
                outcome = "refused" if refusal else "trained"
            except Exception as error:
                outcome, place = "crashed", traceback.extract_tb(error.__traceback__)[-1]
                print(f"{names}: {error!r:.200} at {place.filename}:{place.lineno}", flush=True)
            counts[combination.algo, outcome] += 1
    outcomes = "trained", "refused", "crashed"
    print_table(["algo", *outcomes], ([algo, *(counts[algo, outcome] for outcome in outcomes)] for algo in ALGOS))
    return int(any(outcome == "crashed" for _, outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
