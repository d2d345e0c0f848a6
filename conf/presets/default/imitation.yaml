- when: {reward: gail, algo: ppo}
  reward: {n_updates: 16}

- when: {reward: airl, algo: ppo}
  reward: {n_updates: 16}

- when: {reward: gail, algo: dqn}
  reward: {n_updates: 2}

- when: {reward: gail, observations: image}
  reward: {batch_size: 32, learning_rate: 3.0e-4}

- when: {reward: airl, observations: image}
  reward: {batch_size: 32, learning_rate: 3.0e-4}

- when: {reward: [gail, airl], algo: [sac, td3]}
  algo: {lr_schedule: linear}

- when: {reward: [gail, airl], algo: [sac, td3], env.id: [Hopper-v5, Walker2d-v5, HalfCheetah-v5, Ant-v5, BipedalWalker-v3]}
  total_timesteps: 240000
  algo: {n_steps: 1, gradient_steps: 8, batch_size: 128, learning_starts: 2000, learning_rate: 1.0e-3, tau: 0.01, gamma: 0.98}

- when: {reward: gail, algo: [sac, td3], env.id: [Hopper-v5, Walker2d-v5, HalfCheetah-v5, Ant-v5, BipedalWalker-v3]}
  reward: {expert_share: 0.5, window: 50000}

- when: {reward: [gail, airl], algo: [sac, td3], env.id: HalfCheetah-v5}
  total_timesteps: 80000
  algo: {learning_rate: 1.5e-3, tau: 0.02}

- when: {reward: gail, algo: sac, env.id: Pendulum-v1}
  total_timesteps: 16000

- when: {reward: airl, algo: sac, env.id: Pendulum-v1}
  total_timesteps: 40000
