# Build a house in the village's style, then give a tour. Real Minecraft only; minerl_findcave.yaml explains the keys.
name: minerl_buildhouse
backend: auto # or minerl, which is the same here
max_episode_steps: 14400
resolution: 128
python: null
step_timeout: 60
reset_timeout: 600
retries: 3
max_memory_gb: 6
