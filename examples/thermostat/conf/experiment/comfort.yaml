# @package _global_
# The occupant teaches the thermostat: rlfb train -cd conf experiment=comfort
defaults:
  - override /env: thermostat
  - override /algo: ppo
  - override /reward: preference

plugins: [thermostat.py] # relative to the working folder
total_timesteps: 12000
algo: {n_steps: 40, gamma: 0.9, learning_rate: 3.0e-3}
reward:
  teacher: occupant
  teacher_kwargs: {likes: 21.0}
  n_queries: 60
  n_rounds: 3
  initial_fraction: 0.5
  fragment_length: 4
eval: {n_episodes: 20}
