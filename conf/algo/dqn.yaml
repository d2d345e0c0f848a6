# Deep Q-learning. Names and meanings are Stable-Baselines3's unless explained.
name: dqn
init: null # a run folder or a checkpoint file, whose policy this run starts from
learning_rate: 1.0e-3
lr_schedule: linear # down to 0 over the run, or constant
buffer_size: 1000000
recent_share: 0.0 # of each batch, drawn from the newest recent_steps env steps
recent_steps: 10000
learning_starts: 1000
batch_size: 256
train_freq: 4 # vector steps
gradient_steps: 8
gamma: 0.99
tau: 1.0
net_arch: [128, 128]
activation: relu
normalize_observations: false # by running mean and deviation; never images
n_steps: 5 # steps of reward in each target
target_update_interval: 256
exploration_fraction: 0.2
exploration_initial_eps: 1.0
exploration_final_eps: 0.04
max_grad_norm: 10.0
