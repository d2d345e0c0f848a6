# Proximal policy optimisation. Names and meanings are Stable-Baselines3's unless explained.
name: ppo
init: null # a run folder or a checkpoint file, whose policy this run starts from
learning_rate: 3.0e-4
lr_schedule: constant # or linear: down to 0 over the run
n_steps: 256
batch_size: 256
n_epochs: 10
gamma: 0.99
gae_lambda: 0.95
clip_range: 0.2
clip_schedule: constant # or linear: down to 0 over the run
clip_value: false # the value loss is the larger of its own and that of a value kept within clip_range of the old one
bootstrap_time_limit: true # false counts nothing after a time limit, as after a termination
normalize_advantage: true
normalize_value: false # standardise value targets; a VPT policy always does
ent_coef: 0.0
vf_coef: 0.5
max_grad_norm: 0.5
adam_epsilon: 1.0e-5
target_kl: null
kl_coef: 0.0 # weight of KL(start policy || policy)
normalize_observations: false # by running mean and deviation; never images
policy: standard # or OpenAI Baselines' cnn or mlp; vpt; or a registered one
net_arch: [64, 64] # this and the next two are for the standard policy
activation: tanh
log_std_init: 0.0
model: null # VPT: a .model file, or voxel for the one that ships with rlfb
weights: null # VPT: a .weights file, or voxel; null starts from random weights
keys: null # VPT: the buttons that it may press; null is all
# VPT: the layers that train. null is net.lastlayer, net.final_ln, pi_head, esc_head and value_head. Deeper ones are
# net.recurrent_layer, net.img_process, or a part of either, such as net.recurrent_layer.blocks.1.
trainable: null
sequence_length: null # with those deeper layers: the most steps that are replayed in one piece; null is n_steps
