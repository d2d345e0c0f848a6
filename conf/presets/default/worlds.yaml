# Curiosity is paid once, as it is collected, which suits PPO.
- when: {env: ant}
  algo: {name: ppo}
  eval: {n_episodes: 20, n_episodes_during: 4, deterministic: false}
  video: {max_steps: 400}

- when: {env: ant, algo: ppo}
  total_timesteps: 1000000
  n_envs: 16
  algo: {n_steps: 256, batch_size: 256, log_std_init: -1.0, normalize_value: true}

- when: {env: ant, reward: episodic_curiosity}
  env: {camera_size: [30, 40]} # the reward keeps its frames, and trains on them

# Each env is a process. These are near the published values, and have not been tuned on DeepMind Lab.
- when: {env: dmlab}
  total_timesteps: 20000000
  n_envs: 12
  eval: {n_episodes: 24, n_episodes_during: 12, n_envs: 6, deterministic: false}
  video: {max_steps: 1800}

- when: {env: dmlab, algo: ppo}
  algo: {n_steps: 256, batch_size: 768, learning_rate: 2.5e-4, clip_range: 0.1, ent_coef: 0.002, normalize_value: true}

- when: {env: dmlab, reward: episodic_curiosity}
  reward: {additive: 0.0}
