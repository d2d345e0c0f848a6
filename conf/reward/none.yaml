# Zero on every step: the control for a bonus, in an env without a reward.
name: none
