"""Rewards learned from demonstrations, by a discriminator: GAIL and AIRL."""
