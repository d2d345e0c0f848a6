# Imitate demonstrations, and learn a reward that other runs can use. The keys are those of gail.yaml.
name: airl
demonstrations: null
n_episodes: null
action_scale: auto
inputs: auto
net: standard
net_kwargs: {}
hidden_sizes: [64, 64]
first_round_step: 1000
round_steps: null
window: null
n_updates: 1
batch_size: 128
learning_rate: 1.0e-3
gradient_penalty: 0.05
epsilon: 0.0
absorbing: true
expert_share: 0.25
shaped: false # pay the agent g + gamma h' - h, not just the reward g that is saved
