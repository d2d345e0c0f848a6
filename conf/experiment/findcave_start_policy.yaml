# @package _global_
# Clone the voxel world's scripted player, as `make start-policy` does.
defaults:
  - override /env: minerl_findcave
  - override /algo: bc
  - override /reward: env

eval: {seed: 1}
