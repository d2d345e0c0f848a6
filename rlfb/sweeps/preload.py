"""What the fork server does once, so that no job has to. Not plugins: one could start CUDA, which cannot fork."""

from contextlib import suppress
from importlib import import_module

from rlfb import registry
from rlfb.config import presets
from rlfb.config.resolve import parse
from rlfb.imports import importing
from rlfb.wandb_account import quieten

_MODULES = ("rlfb.cli", "rlfb.sweeps.launcher", "rlfb.sweeps.job", "rlfb.training.run", "numba", "wandb")

with importing():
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
