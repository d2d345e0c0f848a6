"""The main command on 400 unseen worlds, with its controls. Run one part at a time on a quiet machine."""

import argparse
from collections.abc import Iterator

import numpy as np
from common import REPORT_SEEDS, print_table, run_command

from rlfb.envs.minecraft.voxel.player import ScriptedPlayer
from rlfb.policies.vpt.actions import from_minerl
from rlfb.registry import build

MAIN = ["env=minerl_findcave", "reward=preference"]
N_WORLDS = 400


def trained(overrides: list[str], seeds: list[int]) -> Iterator[list[object]]:
    for seed in seeds:
        result, seconds, memory, _ = run_command([*MAIN, *overrides, f"seed={seed}"])
        rates = [f"{result['initial'][n]:.1%} → {result['final'][n]:.1%}" for n in ("success_rate", "entered_rate")]
        quarters = " / ".join(f"{quarter.max():.2f}" for quarter in np.array_split(memory, 4))
        yield [seed, *rates, result["labels"]["asked"], f"{seconds:.0f} s", quarters]


def scripted(seeds: list[int]) -> Iterator[list[object]]:
    """Blind walkers sprint, jump and turn without looking. The finder is the scripted player with one habit."""
    task, worlds = build("env", {"name": "minerl_findcave"}), np.arange(N_WORLDS)
    envs = task.make(N_WORLDS)
    turns = {"straight": (0, 0), "curving": (0.6, 0), "wobbling": (0, 2), "erratic": (0, 5)}
    for name in [*turns, "finder"]:
        outcomes = []
        for seed in seeds:
            rng, rows = np.random.default_rng(seed), worlds
            finder = ScriptedPlayer(envs, rng, shares=(1, 0, 0, 0, 0))
            obs = envs.reset(worlds, worlds)
            for t in range(task.max_episode_steps):
                if name in turns:
                    camera = np.column_stack([np.zeros(N_WORLDS), rng.normal(*turns[name], N_WORLDS)])
                    actions = from_minerl(
                        {"camera": camera} | dict.fromkeys(("forward", "jump", "sprint"), np.array(1))
                    )
                else:
                    actions = finder(obs, np.full(N_WORLDS, t == 0))
                rows = rows[~envs.step(rows, actions[rows]).terminated]
            outcomes.append((envs.inside(worlds).mean(), envs.entered.mean()))
        yield [
            f"blind, {name}" if name in turns else "scripted finder",
            *(" / ".join(f"{x:.1%}" for x in column) for column in zip(*outcomes, strict=True)),
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["main", "shuffled", "blind"])
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    arguments = parser.parse_args()
    if arguments.part == "blind":
        print_table(["player", "success", "ever entered"], scripted(arguments.seeds))
    else:
        header = ["seed", "success", "ever entered", "labels", "time", "peak GB in each quarter"]
        print_table(header, trained(["reward.teacher=shuffled"] * (arguments.part == "shuffled"), arguments.seeds))
