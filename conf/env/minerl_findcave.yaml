# Get inside a cave, and end the episode there.
name: minerl_findcave
backend: auto # auto or voxel: rlfb's own small block world, which is not Minecraft
max_episode_steps: 200
ticks_per_step: 4 # game ticks (20 a second) for which each action is held
resolution: 64 # side of the agent's picture
video_resolution: 256
n_caves: 3
n_decoys: 3 # black dents in hillsides
n_trees: 16
cave_depth: 4 # blocks from open sky that count as inside
