"""Telling the user what ended a run, where the error itself does not."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlfb.errors import RlfbError
from rlfb.policies.actor import Actor

# By its words, since safetensors and SQLite raise errors of their own, without a number.
_NO_ROOM = ("No space left on device", "quota exceeded", "File too large", "disk is full", "not enough space")


def check_finite(actor: Actor) -> None:
    if not all(parameter.isfinite().all() for parameter in actor.parameters()):
        raise RlfbError("Training diverged: the policy's weights are NaN or infinite. Try a lower algo.learning_rate.")


@contextmanager
def explaining(folder: Path, actor: Actor) -> Iterator[None]:
    """An error inside gives way to a clearer one, if its cause is a full disk or a policy that has diverged."""
    try:
        yield
    except Exception as error:
        if cause := next((words for words in _NO_ROOM if words in str(error)), None):
            raise RlfbError(
                f"There is no room to write in {folder} ({cause}). Its checkpoints are whole. "
                f"Free some space or move the folder, then: rlfb train resume={folder}"
            ) from error
        if actor.device.type == "cpu":  # after an error, CUDA may refuse all work
            check_finite(actor)
        raise
