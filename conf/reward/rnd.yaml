# Random network distillation: a bonus for observations unlike those seen so far. It is the bonus alone; to add the
# task's reward: reward=mix reward.weights='{env:1,rnd:0.1}'
name: rnd
scale: 0.01 # the bonus is this times the predictor's error, and at most 1
normalize: true # errors are in units of their recent mean, so that scale is the mean bonus
normalize_observations: true # standardise every pixel and number; false only divides pixels by 255
learning_rate: 1.0e-3
batch_size: 64
update_proportion: 0.25 # steps trained on, for each step collected
