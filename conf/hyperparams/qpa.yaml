# QPA (Hu et al., 2024): PEBBLE, with queries and half of the replay from the last 10 episodes, and crops.
defaults: [pebble, _self_]
algo: {recent_share: 0.5, recent_steps: 10000}
reward:
  n_queries: 100
  window: 10000
  query: uniform
  ensemble_size: 1
  crop_shares: [0.7, 0.9] # 35 to 45 of 50 steps
  n_crops: 20
