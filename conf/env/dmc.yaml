# A task of the DeepMind Control Suite. Its observations are joined into one vector.
name: dmc
id: null # DOMAIN-TASK, such as walker-walk or ball_in_cup-catch
kwargs: {} # for the task's function in dm_control.suite
action_repeat: 1 # each action lasts this many of the suite's steps, whose rewards are summed
camera: 0 # for videos and for people who label
wrappers: [] # as for env=gym
max_episode_steps: null # null is 1,000 of the suite's steps
fixed_horizon: false
true_reward: true
