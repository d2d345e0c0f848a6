# `rlfb fit-reward`. Under `reward` go the model's keys of reward=preference, from `net` down. Their defaults are
# those of the model beside the labels if there is one, and otherwise those in reward/preference.yaml.
seed: 0
folds: 5 # each participant, or else each pair, is held out once; 0 skips that
device: cpu
threads: 1
plugins: []
study: # for the navigation study's dataset
  left_out: [27] # participants
  worth: 5.0 # a trajectory's score is its mean reward times this
reward: {}
