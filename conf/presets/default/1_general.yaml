- when: {actions: continuous, observations: vector}
  algo: {name: sac}

- when: {env.id: MountainCarContinuous-v0} # SAC learns to stand still before it ever reaches the flag
  algo: {name: ppo}

- when: {observations: image}
  eval: {auto_steps: 20000}

- when: {algo: ppo, observations: vector}
  algo: {n_steps: 128, learning_rate: 1.0e-3, lr_schedule: linear}

- when: {algo: ppo, actions: continuous, observations: vector}
  total_timesteps: 300000
  algo: {n_steps: 256, learning_rate: 5.0e-4, normalize_observations: true}

- when: {algo: ppo, actions: continuous, reward: env}
  reward: {normalize: true}

- when: {reward: preference, observations: vector}
  reward: {loss: lapse}

# Few labels allow many rewards. So each round fits many small nets afresh, each to the simplest reward that it can
# find, and asks where they disagree. PPO on continuous actions is left out: from that reward, it learned less on Hopper.
- when: {reward: preference, observations: vector, algo: [sac, td3]}
  reward: &simplest
    n_rounds: 20
    initial_fraction: 0.2
    schedule: hyperbolic
    last_round_at: 0.4
    query: disagreement
    min_candidates: 50
    net: quadratic
    ensemble_size: 8
    hidden_sizes: [32]
    squash: false
    sparsity: 3.0
    refit: true
    epochs: 12
    initial_epoch_multiplier: 1
    min_updates: 50
    batch_size: 16
    learning_rate: 0.02
    anneal: true
    weight_decay: 0.1

- when: {reward: preference, observations: vector, actions: [discrete, multi_discrete]}
  reward: *simplest

- when: {reward: preference, observations: vector, algo: [sac, td3]}
  reward: {first_round_step: 1000}

# An early reward model has quirks, on which the policy's noise would otherwise collapse.
- when: {algo: ppo, actions: continuous, reward: preference}
  algo: {ent_coef: 0.02}
  reward: {initial_fraction: 0.25, first_round_step: 6000}

- when: {algo: ppo, observations: image}
  total_timesteps: 200000
  algo: {n_steps: 128, n_epochs: 4, ent_coef: 0.01, activation: relu, learning_rate: 1.0e-3, lr_schedule: linear}

# Policy and value share the CNN, which large returns would otherwise take over.
- when: {algo: ppo, observations: image, backend: gymnasium}
  algo: {normalize_value: true}

- when: {reward: preference, observations: image, backend: gymnasium}
  reward: {fragment_length: 10, ensemble_size: 2, epochs: 5, initial_fraction: 0.3, first_round_step: 6000, last_round_at: 0.5}

- when: {algo: [sac, td3, dqn], observations: image}
  algo: {buffer_size: 50000, batch_size: 64, learning_rate: 3.0e-4}

- when: {env.id: Pendulum-v1, algo: [sac, td3]}
  total_timesteps: 24000
  algo: {net_arch: [64, 64], gradient_steps: 3, learning_rate: 3.0e-3, gamma: 0.98, batch_size: 128}

- when: {env.id: Pendulum-v1, algo: [sac, td3], reward: preference}
  total_timesteps: 40000
  algo: {lr_schedule: linear}

- when: {env.id: Pendulum-v1, algo: ppo}
  total_timesteps: 200000
  algo: {gamma: 0.95, learning_rate: 2.0e-3, n_steps: 128}

- when: {env.id: MountainCar-v0, algo: ppo}
  total_timesteps: 400000
  n_envs: 16
  algo: {normalize_observations: true, n_steps: 16, n_epochs: 4, batch_size: 64, gae_lambda: 0.98}

- when: {env.id: MountainCar-v0, algo: ppo, reward: env}
  reward: {normalize: true}

- when: {reward: preference, teacher: [human, pref_collect]}
  reward: {n_queries: 200}
