# SURF (Park et al., 2022): PEBBLE, with crops and pairs that the model labels itself.
defaults: [pebble, _self_]
reward:
  n_queries: 100
  fragment_length: 60
  crop_shares: [0.75, 0.917] # 45 to 55 of 60 steps
  n_crops: 1
  unlabelled_ratio: 4
  pseudo_label_confidence: 0.99
  epochs: 1000
  stop_accuracy: null
presets:
  - when: {teacher: [oracle, noisy, mistake, skip, equal, myopic, shuffled]}
    reward: {name: preference, teacher_kwargs: {unseen_ends: 5}}
