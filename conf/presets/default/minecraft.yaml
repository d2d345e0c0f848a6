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
    first_round_step: 6400
    initial_fraction: 0.3
    last_round_at: 0.5
    window: 12800
    fragment_length: 16
    net: features
    inputs: [obs]
    ensemble_size: 8
    hidden_sizes: [32]
    squash: false
    sparsity: 2.0
    refit: true
    epochs: 5
    initial_epoch_multiplier: 1
    min_updates: 60
    batch_size: 16
    learning_rate: 0.02
    weight_decay: 1.0

- when: {backend: voxel, reward: preference, teacher: [human, pref_collect]}
  env: {video_resolution: 384}
  reward: {n_queries: 100}

- when: {backend: voxel, algo: bc}
  total_timesteps: 1000000
  algo: {batch_size: 64, sequence_length: 16, gradient_steps: 32, learning_rate: 2.0e-3, weight_decay: 0.01, target_coef: 20.0}

# Real Minecraft takes 20 steps a second, and each env is a Java process of up to 4 GB. These have not been tuned on it.
- when: {backend: minerl}
  total_timesteps: 1000000
  n_envs: 4
  eval: {n_episodes: 4, n_episodes_during: 2, n_envs: 2, deterministic: false, max_steps: 14400}
  video: {max_steps: 6000}

- when: {backend: minerl, algo: [ppo, bc]}
  algo: {policy: vpt}

- when: {backend: minerl, algo: ppo}
  algo:
    n_steps: 512
    batch_size: 256
    n_epochs: 3
    learning_rate: 5.0e-5
    lr_schedule: linear
    gamma: 0.995
    gae_lambda: 0.95
    ent_coef: 0.0
    kl_coef: 0.2

- when: {backend: minerl, reward: preference}
  reward:
    teacher: human
    n_queries: 500
    first_round_step: 14400
    initial_fraction: 0.2
    last_round_at: 0.7
    window: 14400
    fragment_length: 100
    net: features
    inputs: [obs]
    epochs: 10

# Each frame is trained on about once. The rate, decay and clipping are those of OpenAI's cloning script.
- when: {backend: minerl, algo: bc}
  n_envs: 16
  algo:
    batch_size: 4
    sequence_length: 64
    gradient_steps: 4
    buffer_size: 16384
    learning_rate: 1.81e-4
    weight_decay: 0.039428
