"""Rebuild the start policy that ships with rlfb: `make start-policy`. Arguments are further overrides."""

import sys

import torch

import rlfb
from rlfb.policies.vpt.files import PRETRAINED

if __name__ == "__main__":
    result = rlfb.train(["experiment=findcave_start_policy", *sys.argv[1:]])
    if result.status != "completed":
        sys.exit(1)
    weights = torch.load(result.path / "policy.weights", weights_only=True)
    torch.save({name: tensor.half() for name, tensor in weights.items()}, PRETRAINED / "voxel.weights")
    print(f"Wrote {PRETRAINED / 'voxel.weights'}")
