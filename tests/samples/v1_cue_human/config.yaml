env:
  name: gym
  id: toy_envs:Cue-v0
  kwargs: {}
  wrappers: []
  max_episode_steps: null
  fixed_horizon: false
  true_reward: true
algo:
  name: ppo
  learning_rate: 0.001
  lr_schedule: linear
  batch_size: 256
  net_arch:
  - 4
  activation: tanh
  normalize_observations: false
  max_grad_norm: 0.5
  policy: standard
  log_std_init: 0.0
  model: null
  weights: null
  keys: null
  n_steps: 4
  n_epochs: 10
  gamma: 0.99
  gae_lambda: 0.95
  clip_range: 0.2
  normalize_advantage: true
  normalize_value: false
  ent_coef: 0.0
  vf_coef: 0.5
  target_kl: null
  kl_coef: 0.0
  trainable: null
reward:
  name: preference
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
  epochs: 20
  batch_size: 32
  learning_rate: 0.001
  weight_decay: 0.0
  n_queries: 2
  labels: null
  n_rounds: 1
  initial_fraction: 0.1
  schedule: constant
  first_round_step: 2000
  last_round_at: 0.7
  window: 10000
  fragment_length: 2
  teacher: human
  teacher_kwargs:
    wait: first_and_last
    patience: null
    view: null
    instruction: null
    host: 127.0.0.1
    port: 0
  fragmenter: random
  fragmenter_kwargs: {}
  query: uniform
  query_kwargs: {}
  initial_epoch_multiplier: 3
hyperparams: default
experiment: null
condition: null
seed: 0
total_timesteps: 24
n_envs: 2
device: auto
threads: 1
plugins: []
log_every: null
eval:
  n_episodes: 4
  auto_steps: 100000
  n_episodes_during: 2
  every: 100000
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
  name: null
  tags: []
