# From trial 1 of the study sample.
tuned:
- env.kwargs.x
total_timesteps: 40
n_envs: 1
env:
  name: gym
  id: toy_envs:Dial-v0
  kwargs:
    x: 0.5488135039273248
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
  - 64
  - 64
  activation: tanh
  normalize_observations: false
  max_grad_norm: 0.5
  policy: standard
  log_std_init: 0.0
  model: null
  weights: null
  keys: null
  n_steps: 4
  n_epochs: 1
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
  name: env
  normalize: false
eval:
  n_episodes: 4
  auto_steps: 100000
  n_episodes_during: 2
  every: 100000
  n_envs: 20
  deterministic: true
  max_steps: 10000
  seed: 0
