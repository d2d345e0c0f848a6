# Any Gymnasium env.
name: gym
id: null # such as Pendulum-v1, or module:Id for your own
kwargs: {} # for gymnasium.make
wrappers: [] # innermost first: a name in gymnasium.wrappers, an import path, or {_target_: either, **arguments}
max_episode_steps: null # null keeps the env's own limit
fixed_horizon: false # after a termination, idle without reward until the limit
true_reward: true # false if the env's reward means nothing
cell_size: null # for coverage and the grid oracle, if the env puts its position in info["position"]
noisy_tv: null # a screen in the lower right quarter: image, noise, or switched by an action, image_action, noise_action
tv_pictures: 30
tv_action: null # the one that switches it; null is the last
