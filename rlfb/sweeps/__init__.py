"""Grids and searches: many jobs from one command."""
