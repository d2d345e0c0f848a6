"""Comparing runs. Reports read run folders and nothing else."""
