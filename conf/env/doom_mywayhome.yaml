# ViZDoom's MyWayHome. The actions are idle, forward, left and right.
name: doom_mywayhome
scenario: no_reward # has no goal; or dense (17 starts), sparse (one far start), very_sparse (the farthest)
frame_size: [30, 40] # the height and width that the policy sees; the camera has 120 x 160
frame_skip: 4 # tics per step
max_episode_steps: 525
cell_size: 30 # in map units, for coverage and the grid oracle
noisy_tv: null # or image, noise: new at each step; image_action, noise_action: the agent switches it
tv_pictures: 30
tv_action: 0 # the action that switches it: idle
step_timeout: 60 # seconds, after which an engine counts as hung
reset_timeout: 600
retries: 3 # restarts in a row, before the run fails
