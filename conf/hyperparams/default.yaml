# rlfb's own settings, by kind of env, algorithm and reward.
# Every preset whose `when` holds is applied, top to bottom.
algo: {name: ppo}

presets:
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
    reward: {n_rounds: 20}

  - when: {env.id: Pendulum-v1, algo: ppo}
    total_timesteps: 200000
    algo: {gamma: 0.95, learning_rate: 2.0e-3, n_steps: 128}

  - when: {env.id: MountainCar-v0, algo: ppo}
    total_timesteps: 400000
    n_envs: 16
    algo: {normalize_observations: true, n_steps: 16, n_epochs: 4, batch_size: 64, gae_lambda: 0.98}

  - when: {env.id: MountainCar-v0, algo: ppo, reward: env}
    reward: {normalize: true}

  - when: {env: navigation}
    algo: {name: td3}
    eval: {n_episodes: 500, n_episodes_during: 100, n_envs: 250}
    video: {n_episodes: 4}

  # At the published gamma of 0.99, a reward model's 0.2 a step for ever is worth more than the goal's 16.
  - when: {env: navigation, algo: [td3, sac]}
    total_timesteps: 256000
    n_envs: 32
    algo: {learning_starts: 10000, gradient_steps: 4, learning_rate: 1.0e-3, lr_schedule: linear, n_steps: 3, gamma: 0.985}

  - when: {env: navigation, algo: td3}
    algo: {action_noise: 0.2}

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

  - when: {reward: preference, teacher: [human, pref_collect]}
    reward: {n_queries: 200}

  - when: {backend: voxel, reward: preference, teacher: [human, pref_collect]}
    env: {video_resolution: 384}
    reward: {n_queries: 300, first_round_step: 6400, initial_fraction: 0.3}

  - when: {backend: voxel, algo: bc}
    total_timesteps: 1000000
    algo: {batch_size: 64, sequence_length: 16, gradient_steps: 32, learning_rate: 2.0e-3, weight_decay: 0.01, target_coef: 20.0}
