# The env's own reward.
name: env
normalize: false # divide by the running deviation of the discounted return, and clip to -10..10
clip: null # train on rewards cut to -clip..clip; true_return is never cut
