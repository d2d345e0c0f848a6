# The Karlsruhe BASALT team's preference_based_RL.py. Its budgets are a smoke test: its authors
# advise total_timesteps=1000000 reward.n_queries=5000.
- when:
    env: &basalt [minerl_findcave, minerl_waterfall, minerl_animalpen, minerl_buildhouse]
    algo: ppo
    reward: preference
  seed: 0
  total_timesteps: 500
  n_envs: 1
  env: {max_episode_steps: 20}
  algo:
    trainable: [net.lastlayer, pi_head, value_head]
    n_steps: 512
    batch_size: 32
    n_epochs: 10
    learning_rate: 3.0e-4
    lr_schedule: constant
    gamma: 0.99
    gae_lambda: 0.95
    clip_range: 0.2
    ent_coef: 0.0
    vf_coef: 0.5
    max_grad_norm: 0.5
    kl_coef: 0.0
  reward:
    n_queries: 10
    n_rounds: 6
    initial_fraction: 0.1
    schedule: hyperbolic
    first_round_step: 100
    last_round_at: 0.85
    fragmenter: episode_end
    fragment_length: 10
    query: uniform
    net: imitation_cnn
    inputs: [obs]
    ensemble_size: 1
    hidden_sizes: [32, 32]
    squash: false
    normalize: true
    epochs: 3
    initial_epoch_multiplier: 1
    batch_size: 32
    learning_rate: 1.0e-3
    weight_decay: 0.0
    sparsity: 0.0
    min_updates: 0
    refit: false

- when: {env: *basalt, algo: ppo, reward: preference, teacher: pref_collect}
  reward:
    teacher_kwargs: {url: "http://127.0.0.1:8000", video_dir: /home/aicrowd/pref-collect/videofiles}
