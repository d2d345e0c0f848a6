"""Assembling a run, and everything it writes."""
