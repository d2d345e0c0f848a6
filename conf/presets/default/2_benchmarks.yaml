- when: {env.id: [Hopper-v5, Walker2d-v5, HalfCheetah-v5, Ant-v5, BipedalWalker-v3], algo: [sac, td3]}
  total_timesteps: 300000
  n_envs: 16
  algo: {learning_starts: 5000, lr_schedule: linear, learning_rate: 1.5e-3, n_steps: 3, tau: 0.02, normalize_observations: true}
  eval: {n_episodes_during: 5, auto_steps: 20000}

- when: {env.id: HalfCheetah-v5, algo: [sac, td3]}
  algo: {n_steps: 1, gamma: 0.98}
