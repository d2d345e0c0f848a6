"""`rlfb export`: a run's VPT policy, as files that OpenAI's own agent loads."""

import tempfile
from pathlib import Path

import torch

from rlfb.data.files import default_place
from rlfb.errors import ConfigError, RlfbError
from rlfb.policies.vpt.actor import VPTActor
from rlfb.policies.vpt.files import write_vpt
from rlfb.training.stored import load_policy


def export_vpt(run: str, checkpoint: str, out: Path | None) -> list[Path]:
    """Writes `out` and a `.model` beside it. OpenAI's network has no place for the `ESC` head, so that is left out."""
    if out and out.suffix != ".weights":
        raise ConfigError(f"--out {out} must end in .weights.")
    if out and (taken := [path for path in (out, out.with_suffix(".model")) if path.exists()]):
        raise RlfbError(f"{taken[0]} exists already. Choose another --out.")
    if not isinstance(actor := load_policy(run, checkpoint).actor, VPTActor):
        raise RlfbError(f"{run} has a {actor.spec['name']} policy, but only a VPT policy can be exported.")
    out = out or default_place((folder := Path(run).expanduser()) / "export", folder) / f"{checkpoint}.weights"
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        actor.export(Path(scratch))
        state = torch.load(Path(scratch, "policy.weights"), weights_only=True)
    write_vpt(out, actor.architecture, {key: value for key, value in state.items() if not key.startswith("esc_head.")})
    return [out.with_suffix(".model"), out]
