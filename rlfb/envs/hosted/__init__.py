"""Engines that are processes of their own, which rlfb watches, restarts and cleans up."""
