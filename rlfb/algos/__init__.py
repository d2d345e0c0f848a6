"""Stable-Baselines3's algorithms, fed by rlfb's rewards, and behaviour cloning."""
