- when: {backend: voxel}
  eval: {n_episodes: 400, n_episodes_during: 32, n_envs: 100, deterministic: false}
  video: {n_episodes: 9}

- when: {backend: voxel, algo: [ppo, bc]}
  n_envs: 64
  algo: {policy: vpt, model: voxel, keys: [forward, back, left, right, jump, sprint]}

- when: {backend: voxel, algo: ppo}
  total_timesteps: 480000
  algo:
    weights: voxel
    n_steps: 50
    batch_size: 400
    n_epochs: 4
    learning_rate: 2.0e-3
    lr_schedule: linear
    gamma: 0.98
    gae_lambda: 0.9
    ent_coef: 0.0
    kl_coef: 0.02

- when: {backend: voxel, reward: preference}
  reward:
    n_queries: 1000
    first_round_step: 12800
    initial_fraction: 0.2
    last_round_at: 0.5
    window: 12800
    fragment_length: 16
    net: features
    inputs: [obs]
    epochs: 10

- when: {backend: voxel, reward: preference, teacher: [human, pref_collect]}
  env: {video_resolution: 384}
  reward: {n_queries: 300, first_round_step: 6400, initial_fraction: 0.3}

- when: {backend: voxel, algo: bc}
  total_timesteps: 1000000
  algo: {batch_size: 64, sequence_length: 16, gradient_steps: 32, learning_rate: 2.0e-3, weight_decay: 0.01, target_coef: 20.0}
