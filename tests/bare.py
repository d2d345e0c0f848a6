"""As `helpers`, but from the components' own defaults: no Hydra and no presets, which cost more than a small run."""

from contextlib import ExitStack, contextmanager

from helpers import QUICK

from rlfb.config.resolve import parse
from rlfb.config.schema import GROUPS
from rlfb.config.validate import validate
from rlfb.data.folder import RunFolder
from rlfb.data.nested import merged, unflatten
from rlfb.training.assemble import assemble
from rlfb.training.run import run


def checked(overrides):
    typed = parse(f"{QUICK} env=gym algo=ppo reward=env {overrides}".split())
    return validate(
        merged(*(unflatten({o.key_or_group + ".name" * (o.key_or_group in GROUPS): o.value()}) for o in typed))
    )


def train(folder, overrides):
    folder.mkdir(parents=True, exist_ok=True)
    return run(checked(overrides), RunFolder(folder), overrides.split())


@contextmanager
def assembled(folder, overrides):
    with ExitStack() as cleanup:
        yield assemble(checked(f"device=cpu {overrides}"), folder, cleanup)
