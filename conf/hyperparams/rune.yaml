# RUNE (Liang et al., 2022): PEBBLE, with a fading bonus where the reward models disagree.
defaults: [pebble, _self_]
reward: {uncertainty_bonus: 0.05, uncertainty_decay: 1.0e-5}
