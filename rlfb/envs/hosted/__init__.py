"""Engines that run under another interpreter, each in a process that is watched and cleaned up."""
