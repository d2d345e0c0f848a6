"""Plain data and its file formats; everything else builds on these."""
