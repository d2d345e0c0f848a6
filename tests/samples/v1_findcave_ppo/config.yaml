env:
  name: minerl_findcave
  max_episode_steps: 5
  ticks_per_step: 4
  resolution: 16
  video_resolution: 256
  n_caves: 3
  n_decoys: 3
  n_trees: 16
  cave_depth: 4
  backend: auto
algo:
  name: ppo
  learning_rate: 0.002
  lr_schedule: linear
  batch_size: 400
  net_arch:
  - 64
  - 64
  activation: relu
  normalize_observations: false
  max_grad_norm: 0.5
  policy: vpt
  log_std_init: 0.0
  model: tiny.json
  weights: null
  keys:
  - forward
  n_steps: 4
  n_epochs: 4
  gamma: 0.98
  gae_lambda: 0.9
  clip_range: 0.2
  normalize_advantage: true
  ent_coef: 0.0
  vf_coef: 0.5
  target_kl: null
  kl_coef: 0.02
  trainable: null
reward:
  name: preference
  n_queries: 3
  n_rounds: 1
  initial_fraction: 0.2
  schedule: constant
  first_round_step: 12800
  last_round_at: 0.5
  window: 12800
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
  net: features
  net_kwargs: {}
  inputs:
  - obs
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
  auto_steps: 20000
  n_episodes_during: 1
  every: 1000
  n_envs: 100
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
