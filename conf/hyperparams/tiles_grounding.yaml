# Kumar et al. (NeurIPS 2022), hyperparams_grounding.pkl, with the published network. Choose an env.grounding too.
total_timesteps: 1000000
n_envs: 1
env: {name: tiles}
algo:
  name: recurrent_ppo
  policy: board_lstm
  lstm_hidden_size: 120
  n_lstm_layers: 1
  enable_critic_lstm: false
  shared_lstm: false
  net_arch: [64, 64]
  activation: tanh
  n_steps: 8
  batch_size: 256
  sequence_length: null
  n_epochs: 5
  gamma: 0.9
  gae_lambda: 0.95
  learning_rate: 0.00037602139688759954
  lr_schedule: linear
  clip_range: 0.3
  normalize_value: false
  ent_coef: 1.456739745834431e-06
  vf_coef: 0.016291308671452426
  max_grad_norm: 0.6
  aux_coef: 0.49486628172692204
