# de Heuvel et al. (IROS 2025); what they leave to Stable-Baselines3 is its default.
- when: {env: navigation, algo: td3}
  total_timesteps: 500000
  n_envs: 1
  algo:
    learning_rate: 1.0e-4
    lr_schedule: constant
    buffer_size: 500000
    learning_starts: 25000
    batch_size: 256
    train_freq: 1
    gradient_steps: 1
    gamma: 0.99
    n_steps: 1
    tau: 0.005
    net_arch: [400, 300]
    activation: relu
    normalize_observations: false
    policy_delay: 2
    target_policy_noise: 0.2
    target_noise_clip: 0.5
    action_noise: 0.2
  eval: {every: 25000}
  checkpoint: {every: 20000}
