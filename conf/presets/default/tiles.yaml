- when: {env: tiles}
  algo: {name: recurrent_ppo}
  # 15 passes over both test sets, as published.
  eval: {n_episodes: 750, n_episodes_during: 250, n_envs: 250, deterministic: false}
  video: {n_episodes: 16, max_steps: 40}

- when: {env: tiles, algo: recurrent_ppo}
  total_timesteps: 2000000
  n_envs: 256
  algo:
    policy: board_lstm
    lstm_hidden_size: 120
    enable_critic_lstm: false
    n_steps: 16
    batch_size: 512
    n_epochs: 2
    learning_rate: 4.0e-3
    gamma: 0.9
    gae_lambda: 0.8
    ent_coef: 0.01
    vf_coef: 0.05
    max_grad_norm: 2.0

- when: {env: tiles, algo: recurrent_ppo, targets: given}
  algo: {aux_coef: 0.5}
