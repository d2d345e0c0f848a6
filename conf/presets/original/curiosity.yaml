# Savinov et al. (ICLR 2019). A bonus has its published scale, so the published sum is a mix with weights of 1.
# Their code has no ViZDoom, which takes DeepMind Lab's values here. Atari and ICM have the script's defaults.
- when: &published
    env: [dmlab, doom_mywayhome, atari, ant]
    algo: [ppo, recurrent_ppo]
    reward: [none, env, icm, grid_oracle, episodic_curiosity]
  total_timesteps: 20000000
  n_envs: 12
  algo:
    n_steps: 256
    batch_size: 768 # with an LSTM, the whole rollouts of three envs
    sequence_length: null
    n_epochs: 4
    gamma: 0.99
    gae_lambda: 0.95
    bootstrap_time_limit: false
    ent_coef: 0.01
    learning_rate: 2.5e-4
    lr_schedule: linear
    adam_epsilon: 1.0e-5
    max_grad_norm: 0.5
    clip_range: 0.1
    clip_schedule: linear
    clip_value: true
    vf_coef: 0.25
    normalize_value: false
    normalize_observations: false
    log_std_init: 0.0
  eval: {every: 76800, n_episodes: 12, n_episodes_during: 12, n_envs: 12, deterministic: false, validation_seed: 1}
  video: {every: 76800}
  checkpoint: {every: 614400}

- when: {<<: *published, algo: ppo}
  algo: {policy: cnn}

- when: {<<: *published, algo: recurrent_ppo}
  algo: {lstm_form: baselines, lstm_hidden_size: 256, net_arch: []}

- when: {<<: *published, reward: env}
  reward: {normalize: false}

- when: {<<: *published, env: doom_mywayhome}
  env: {frame_size: [84, 84]}

- when: {<<: *published, env: atari}
  total_timesteps: 10000000
  env: {episode_per_life: true, press_fire: true}

# The methods. A mix that has the env's reward matches the first too, so the others come after it.
- when: &mazes {<<: *published, env: [dmlab, doom_mywayhome]}
  algo: {ent_coef: 0.00109411, learning_rate: 1.93070e-4}

# The script multiplies the loss by 20, which under Adam is the same as dividing its clip and epsilon by 20.
- when: {<<: *published, reward: icm}
  algo: {ent_coef: 0.01, learning_rate: 2.5e-4, max_grad_norm: 0.025, adam_epsilon: 5.0e-7}
  reward:
    curiosity_strength: 0.01
    curiosity_loss_strength: 10.0
    forward_inverse_ratio: 0.2
    normalize: false
    normalize_observations: false

- when: {<<: *mazes, reward: grid_oracle}
  algo: {ent_coef: 0.00661169, learning_rate: 2.5e-4}
  reward: {scale: 0.0524691}

# ECO. The script trains on 720,000 frames at once, which take 41 GB; here it is as many epochs over each 12,600.
- when: &episodic {<<: *published, reward: episodic_curiosity}
  reward:
    scale: 0.0301724
    additive: 0.0
    memory_size: 200
    aggregation: percentile
    replacement: random
    threshold: 0.5
    encoder: resnet18
    embedding_size: 512
    comparator: mlp
    comparator_arch: [512, 512, 512, 512]
    weight_decay: 1.0e-4
    batch_size: 64
    k: 5
    gap: 25
    pairs: stride_5
    training: online
    warmup_steps: 720000
    buffer_steps: 12600
    epochs: 10
    learning_rate: 1.0e-3

# EC, with reward.training=offline. Its 200,000 batches are about 20 epochs over the pairs of 2.5M steps.
- when: {<<: *episodic, training: offline}
  reward: {pairs: disjoint, warmup_steps: 2500000, epochs: 20, learning_rate: 1.0e-4}

- when: {<<: *mazes, reward: episodic_curiosity}
  algo: {ent_coef: 0.00205353, learning_rate: 2.5e-4}
  reward: {source: camera}

- when: {<<: *mazes, reward: episodic_curiosity, env.scenario: [noreward, norewardnofire, no_reward]}
  reward: {replacement: fifo}

- when: {<<: *episodic, env: atari} # a negative bonus would pay the agent to lose a life
  reward: {additive: 0.5}

- when: {<<: *published, env: ant}
  env: {camera_size: [120, 160]}
  algo: {n_epochs: 10, ent_coef: 8.0e-6, learning_rate: 3.0e-4, lr_schedule: constant, clip_range: 0.2, clip_schedule: constant}
  eval: {validation_seed: null}

- when: {<<: *published, env: ant, algo: ppo}
  algo: {policy: mlp}

- when: {<<: *episodic, env: ant}
  algo: {ent_coef: 2.23872e-5, learning_rate: 7.49894e-5}
  reward: {scale: 1.0, additive: 0.5, memory_size: 1000, aggregation: nth_largest, threshold: 1.0}
