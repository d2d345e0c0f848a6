"""Whether choosing only env and reward learns, beside shuffled labels. `pendulum` is the headline command alone."""

import argparse
from collections.abc import Iterator

from common import REPORT_SEEDS, print_table, run_command

PENDULUM = "env.id=Pendulum-v1 reward=preference reward.n_queries=200"
PARTS = {
    "pendulum": [PENDULUM, f"{PENDULUM} reward.teacher=shuffled"],
    "env": [
        "env.id=Pendulum-v1",
        "env.id=Pendulum-v1 algo=td3",
        "env.id=Pendulum-v1 algo=ppo",
        "env.id=CartPole-v1",
        "env.id=CartPole-v1 algo=dqn",
        "env.id=Acrobot-v1",
        "env.id=FrozenLake-v1",
        "env.id=MountainCar-v0",
        "env.id=MountainCarContinuous-v0",
    ],
    "images": [
        "env.id=reach:Reach-v0",
        "env.id=reach:Reach-v0 reward=preference",
        "env.id=reach:Reach-v0 reward=preference env.kwargs.split=true",
        "env.id=reach:Reach-v0 reward=preference reward.teacher=shuffled",
    ],
    "preference": [
        f"{PENDULUM} reward.teacher=noisy",
        f"{PENDULUM} algo=td3",
        f"{PENDULUM} algo=ppo",
        "env.id=CartPole-v1 reward=preference",
        "env.id=CartPole-v1 reward=preference algo=dqn",
        "env.id=Acrobot-v1 reward=preference",
    ],
}


def measure(commands: list[str], seeds: list[int]) -> Iterator[list[object]]:
    for command in commands:
        runs = [run_command(["env=gym", *command.split(), f"seed={seed}"]) for seed in seeds]
        returns = [
            " / ".join(f"{run.result[when]['true_return']:.4g}" for run in runs) for when in ("initial", "final")
        ]
        yield [f"`{command}`", *returns, f"{max(run.seconds for run in runs):.0f} s"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    arguments = parser.parse_args()
    print_table(
        ["overrides", "true return before", "after", "slowest"], measure(PARTS[arguments.part], arguments.seeds)
    )
