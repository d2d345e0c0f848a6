# PrefPPO, with B-Pref's values for walker-walk: PEBBLE's reward under PPO. rlfb's PPO has no gSDE.
defaults: [pebble, _self_]
total_timesteps: 4000000
n_envs: 32
reward: {first_round_step: 32000, last_round_at: 0.08}
algo: null
presets:
  - when: {}
    algo:
      name: ppo
      n_steps: 500
      batch_size: 64
      n_epochs: 20
      learning_rate: 5.0e-5
      lr_schedule: constant
      gamma: 0.99
      gae_lambda: 0.92
      clip_range: 0.4
      ent_coef: 0.0
      net_arch: [256, 256, 256]
      normalize_observations: true
