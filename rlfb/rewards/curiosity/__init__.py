"""Rewards for exploring."""
