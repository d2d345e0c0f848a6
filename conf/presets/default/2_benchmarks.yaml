# Box2D, MuJoCo and Atari.
- when: {env.id: [Hopper-v5, Walker2d-v5, HalfCheetah-v5, Ant-v5, BipedalWalker-v3]}
  eval: {n_episodes_during: 3, auto_steps: 20000}
  video: {max_steps: 250}

- when: {env.id: [Hopper-v5, Walker2d-v5, HalfCheetah-v5, Ant-v5, BipedalWalker-v3], algo: [sac, td3]}
  total_timesteps: 300000
  n_envs: 16
  algo: {learning_starts: 5000, lr_schedule: linear, learning_rate: 1.5e-3, n_steps: 3, tau: 0.02, normalize_observations: true}

- when: {env.id: HalfCheetah-v5, algo: [sac, td3]}
  total_timesteps: 240000
  algo: {n_steps: 1, gamma: 0.98}

- when: {env.id: Hopper-v5, reward: env} # in the same time, SAC learns only to lunge
  algo: {name: ppo}

- when: {env.id: Hopper-v5, algo: ppo}
  total_timesteps: 800000
  n_envs: 16
  algo: {n_steps: 128, batch_size: 128, n_epochs: 6, learning_rate: 6.0e-4, log_std_init: -0.5, gamma: 0.993}

- when: {env.id: LunarLander-v3, algo: ppo}
  total_timesteps: 600000
  n_envs: 16
  algo: {n_steps: 256, n_epochs: 4, gamma: 0.995, gae_lambda: 0.98, ent_coef: 0.01}

- when: {env: atari}
  total_timesteps: 2000000
  eval: {n_episodes: 10, n_episodes_during: 2, max_steps: 27000, n_envs: 10}

- when: {env: atari, algo: ppo}
  algo: {learning_rate: 2.5e-4, batch_size: 256, clip_range: 0.1}
  eval: {deterministic: false}

- when: {env: atari, algo: dqn}
  algo: {learning_rate: 1.0e-4, lr_schedule: constant, buffer_size: 100000, learning_starts: 20000, batch_size: 32, n_steps: 3, target_update_interval: 2000, exploration_fraction: 0.1, exploration_final_eps: 0.01}

- when: {env: atari, reward: env}
  reward: {clip: 1.0}
