# Behaviour cloning. total_timesteps counts the demonstrator's steps.
name: bc
demonstrator: scripted # the env's scripted player, or a run folder whose policy plays
demonstrations: null # or instead, a file or folder of stored ones, read as often as total_timesteps takes
n_episodes: null # use only the first so many of those
action_scale: auto # where auto finds it in doubt: unit if their actions are -1..1, or env
init: null # a run folder or a checkpoint file, whose policy this run starts from
learning_rate: 1.0e-3
lr_schedule: linear
n_steps: 64 # per env, between two bouts of training
gradient_steps: 32 # per bout
batch_size: 256 # sequences
sequence_length: 1 # a policy with memory starts each sequence with none
buffer_size: 100000
max_grad_norm: 5.0
weight_decay: 0.0
target_coef: 0.0 # weight of predicting the env's targets from the image encoder's output
normalize_observations: false
policy: standard # or vpt, or a registered one
net_arch: [64, 64] # this and the next two are for the standard policy
activation: tanh
log_std_init: 0.0
model: null # VPT: a .model file, or voxel for the one that ships with rlfb
weights: null # VPT: a .weights file, or voxel; null starts from random weights
keys: null # VPT: the buttons that it may press; null is all
