- when: {env: doom_mywayhome}
  eval: {n_episodes: 48, n_episodes_during: 4, n_envs: 8, deterministic: false}

- when: {env: doom_mywayhome, reward: [env, preference, gail, airl]} # these are about a task
  env: {scenario: dense}

- when: {env: doom_mywayhome, algo: ppo}
  total_timesteps: 250000
  n_envs: 16
  algo: {n_epochs: 2, net_arch: [128], normalize_value: true, gamma: 0.97, gae_lambda: 0.88, ent_coef: 0.035}

- when: {env: doom_mywayhome, algo: ppo, env.scenario: [dense, sparse, very_sparse]}
  total_timesteps: 400000
  algo: {gamma: 0.99, gae_lambda: 0.93, ent_coef: 0.04, lr_schedule: constant} # the goal may be found late

# Every frame of the episode is remembered, so a place pays less with each visit.
- when: {env: doom_mywayhome, reward: episodic_curiosity}
  reward: {additive: 0.0, memory_size: 525, aggregation: nth_largest, threshold: 1.0}

# Online, the agent settles on a round that may miss the goal. A fixed network keeps it roaming.
- when: {env: doom_mywayhome, reward: episodic_curiosity, env.scenario: [dense, sparse, very_sparse]}
  reward: {training: offline, epochs: 5}

# Only random play switches the TV so often that the network learns to ignore it.
- when: {env: doom_mywayhome, reward: episodic_curiosity, env.noisy_tv: [image, noise, image_action, noise_action]}
  reward: {training: offline, warmup_steps: 32768, buffer_steps: 32768, epochs: 5}
