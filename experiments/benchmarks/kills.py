"""`kill -9` at random moments: each run must resume from a moved folder, and lose nothing.

python experiments/benchmarks/kills.py [--kills 50] [--seed 0]

So many kills fall evenly over a run's CPU time. As many again fall just before one of its writes, since the moments
between two writes are too short for a timer to find. Runs are forks of this process, so it needs Linux or macOS.
Their configs are composed beforehand, which takes longer than such a run and writes nothing.
"""

import argparse
import csv
import io
import os
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, redirect_stdout, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import tiny_runs
from common import print_table
from safetensors.numpy import load_file

import rlfb
from rlfb.config.validate import Checked
from rlfb.data.folder import RunFolder
from rlfb.data.labels import FILE_NAME, LabelStore
from rlfb.data.nested import merged
from rlfb.training.checkpoints import load_checkpoint
from rlfb.training.launch import resolve
from rlfb.training.run import run
from rlfb.training.stored import StoredRun

ENVS: dict[str, dict[str, Any]] = {
    "navigation": {"name": "navigation", "max_episode_steps": 12},
    "tiles": {"name": "tiles", "max_episode_steps": 6, "max_test_steps": 6},
    "voxel": {"name": "minerl_findcave", "max_episode_steps": 8, "video_resolution": 64},
    "Pendulum": {"name": "gym", "id": "Pendulum-v1", "max_episode_steps": 12},
}
_BUSY = {
    "total_timesteps": 128,
    "checkpoint": {"every": 16},
    "eval": {"every": 48},
    "video": {"n_episodes": 1, "max_steps": 2},
}
_SIMULATED_TEACHER = {"model": "roomy", "model_dir": None, "simulated_queries": 10}
_FREE_TO_DIFFER = ("path", "wall_seconds", "reward_model", "sha256")
"""The last two are the digest of a model's file, in which safetensors writes the header in any order."""


class Case(NamedTuple):
    env: str
    algo: str
    reward: str

    def overrides(self, root: Path) -> list[str]:
        values = merged(tiny_runs.values(self.algo, self.reward, root / self.env), _BUSY, {"env": ENVS[self.env]})
        if self.reward == "balanced":
            values["reward"] |= _SIMULATED_TEACHER
        if self.algo == "bc":
            values["algo"] |= {"demonstrations": None, "sequence_length": 2}
        return tiny_runs.as_overrides(values)


def cases() -> Iterator[Case]:
    """Each reward under an algorithm of each family, and then the envs that this leaves out."""
    on_policy = [("navigation", "ppo"), ("tiles", "recurrent_ppo"), ("tiles", "ppo")]
    off_policy = [("navigation", "sac"), ("tiles", "dqn"), ("navigation", "td3")]
    for i, reward in enumerate(tiny_runs.REWARDS):
        for family in (on_policy, off_policy):
            yield Case(*family[0 if reward in ("airl", "grid_oracle", "balanced") else i % 3], reward)
    yield from (Case("voxel", "ppo", "preference"), Case("voxel", "ppo", "icm"), Case("voxel", "bc", "env"))
    yield from (Case("Pendulum", algo, "preference") for algo in ("ppo", "sac"))


class Life(NamedTuple):
    was_killed: bool
    cpu_seconds: float
    n_writes: int


def _is_write(event: str, arguments: tuple[Any, ...]) -> bool:
    return event in ("os.rename", "sqlite3.connect") or (event == "open" and bool(arguments[2] & os.O_CREAT))


def live(job: Callable[[], object], log: Path, cpu_seconds: float | None = None, write: int | None = None) -> Life:
    """Do the job in a child process, which is killed after so much CPU time, or before that write of its."""
    tally = log.with_suffix(".writes")
    counter = os.open(tally, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)

    def count(event: str, arguments: tuple[Any, ...]) -> None:
        if _is_write(event, arguments):
            if os.fstat(counter).st_size == write:
                os.kill(os.getpid(), signal.SIGKILL)
            os.write(counter, b".")

    def counted() -> None:
        sys.addaudithook(count)
        job()

    child = _fork(counted, log)
    os.close(counter)
    if cpu_seconds is not None:
        process = psutil.Process(child)
        while process.status() != psutil.STATUS_ZOMBIE and (left := cpu_seconds - sum(process.cpu_times()[:2])) > 0:
            time.sleep(max(left, 0.002))
        os.kill(child, signal.SIGKILL)  # it has not been waited for, so the id is still its own
    _, status, usage = os.wait4(child, 0)
    if (code := os.waitstatus_to_exitcode(status)) not in (0, -signal.SIGKILL):
        raise RuntimeError(log.read_text().splitlines()[-1])
    return Life(code != 0, usage.ru_utime + usage.ru_stime, tally.stat().st_size)


def _fork(job: Callable[[], None], log: Path) -> int:
    sys.stdout.flush()
    if child := os.fork():
        return child
    try:
        sys.stdout = sys.stderr = log.open("w", buffering=1)
        job()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def labels_in(folder: Path) -> dict[int, Any]:
    """Each query's answer, if it has one, and its clips. A copy is read, since opening a store can mend it."""
    with tempfile.TemporaryDirectory() as scratch, suppress(rlfb.RlfbError):  # the store may not be made yet
        for path in folder.glob(f"{FILE_NAME}*"):
            shutil.copy(path, scratch)
        with closing(LabelStore(Path(scratch, FILE_NAME))) as store:
            choices = store.choices()
            return {
                i: (choices.get(i), [{k: hash(v.tobytes()) for k, v in c.arrays.items()} for c in store.query(i)[1:]])
                for i in range(len(store))
            }
    return {}


def _leaves(tree: Any, at: str) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, dict | list | tuple):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            if key not in _FREE_TO_DIFFER:
                yield from _leaves(branch, f"{at} {key}")
    else:
        yield at, np.asarray(tree).tobytes() if np.ndim(tree) else repr(np.asarray(tree).item())


def _contents(folder: Path) -> dict[str, Any]:
    """All that a run has made."""
    found: dict[str, Any] = {"result.json": vars(RunFolder(folder).read_result())}
    with RunFolder(folder).metrics.open() as file:
        found["metrics.csv"] = list(csv.DictReader(file))
    found |= {path.name: load_checkpoint(path) for path in folder.glob("checkpoints/*.safetensors")}
    found |= {path.name: load_file(path) for path in folder.glob("*.safetensors")}
    found |= {"labels": labels_in(folder), "videos": sorted(path.name for path in folder.glob("videos/*.mp4"))}
    return dict(_leaves(found, ""))


def differences(folder: Path, whole: Path, is_exact: bool) -> list[str]:
    """From the uninterrupted run. A Gymnasium env's episodes restart on resume, so only its budgets must agree."""
    if not is_exact:
        ours, theirs = (RunFolder(path).read_result() for path in (folder, whole))
        budgets = [(r.status, r.env_steps, r.labels["asked"], r.labels["answered"]) for r in (ours, theirs)]
        return ["the budgets"] * (budgets[0] != budgets[1])
    found, expected = _contents(folder), _contents(whole)
    return [name.strip() for name in found | expected if found.get(name) != expected.get(name)]


def start(checked: Checked, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    run(checked, RunFolder(folder), [])


def recover(killed: Path, checked: Checked, do: Callable[[Callable[[], object]], object]) -> Path:
    """Move the folder and finish its run. One that has no `run.json` yet is started again, in the same folder."""
    moved, before = killed.with_name(f"{killed.name} moved"), labels_in(killed)
    if killed.exists():
        killed.rename(moved)
    has_begun = (moved / "run.json").exists()
    do(partial(rlfb.train, [f"resume={moved}"]) if has_begun else partial(start, checked, moved))
    after = labels_in(moved)
    for number, (choice, clips) in before.items():
        assert number in after and after[number][1] == clips, f"query {number} is lost"
        assert choice in (None, after[number][0]), f"the answer to query {number} is lost"
    return moved


def _phase(folder: Path, log: Path) -> str:
    if not (folder / "checkpoints" / "latest.safetensors").exists():
        return "start-up"
    if any(folder.glob("checkpoints/.*")):
        return "a save"
    return "the end" if "Evaluating the trained policy" in log.read_text() else "training"


def _prepare(env: str, root: Path) -> None:
    """Make the env's demonstrations and reward model. It also compiles its simulator, for every fork."""
    with redirect_stdout(io.StringIO()):
        start(resolve(Case(env, "ppo", "preference").overrides(root)), root / env)
    StoredRun(root / env).demonstrate(root / env / tiny_runs.DEMONSTRATIONS, 4)


def _try(case: Case, n_kills: int, rng: np.random.Generator, root: Path) -> Iterator[tuple[str, str, bool]]:
    """For each kill: how it was aimed, what the run was doing, and whether all was well afterwards."""
    checked, log = resolve(case.overrides(root)), root / "log.txt"
    with tempfile.TemporaryDirectory(dir=root) as scratch:
        whole = live(partial(start, checked, Path(scratch, "whole")), log)
        for number, aim in enumerate(["by time", "before a write"] * n_kills):
            folder = Path(scratch, str(number))
            while True:
                share = rng.random()
                moment = (share * whole.cpu_seconds, None) if aim == "by time" else (None, int(share * whole.n_writes))
                if live(partial(start, checked, folder), log, *moment).was_killed:
                    break
                shutil.rmtree(folder)
            phase = _phase(folder, log)
            try:
                moved = recover(folder, checked, partial(live, log=log))
                faults = differences(moved, Path(scratch, "whole"), is_exact=ENVS[case.env]["name"] != "gym")
            except (RuntimeError, AssertionError) as error:
                faults = [str(error)]
            if faults:
                print(f"{' '.join(case)}, killed {aim} at {share:.0%}, in {phase}: {', '.join(faults[:6])}")
            yield aim, phase, not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50, help="of each kind, shared among the cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a pattern for the line `env algo reward`")
    options = parser.parse_args()
    chosen = [case for case in cases() if re.search(options.only, " ".join(case))]
    rng, counts = np.random.default_rng(options.seed), Counter[tuple[str, str, bool]]()
    shares = Counter(chosen[i] for i in np.resize(rng.permutation(len(chosen)), options.kills))
    with tempfile.TemporaryDirectory() as root:
        for env in {case.env for case in shares}:
            _prepare(env, Path(root))
        import_module("rlfb.sweeps.preload")  # so that no fork has anything left to import
        for case, n_kills in shares.items():
            counts.update(_try(case, n_kills, rng, Path(root)))
    kinds = sorted({kill[:2] for kill in counts})
    rows = ([aim, phase, counts[aim, phase, True], counts[aim, phase, False]] for aim, phase in kinds)
    print_table(["killed", "in", "recovered", "failed"], rows)
    return int(not all(is_well for *_, is_well in counts))


if __name__ == "__main__":
    sys.exit(main())
