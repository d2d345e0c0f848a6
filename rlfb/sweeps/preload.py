"""What the fork server does once, so that no job has to. Not plugins: one could start CUDA, which cannot fork."""

import gc
from contextlib import suppress
from importlib import import_module

from rlfb import registry
from rlfb.config import presets
from rlfb.config.resolve import parse
from rlfb.wandb_account import quieten

# torch imports its compiler when the first optimiser is made.
_MODULES = (
    "rlfb.cli",
    "rlfb.sweeps.launcher",
    "rlfb.sweeps.job",
    "rlfb.training.run",
    "torch._dynamo",
    "numba",
    "wandb",
)

gc.disable()
quieten()
for _module in _MODULES:
    import_module(_module)
with suppress(ImportError):
    import_module("pandas")  # if it is installed, W&B imports it to store a summary
for _kind in ("algo", "reward"):
    for _component in registry.COMPONENTS[_kind].values():
        _component.defaults  # noqa: B018
presets.shipped("default", {"presets": "shipped"})
parse(["a=b", "++a.b=0.5", "a.b=[1,2]", "a/b='c d'"])  # the parser builds its tables as it meets each form
gc.freeze()
gc.enable()
