# An Atari game: grey, shrunk and stacked frames, in whole games with raw scores.
name: atari
id: null # such as ALE/Pong-v5, with sticky actions, or PongNoFrameskip-v4, without
kwargs: {} # for gymnasium.make, such as repeat_action_probability or full_action_space
frame_skip: 4 # each action lasts this many frames, and the last two are pooled
frame_stack: 4
screen_size: 84
noop_max: 30 # a game starts after up to this many idle frames
episode_per_life: false # in training, a lost life ends the episode and the game goes on; evaluation plays whole games
press_fire: false # begin each life with the actions 1 and 2, if the game has FIRE
wrappers: [] # around all of that; as for env=gym
max_episode_steps: 27000 # half an hour of play
fixed_horizon: false
true_reward: true
noisy_tv: null # a screen in the lower right quarter: image, noise, or switched by an action, image_action, noise_action
tv_pictures: 30
tv_action: null # the one that switches it; null is the last
