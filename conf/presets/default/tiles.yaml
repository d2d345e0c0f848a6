- when: {env: tiles}
  algo: {name: recurrent_ppo}
  # 15 passes over both test sets, as published.
  eval: {n_episodes: 750, n_episodes_during: 250, n_envs: 250, deterministic: false}
  video: {n_episodes: 16, max_steps: 40}

# A choice is paid for at once, so a short horizon loses little and is far less noisy.
- when: {env: tiles, algo: [recurrent_ppo, ppo]}
  total_timesteps: 5000000
  n_envs: 512
  algo:
    net_arch: [128]
    activation: relu
    n_steps: 16
    batch_size: 1024
    n_epochs: 2
    learning_rate: 6.0e-3
    lr_schedule: linear
    gamma: 0.5
    gae_lambda: 0.8
    normalize_value: false
    ent_coef: 0.01
    vf_coef: 0.05
    max_grad_norm: 2.0

- when: {env: tiles, algo: recurrent_ppo}
  algo: {policy: board_lstm, lstm_hidden_size: 64, enable_critic_lstm: false}

- when: {env: tiles, algo: recurrent_ppo, targets: given}
  algo: {aux_coef: 0.5}
