# Get inside a cave, and end the episode there.
name: minerl_findcave
backend: auto # minerl: real Minecraft; voxel: rlfb's own small block world; auto: minerl if python is set
max_episode_steps: null # null is 3600 in Minecraft, and 200 in the voxel world
resolution: null # side of the agent's picture; null is 128 in Minecraft, and 64 in the voxel world

# Real Minecraft
python: null # an interpreter that has MineRL 1.0
step_timeout: 60 # seconds, after which the game counts as hung
reset_timeout: 600 # a reset may have to start the game
retries: 3 # faults of one game in a row, with no good step between, that the run survives
max_memory_gb: 6 # a game that has grown past this is restarted between two episodes

# The voxel world
ticks_per_step: 4 # game ticks (20 a second) for which each action is held
video_resolution: 256
n_caves: 3
n_decoys: 3 # black dents in hillsides
n_trees: 16
cave_depth: 4 # blocks from open sky that count as inside
