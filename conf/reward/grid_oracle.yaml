# A privileged baseline for curiosity: it reads the agent's true position.
name: grid_oracle
scale: 1.0 # paid for each cell that is new to the episode
cell_size: null # null is the env's, which coverage is measured in
