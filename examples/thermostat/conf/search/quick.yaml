# Tune the learning rate and the clips' length: rlfb train -m -cd conf experiment=comfort search=quick
n_trials: 6
confirm_trials: 1
params:
  algo.learning_rate: tag(log, interval(3e-4, 1e-2))
  reward.fragment_length: choice(2, 4, 8)
