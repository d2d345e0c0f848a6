"""The BASALT FindCave task."""
