env:
  name: gym
  id: Pendulum-v1
  kwargs: {}
  wrappers: []
  max_episode_steps: 5
  fixed_horizon: false
  true_reward: true
algo:
  name: sac
  learning_rate: 0.003
  lr_schedule: constant
  batch_size: 4
  net_arch:
  - 4
  activation: relu
  normalize_observations: true
  buffer_size: 1000000
  learning_starts: 4
  train_freq: 1
  gradient_steps: 3
  gamma: 0.98
  tau: 0.01
  ent_coef: auto_0.2
  target_entropy: auto
  target_update_interval: 1
reward:
  name: preference
  n_queries: 3
  n_rounds: 1
  initial_fraction: 0.1
  schedule: constant
  first_round_step: 2000
  last_round_at: 0.7
  window: 10000
  fragment_length: 3
  teacher: oracle
  teacher_kwargs:
    tie_margin: 0.0
    skip_below: null
    mistake: 0.0
  fragmenter: random
  fragmenter_kwargs: {}
  query: uniform
  query_kwargs: {}
  net: standard
  net_kwargs: {}
  inputs:
  - obs
  - action
  ensemble_size: 3
  hidden_sizes:
  - 4
  squash: true
  normalize: true
  loss: bradley_terry
  loss_kwargs:
    smoothing: 0.0
  epochs: 1
  initial_epoch_multiplier: 3
  batch_size: 32
  learning_rate: 0.001
  weight_decay: 0.0
hyperparams: default
experiment: null
condition: null
seed: 0
total_timesteps: 16
n_envs: 2
device: auto
threads: 1
plugins: []
log_every: 8
eval:
  n_episodes: 2
  auto_steps: 100000
  n_episodes_during: 1
  every: 1000
  n_envs: 20
  deterministic: true
  max_steps: 10000
  seed: 0
checkpoint:
  every: null
  every_seconds: 600.0
  keep: 3
video:
  n_episodes: 0
  every: null
  max_steps: 1000
wandb:
  mode: disabled
  project: rlfb
  entity: null
  group: null
  tags: []
