# Imitate demonstrations: a discriminator learns to tell the expert's steps from the agent's, and pays for the former.
name: gail
demonstrations: null # an .npz or a dataset folder of rlfb or imitation, a Minari dataset, or DI-engine's expert_data.pkl
n_episodes: null # use only the first so many
action_scale: auto # where auto finds it in doubt: unit if the file's actions are -1..1, or env
inputs: auto # any of obs, action and next_obs; auto is [obs, action], or [obs, next_obs] for a file without actions

net: standard # or di_engine, imitation_basic or imitation_cnn
net_kwargs: {}
hidden_sizes: [64, 64]

first_round_step: 1000 # the agent does not learn before this
round_steps: null # env steps between rounds; null is a round after each of the algorithm's rollouts
window: null # the agent's last so many steps are drawn from; null is all that the run keeps
n_updates: 1 # in each round
batch_size: 128 # of the expert's steps, and as many of the agent's
learning_rate: 1.0e-3
gradient_penalty: 1.0
epsilon: 0.0 # added to probabilities before their logarithm; 0 works in logit space
absorbing: true # let what the expert does decide whether ending an episode pays
expert_share: 0.25 # of each batch that SAC, TD3 or DQN replays, where the file has actions and next observations
output: logit # or softplus, which is -log(1 - D); log_d; or constant, the control that pays 1 for every step
