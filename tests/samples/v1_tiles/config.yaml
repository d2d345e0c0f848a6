env:
  name: tiles
  data_dir: null
  validation: false
  grounding: auto
  descriptions: null
  text_model: FacebookAI/roberta-base
  max_episode_steps: 25
  max_test_steps: 30
algo:
  name: recurrent_ppo
  learning_rate: 0.006
  lr_schedule: linear
  batch_size: 32
  net_arch:
  - 4
  activation: relu
  normalize_observations: false
  init: null
  max_grad_norm: 2.0
  policy: board_lstm
  log_std_init: 0.0
  model: null
  weights: null
  keys: null
  n_steps: 8
  n_epochs: 2
  gamma: 0.5
  gae_lambda: 0.8
  clip_range: 0.2
  normalize_advantage: true
  normalize_value: false
  ent_coef: 0.01
  vf_coef: 0.05
  target_kl: null
  kl_coef: 0.0
  trainable: null
  sequence_length: 32
  lstm_hidden_size: 4
  n_lstm_layers: 1
  enable_critic_lstm: false
  shared_lstm: false
  aux_coef: 0.5
  aux_batch_size: 256
reward:
  name: env
  normalize: false
  clip: null
hyperparams: default
experiment: tiles
condition: null
seed: 0
total_timesteps: 32
n_envs: 4
device: auto
threads: auto
plugins: []
log_every: null
eval:
  n_episodes: 50
  auto_steps: 100000
  n_episodes_during: 2
  every: null
  n_envs: 250
  deterministic: false
  max_steps: 10000
  seed: 0
checkpoint:
  every: null
  every_seconds: 600.0
  keep: 3
video:
  n_episodes: 0
  every: null
  max_steps: 40
wandb:
  mode: disabled
  project: rlfb
  entity: null
  group: null
  name: null
  tags: []
