"""Rewards learned from comparisons of clips."""
