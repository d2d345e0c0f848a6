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
