"""Learning from demonstrations, each beside a control that is paid the same for every step."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gymnasium
import numpy as np
from common import REPORT_SEEDS, print_table, run_command

from rlfb.data.demonstrations import Recorded, write_demonstrations
from rlfb.training.stored import StoredRun

CONTROL = "reward.output=constant"
LOCOMOTION = ("Hopper-v5", "HalfCheetah-v5")
COLUMNS = ["what", "seed", "true return", "CPU s", "wall s"]
Rows = Iterator[list[object]]


def run(what: str, overrides: str, seed: int, keep: Path | None = None) -> list[object]:
    measured = run_command([*overrides.split(), f"seed={seed}"], keep)
    score = measured.result["final"]["true_return"]
    return [what, seed, f"{score:.0f}", f"{measured.cpu_seconds:.0f}", f"{measured.seconds:.0f}"]


def on_pendulum(file: Path) -> str:
    return f"env.id=Pendulum-v1 reward.demonstrations='{file.resolve()}' reward.n_episodes=4"


def pendulum(file: Path, seeds: list[int]) -> Rows:
    for seed in seeds:
        yield run("gail", f"{on_pendulum(file)} reward=gail", seed)
    yield run("control", f"{on_pendulum(file)} reward=gail {CONTROL}", seeds[0])


def variants(file: Path, seeds: list[int]) -> Rows:
    for seed in seeds:
        yield run("observations only", f"{on_pendulum(file)} reward=gail reward.inputs=[obs,next_obs]", seed)
        yield run("ppo", f"{on_pendulum(file)} reward=gail algo=ppo", seed)
        yield run("td3", f"{on_pendulum(file)} reward=gail algo=td3", seed)
        with tempfile.TemporaryDirectory() as folder:
            yield run("airl", f"{on_pendulum(file)} reward=airl", seed, Path(folder))
            yield run("a new agent on its reward", f"env.id=Pendulum-v1 reward=fixed reward.path={folder}", seed + 10)


def cartpole(folder: Path, seeds: list[int]) -> Rows:
    """The expert always pushes right, and falls within 11 steps."""
    env, episodes = gymnasium.make("CartPole-v1"), []
    for start in range(10):
        seen, fell = [env.reset(seed=10**6 + start)[0]], False
        while not fell:
            obs, _, fell, *_ = env.step(1)
            seen.append(obs)
        episodes.append(Recorded({"obs": np.array(seen)}, np.ones(len(seen) - 1, int), True, np.ones(len(seen) - 1)))
    write_demonstrations(folder / "falls.npz", episodes, env.observation_space, env.action_space)
    overrides = f"env.id=CartPole-v1 reward=gail reward.demonstrations='{folder.resolve()}/falls.npz'"
    for seed in seeds:
        yield run("gail", overrides, seed)
    yield run("control", f"{overrides} {CONTROL}", seeds[0])


def locomotion(env_id: str, folder: Path, seeds: list[int], with_control: bool) -> Rows:
    """The expert and its ten episodes are made once, and kept in the folder."""
    expert, demonstrations = folder.resolve() / f"{env_id}_expert", folder.resolve() / f"{env_id}_demos"
    if not expert.exists():
        run_command([f"env.id={env_id}", "seed=100", "eval.seed=1"], expert)
    stored = StoredRun(expert, "best", seed=0)
    if not demonstrations.exists():
        print(stored.demonstrate(demonstrations, 10))
    yield ["expert", "", f"{stored.evaluate(20)['true_return']:.0f}", "", ""]
    overrides = f"env.id={env_id} reward=gail reward.demonstrations='{demonstrations}'"
    for seed in seeds:
        yield run("gail", overrides, seed)
    if with_control:
        yield run("control", f"{overrides} {CONTROL}", 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["pendulum", "variants", "cartpole", *LOCOMOTION])
    parser.add_argument("path", type=Path, help="imitation's Pendulum demonstrations; for other envs, a folder to use")
    parser.add_argument("--seeds", type=int, nargs="*", default=REPORT_SEEDS)
    parser.add_argument("--no-control", action="store_true", help="of Hopper and HalfCheetah")
    given = parser.parse_args()
    if given.part in LOCOMOTION:
        print_table(COLUMNS, locomotion(given.part, given.path, given.seeds, not given.no_control))
    else:
        parts = {"pendulum": pendulum, "variants": variants, "cartpole": cartpole}
        print_table(COLUMNS, parts[given.part](given.path, given.seeds))
