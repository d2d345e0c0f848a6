# The MuJoCo ant on a wide floor. The policy feels 27 numbers; a curiosity reward sees a camera on the torso.
name: ant
scenario: no_reward # or forward: Ant's usual reward, for running along x
floor: tiled # 4 m tiles, drawn each episode from 189 pictures; or single (one per episode), fixed (always the same)
start_within: 100 # metres from the middle, along x and y
camera_size: [120, 160] # height and width
max_episode_steps: 1000
cell_size: 5 # in metres, for coverage and the grid oracle
