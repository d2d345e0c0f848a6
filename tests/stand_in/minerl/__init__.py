"""A stand-in for MineRL 1.0's BASALT envs, with their quirks, on real gym 0.23 and NumPy 1.23. It is not Minecraft.

It takes orders from the JSON in `MINERL_STAND_IN`, all of them optional:

    folder         gets `pids` (of every process that it starts), `seeds` and a mark for each fault that has happened
    faults         {"12": "hang"}: what goes wrong at an env's 12th step, once among all envs that share the folder
    fault_every    so many steps after each start, the next of `FAULTS`
    reset_faults   what goes wrong at the first resets among them all, such as ["hang", "raise"]
    together       no reset or step ends before so many, among them all, have begun
    idle_seconds   how long the game survives without a step
    leak_mb        how much it grows with each step
    dies_at        the step of each episode at which the player dies
    limit          the steps of an episode, in place of the task's
    still          keep to one picture, so that a step costs next to nothing
"""

import gym
import numpy

assert gym.__version__ <= "0.23.1" and numpy.__version__ < "1.24", "MineRL cannot run on these"

STEP_LIMITS = {"FindCave": 3600, "MakeWaterfall": 6000, "CreateVillageAnimalPen": 6000, "BuildVillageHouse": 14400}

for task, limit in STEP_LIMITS.items():
    gym.register(f"MineRLBasalt{task}-v0", entry_point="minerl.env:Basalt", kwargs={"limit": limit})
