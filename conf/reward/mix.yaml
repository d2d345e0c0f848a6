# A weighted sum: reward=mix reward.weights='{env:1,preference:0.5}' reward.preference.n_queries=100
name: mix
weights: {}
offset: 0.0 # added on every step
