"""Tasks: Gymnasium envs and rlfb's own simulators."""
