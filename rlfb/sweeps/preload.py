"""What the fork server imports once, so that no job has to."""

import gc
from importlib import import_module

from rlfb import registry
from rlfb.wandb_account import quieten

quieten()
# torch imports its compiler when the first optimiser is made.
for _module in ("rlfb.sweeps.launcher", "rlfb.sweeps.job", "rlfb.training.run", "torch._dynamo", "numba", "wandb"):
    import_module(_module)
for _kind in ("algo", "reward"):
    for _component in registry.COMPONENTS[_kind].values():
        _component.factory  # noqa: B018
gc.freeze()
