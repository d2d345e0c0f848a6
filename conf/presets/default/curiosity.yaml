- when: {env: doom_mywayhome}
  eval: {n_episodes: 48, n_episodes_during: 8, n_envs: 8, deterministic: false}

- when: {env: doom_mywayhome, algo: ppo}
  total_timesteps: 400000
  n_envs: 16
  algo: {n_steps: 128, n_epochs: 3, batch_size: 256, net_arch: [128], normalize_value: true, gamma: 0.98, gae_lambda: 0.9}

- when: {env: doom_mywayhome, reward: episodic_curiosity}
  reward: {additive: 0.0}
