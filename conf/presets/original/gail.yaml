# DI-engine 0.5.3. A round is 100 steps of the discriminator on the transitions since the last round.
- when: {reward: gail}
  reward:
    inputs: [obs, action]
    net: di_engine
    hidden_sizes: [128]
    first_round_step: 64
    round_steps: 64
    window: 64
    n_updates: 100
    batch_size: 64
    learning_rate: 1.0e-3
    gradient_penalty: 0.0
    epsilon: 1.0e-8
    absorbing: false
    expert_share: 0.0
    output: softplus

- when: {reward: gail, algo: [sac, td3, dqn]}
  n_envs: 8
  algo: {learning_rate: 1.0e-3, lr_schedule: constant, gamma: 0.99, n_steps: 1, train_freq: 8, normalize_observations: false}

- when: {reward: gail, algo: [sac, td3]}
  algo: {tau: 0.005, gradient_steps: 1}

# DI-engine's epsilon decays exponentially. A straight line over twice its time constant explores as much.
# Its target network is copied every so many updates, which are given here in env steps.
- when: {reward: gail, env.id: [CartPole-v0, CartPole-v1], algo: dqn}
  total_timesteps: 1000000
  algo: {gradient_steps: 3, batch_size: 64, learning_starts: 0, buffer_size: 20000, net_arch: [128, 128, 64], gamma: 0.97, target_update_interval: 2128, exploration_initial_eps: 0.95, exploration_final_eps: 0.1, exploration_fraction: 0.02}
  reward: {hidden_sizes: [64]}

- when: {reward: gail, env.id: LunarLander-v3, algo: dqn}
  total_timesteps: 1000000
  algo: {gradient_steps: 10, batch_size: 64, learning_starts: 0, buffer_size: 100000, net_arch: [512, 64], target_update_interval: 640, exploration_initial_eps: 0.95, exploration_final_eps: 0.1, exploration_fraction: 0.1}
  reward: {hidden_sizes: [64]}

- when: {reward: gail, env: atari, algo: dqn}
  total_timesteps: 1000000
  algo: {train_freq: 12, gradient_steps: 10, batch_size: 32, learning_starts: 0, buffer_size: 100000, learning_rate: 1.0e-4, target_update_interval: 4800, exploration_initial_eps: 1.0, exploration_final_eps: 0.05, exploration_fraction: 0.5}
  reward: {first_round_step: 96, window: 96}

- when: {reward: gail, env.id: BipedalWalker-v3, algo: sac}
  total_timesteps: 1000000
  algo: {train_freq: 16, batch_size: 128, learning_starts: 1000, buffer_size: 100000, net_arch: [128, 128], ent_coef: auto_0.2}
  reward: {hidden_sizes: [64], first_round_step: 1000, window: 128}

- when: {reward: gail, env.id: [Hopper-v5, Walker2d-v5, HalfCheetah-v5, Ant-v5], algo: [sac, td3]}
  total_timesteps: 1000000
  n_envs: 1
  algo: {train_freq: 64, batch_size: 256, learning_starts: 25000, buffer_size: 1000000, net_arch: [256, 256]}
  reward: {hidden_sizes: [256], first_round_step: 25000}

- when: {reward: gail, env.id: [Hopper-v5, Walker2d-v5, HalfCheetah-v5, Ant-v5], algo: sac}
  algo: {ent_coef: 0.2}

- when: {reward: gail, env.id: Walker2d-v5, algo: sac}
  total_timesteps: 5000000

- when: {reward: gail, env.id: [HalfCheetah-v5, Ant-v5], algo: sac}
  total_timesteps: 10000000

# DDPG is TD3 without its delay and its target noise; the second critic stays.
- when: {reward: gail, env.id: Walker2d-v5, algo: td3}
  algo: {action_noise: 0.1, policy_delay: 1, target_policy_noise: 0.0}

# Where no algorithm is chosen.
- when: {reward: gail, env.id: [CartPole-v0, CartPole-v1, LunarLander-v3]}
  algo: {name: dqn}

- when: {reward: gail, env: atari}
  algo: {name: dqn}
