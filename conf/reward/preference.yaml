# A reward learned from comparisons of clips. `rlfb list` shows the choices; each takes options in its _kwargs.
# The defaults in ../presets/default go on top of these; `--cfg job` shows the result.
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
first_round_step: 2000 # the policy does not train before it, but for novelty; at most a quarter of the run
last_round_at: 0.7 # share of the run; the rounds between are evenly spaced

window: 10000 # clips come from this many recent env steps
fragment_length: 25
fragmenter: random
fragmenter_kwargs: {}
query: uniform
query_kwargs: {}
min_candidates: 0 # a query that chooses has at least so many pairs to choose from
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
min_updates: 0 # epochs are added until a fit has this many minibatches
anneal: false # the learning rate falls to 0 over each fit
stop_accuracy: null # a fit ends after an epoch whose training accuracy is above this
sparsity: 0.0 # weight of a penalty on each input number that the net uses, over the number of labels
crop_shares: null # [shortest, longest]: train on random crops of these shares of a clip
n_crops: 1 # of each pair, in each minibatch
refit: false # start each round's fit from new weights

unlabelled_ratio: 0 # unlabelled pairs for each labelled one in a minibatch; the model labels them itself
pseudo_label_confidence: 0.99 # those on which it is less sure are left out
novelty_neighbour: null # k: until the first round, the reward is the distance to the kth nearest stored state
updates_after_reset: 100 # the critics are then reset, and SAC or TD3 makes this many updates
uncertainty_bonus: 0.0 # times the members' deviation, added to the reward
uncertainty_decay: 1.0e-5 # the share of that weight lost with each env step
