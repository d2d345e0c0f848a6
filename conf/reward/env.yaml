# The env's own reward.
name: env
normalize: false # divide by the running deviation of the discounted return, and clip to -10..10
