# The intrinsic curiosity module: a bonus for steps whose outcome is mispredicted. It is the bonus alone; to add the
# task's reward: reward=mix reward.weights='{env:1,icm:0.1}'
name: icm
curiosity_strength: 0.01 # the bonus is this times the forward model's error, and at most 1
normalize: true # errors are in units of their recent mean, so that curiosity_strength is the mean bonus
normalize_observations: true # standardise every pixel and number; false only divides pixels by 255
forward_inverse_ratio: 0.2 # the forward loss's share of the loss; the inverse loss has the rest
random_state_predictor: false # keep the encoder at its random weights
# A number (published: 10) trains ICM as part of PPO's loss, with this weight. null uses the optimiser below.
curiosity_loss_strength: null
learning_rate: 1.0e-3
batch_size: 64
update_proportion: 0.25 # steps trained on, for each step collected
