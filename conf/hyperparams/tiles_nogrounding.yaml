# Kumar et al. (NeurIPS 2022), hyperparams_nogrounding.pkl, with the published network.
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
  activation: tanh # the file says relu, but the script drops that
  n_steps: 2048
  batch_size: 16
  sequence_length: null
  n_epochs: 10
  gamma: 0.9
  gae_lambda: 0.8
  learning_rate: 0.000516501127608824
  lr_schedule: linear
  clip_range: 0.3
  normalize_value: false
  ent_coef: 1.3907040969867368e-05
  vf_coef: 0.000914363114546804
  max_grad_norm: 2.0
  aux_coef: 0.0
