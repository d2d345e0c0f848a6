"""The tile-revealing task of Kumar et al. (NeurIPS 2022)."""
