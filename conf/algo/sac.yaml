# Soft actor-critic. Names and meanings are Stable-Baselines3's unless explained.
name: sac
init: null # a run folder or a checkpoint file, whose policy this run starts from
learning_rate: 1.0e-3
lr_schedule: constant # or linear: down to 0 over the run
buffer_size: 1000000
recent_share: 0.0 # of each batch, drawn from the newest recent_steps env steps
recent_steps: 10000
learning_starts: 1000
batch_size: 256
train_freq: 1 # vector steps
gradient_steps: 4
gamma: 0.99
n_steps: 1 # steps of reward in each target
tau: 0.01
net_arch: [128, 128]
activation: relu
normalize_observations: false # by running mean and deviation; never images
ent_coef: auto_0.2
target_entropy: auto
target_update_interval: 1
