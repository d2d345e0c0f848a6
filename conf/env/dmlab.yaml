# DeepMind Lab, which you build yourself. A null is the scenario's own value.
name: dmlab
scenario: sparse # verysparse, sparseplusdoors, dense1, dense2, noreward, norewardnofire, or any level's name
action_set: null # default, nofire, defaultwithidle, withidle, small or smallwithback
frame_size: [84, 84] # the height and width that the policy sees; the camera has 120 x 160
frame_skip: 4 # frames per step, at 60 a second
episode_seconds: null
maze_size: null # odd
room_count: null
end_on_respawn: false # true ends an episode at the first goal
options: {} # more settings for the engine or the level's script, by their own names
cell_size: 30 # in map units, for coverage and the grid oracle
noisy_tv: null # a screen in the lower right quarter: image, noise, or switched by an action, image_action, noise_action
tv_pictures: 30
tv_action: null # the one that switches it; null is the last
renderer: software # or hardware, on a GPU
python: null # an interpreter that has deepmind_lab; null is rlfb's own
step_timeout: 60 # seconds, after which an engine counts as hung
reset_timeout: 600
retries: 3 # restarts in a row, before the run fails
