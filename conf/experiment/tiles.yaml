# @package _global_
# The tile-revealing task: add env.data_dir=DIR for the authors' boards, and env.grounding=VARIANT.
defaults:
  - override /env: tiles
  - override /reward: env
