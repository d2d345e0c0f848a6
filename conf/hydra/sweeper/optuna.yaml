# The name of Hydra's own Optuna sweeper, for commands that were written for it.
defaults:
  - rlfb

n_trials: 20
