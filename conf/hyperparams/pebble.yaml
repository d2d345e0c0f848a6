# PEBBLE (Lee et al., 2021), with B-Pref's values for walker-walk. The other published methods build on this file.
total_timesteps: 500000
n_envs: 1
algo:
  name: sac
  learning_starts: 1000
  train_freq: 2 # one update a step, and the targets follow every second one
  gradient_steps: 2
  target_update_interval: 2
  net_arch: [1024, 1024]
  batch_size: 1024
  learning_rate: 5.0e-4
  lr_schedule: constant
  gamma: 0.99
  n_steps: 1
  tau: 0.005
  ent_coef: auto_0.1
  normalize_observations: false
  recent_share: 0.0
reward:
  name: preference
  n_queries: 500
  n_rounds: 10
  initial_fraction: 0.1
  schedule: constant
  first_round_step: 10000
  last_round_at: 0.38 # a round every 20,000 steps
  novelty_neighbour: 5
  updates_after_reset: 100
  window: 100000
  fragment_length: 50
  query: disagreement
  min_candidates: 0
  net: leaky_mlp
  inputs: [obs, action]
  ensemble_size: 3
  hidden_sizes: [256, 256, 256]
  squash: true
  normalize: false
  loss: bradley_terry
  epochs: 50
  initial_epoch_multiplier: 1
  stop_accuracy: 0.97
  batch_size: 128
  learning_rate: 3.0e-4
  weight_decay: 0.0
  min_updates: 0
  anneal: false
  sparsity: 0.0
  crop_shares: null
  refit: false
