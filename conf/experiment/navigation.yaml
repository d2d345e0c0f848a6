# @package _global_
# The navigation study: condition=VR, 2D_TD, 2D_FPV or BL, with reward.model_dir=DIR or simulated teachers.
defaults:
  - override /env: navigation
  - override /reward: balanced

condition: BL
reward:
  model: ${condition}
  tastes: {VR: roomy, 2D_TD: direct, 2D_FPV: smooth} # arbitrary: they say nothing about VR or screens
