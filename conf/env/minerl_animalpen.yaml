# Build a pen by a village house, with two animals of one kind in it. Real Minecraft only; minerl_findcave.yaml explains the keys.
name: minerl_animalpen
backend: auto # or minerl, which is the same here
max_episode_steps: 6000
resolution: 128
python: null
step_timeout: 60
reset_timeout: 600
retries: 3
max_memory_gb: 6
