"""`rlfb label` and `rlfb study`."""

import math
import shlex
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from rlfb.data import labels
from rlfb.data.clips import REPLAY_SEED, REPLAY_VIDEO
from rlfb.data.files import default_place
from rlfb.data.folder import RANKINGS, RunFolder
from rlfb.data.identity import digest
from rlfb.data.labels import LabelStore
from rlfb.errors import ConfigError, RlfbError
from rlfb.labelling.address import Address

PAIRS_PER_MEETING = 20


def _ranking(folders: Sequence[Path], out: Path | None, n_pairs: int | None, trust: bool) -> Path:
    """The same runs, at the same steps, lead to the same ranking, in whatever order they are named."""
    runs = sorted((str(run.about().get("id")), run.read_result().env_steps) for run in map(RunFolder, folders))
    name = digest([runs, n_pairs])[:10]
    places = [default_place(folder / RANKINGS / name, folder) for folder in folders if not out]
    out = out or next((place for place in places if place.exists()), places[0])
    if (out / labels.FILE_NAME).exists():
        with closing(LabelStore(out / labels.FILE_NAME)) as store:
            if store.about().get("of") == name:
                return out
    from rlfb.labelling.fixed_pairs import build_pairs

    n_pairs = n_pairs or PAIRS_PER_MEETING * min(math.comb(len(folders), 2), len(folders))
    print(f"Filming {n_pairs} pairs of episodes.", flush=True)
    build_pairs(folders, out, {"kind": "ranking", "of": name}, n_pairs, 0, 0, trust)
    return out


def _finish_filming(store: LabelStore, trust: bool) -> None:
    """For a run that was stopped while it filmed."""
    if (numbers := store.unfilmed()) and {REPLAY_SEED, REPLAY_VIDEO} & store.query(numbers[0]).first.arrays.keys():
        from rlfb.config.stored import open_stored
        from rlfb.labelling.camera import Camera

        print(f"Filming {len(numbers)} pairs.", flush=True)
        folder = RunFolder(store.path.parent)
        task = open_stored(folder.read_config(), folder.path, trust, for_training=False).task
        with closing(Camera(task, list(store.about()["conditions"].values()))) as camera:
            camera.film_all(store)


def label(folders: Sequence[Path], out: Path | None, n_pairs: int | None, host: str, port: int, trust: bool) -> None:
    from rlfb.labelling.server import serve

    if len(folders) == 1 and (out or n_pairs):
        raise ConfigError("--out and --pairs are for ranking several runs.")
    address = Address(host, port)
    source = folders[0] if len(folders) == 1 else _ranking(folders, out, n_pairs, trust)
    if not (path := labels.store_path(source)).is_file():
        raise RlfbError(f"{source} has no {labels.FILE_NAME}. To rank runs by eye, name two or more.")
    with closing(LabelStore(path)) as store:
        if "conditions" not in (about := store.about()):
            raise RlfbError(f"{source} has no clips to watch: only a run with reward.teacher=human keeps them.")
        _finish_filming(store, trust)
        is_run, folder = "kind" not in about, shlex.quote(str(path.parent))
        told = (
            f"{len(store) - store.n_answered()} of its {len(store)} pairs are open" if is_run else f"{len(store)} pairs"
        )
    print(f"{path.parent}: {told}.\nLabel at {address.url}\nCtrl-C stops.", flush=True)
    with suppress(KeyboardInterrupt):
        serve(path, address.socket, address.token, is_training=False)
    print(f"\nTo use the answers: rlfb train resume={folder}" if is_run else f"\nFor the results: rlfb report {folder}")


def study(
    folders: Sequence[Path],
    out: Path,
    conditions: Sequence[str],
    instruction: str | None,
    sizes: tuple[int, int],
    seed: int,
    trust: bool,
) -> None:
    """`sizes` are the numbers of pairs and of practice pairs."""
    from rlfb.labelling.fixed_pairs import build_pairs, read_conditions

    facts = {"kind": "study", "conditions": read_conditions(conditions), "instruction": instruction}
    build_pairs(folders, out, facts, *sizes, seed, trust)
    print(f"The study has {sizes[0]} pairs, and {sizes[1]} for practice. To run it: rlfb label {shlex.quote(str(out))}")
