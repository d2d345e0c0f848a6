# A TurtleBot crosses a furnished room, past a person. Metres, seconds and radians.
name: navigation
max_episode_steps: 500
step_seconds: 0.2
max_wheel_speed: 0.57 # inferred from iGibson's default limit; 1.4 or more is no limit
positive_turns_right: true # inferred from iGibson's wheel order
person_radius: 0.15
goal_radius: 0.36
n_boxes: 4
n_pillars: 4
n_rays: 720
n_bins: 60 # each is the least of n_rays / n_bins rays
lidar_range: 6.0
goal_reward: 20.0
collision_reward: -10.0
timeout_reward: -1.0
step_reward: -0.001
revisit_reward: -2.0 # for being in a cell that was first entered more than revisit_steps ago
revisit_steps: 5
revisit_cell: 0.01
jerk_reward: -0.0005 # times the squared jerk of the actions, as a share of the largest possible
