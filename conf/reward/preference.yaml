# A reward learned from comparisons of clips. `rlfb list` shows the choices; each takes options in its _kwargs.
name: preference

labels: null # earlier labels to start from: a run or study folder, a label store, or an exported file
demonstrations: null # a file or folder of them, whose clips count as preferred to the start policy's
n_episodes: null # use only the first so many of those
action_scale: auto # where auto finds it in doubt: unit if their actions are -1..1, or env
n_demonstration_pairs: 200
n_queries: 500 # new ones
n_rounds: 10
initial_fraction: 0.1 # of the queries, asked in the first round
schedule: constant # sizes of the later rounds: constant, hyperbolic or inverse_quadratic
first_round_step: 2000 # the policy does not train before it; at most a quarter of the run
last_round_at: 0.7 # share of the run; the rounds between are evenly spaced

window: 10000 # clips come from this many recent env steps
fragment_length: 25
fragmenter: random
fragmenter_kwargs: {}
query: uniform
query_kwargs: {}
teacher: oracle
teacher_kwargs: {}

net: standard
net_kwargs: {}
inputs: [obs, action] # and next_obs, if you add it
ensemble_size: 3
hidden_sizes: [64, 64]
squash: true # tanh on each member's output
normalize: true # scale the reward on the labelled steps, after each round

loss: bradley_terry
loss_kwargs: {}
epochs: 20 # over all labels, each round
initial_epoch_multiplier: 3
batch_size: 32 # pairs
learning_rate: 1.0e-3
weight_decay: 0.0
