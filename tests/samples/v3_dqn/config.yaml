env:
  name: gym
  noisy_tv: null
  tv_pictures: 30
  tv_action: null
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  max_episode_steps: 20
  fixed_horizon: false
  true_reward: true
  cell_size: null
algo:
  name: dqn
  learning_rate: 0.001
  lr_schedule: linear
  batch_size: 16
  net_arch:
  - 8
  activation: relu
  normalize_observations: false
  init: null
  buffer_size: 1000000
  learning_starts: 40
  train_freq: 4
  gradient_steps: 1
  gamma: 0.99
  n_steps: 5
  tau: 1.0
  recent_share: 0.0
  recent_steps: 10000
  target_update_interval: 256
  exploration_fraction: 0.2
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.04
  max_grad_norm: 10.0
reward:
  name: env
  normalize: false
  clip: null
hyperparams: default
experiment: null
condition: null
seed: 0
total_timesteps: 160
n_envs: 2
device: auto
threads: 1
workers: auto
plugins: []
log_every: 80
eval:
  n_episodes: 2
  auto_steps: 100000
  n_episodes_during: 2
  every: 100000
  n_envs: 20
  deterministic: true
  max_steps: 10000
  seed: 0
  validation_seed: null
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
  name: null
  tags: []
