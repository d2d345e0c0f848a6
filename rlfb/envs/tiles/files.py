"""Reading the authors' data folder. Nothing in it is unpickled."""

import zipfile
from pathlib import Path

import numpy as np

from rlfb.data.guarded import MAX_BYTES, check_size, read_json, reading
from rlfb.envs.tiles.boards import CONTROL, FEWEST_RED, HUMAN_MADE, SIDE, BoardSets, Prior, TestSet, count, to_masks
from rlfb.errors import ConfigError

PRIOR, COUNTS, ANNOTATED = "gsp_4x4_full.npy", "gsp_4x4_full_probs.npy", "500_gsp_samples.npy"
PROGRAMS, DESCRIPTIONS = "program_embeddings.npz", "human_descriptions.json"


def check_file(path: Path) -> None:
    with reading(path, ConfigError):
        check_size(path)


def read_array(path: Path, shape: tuple[int | None, ...], key: str | None = None) -> np.ndarray:
    """Finite numbers from a .npy file, or with a `key`, a .npz. None in `shape` is any size but 0."""
    check_file(path)
    with reading(f"{path} as NumPy's plain numbers", ConfigError):
        if key is None:
            with path.open("rb") as file:
                array = np.lib.format.read_array(file)
        else:
            with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as member:
                if archive.getinfo(member.name).file_size > MAX_BYTES:
                    raise ValueError("unpacked, it is over the limit of 64 MiB")
                array = np.lib.format.read_array(member)
    if array.ndim != len(shape) or not array.size or any(n not in (None, m) for n, m in zip(shape, array.shape)):  # noqa: B905
        raise ConfigError(f"{path} has the shape {array.shape}, but should have {str(shape).replace('None', 'n')}.")
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ConfigError(f"{path} should hold finite numbers only.")
    return array


def _refuse_any(path: Path, is_bad: np.ndarray, fault: str) -> None:
    if is_bad.any():
        raise ConfigError(f"{path}: entry {np.argwhere(is_bad)[0, 0]} (counting from 0) {fault}.")


def read_boards(path: Path) -> np.ndarray:
    tiles = read_array(path, (None, SIDE, SIDE))
    _refuse_any(path, ~np.isin(tiles, (0, 1)), "has a tile that is neither 0 (white) nor 1 (red)")
    boards = to_masks(tiles)
    _refuse_any(path, boards == 0, "is an empty board")
    _refuse_any(path, count(boards) < FEWEST_RED, "has one red tile, so nothing to find after the start")
    return boards


def _read_test_set(folder: Path, name: str) -> TestSet:
    boards, path = read_boards(folder / f"{name}_sample.npy"), folder / f"{name}_sample_starts.npy"
    places = read_array(path, (len(boards), 2))
    _refuse_any(path, ~np.isin(places, range(SIDE)), "is not a row and a column from 0 to 3")
    starts = places.astype(np.int64) @ [SIDE, 1]
    _refuse_any(path, boards >> starts & 1 == 0, "is a white tile, but a start must be red")
    return TestSet(name, boards, starts)


def read_sets(folder: Path) -> BoardSets:
    if not folder.is_dir():
        raise ConfigError(f"env.data_dir={folder} is not a folder.")
    boards = read_boards(folder / PRIOR)
    counts = read_array(folder / COUNTS, (len(boards),)).astype(float)
    _refuse_any(folder / COUNTS, counts < 0, "is negative")
    main, control = _read_test_set(folder, HUMAN_MADE), _read_test_set(folder, CONTROL)
    prior = Prior(boards[counts > 0], counts[counts > 0]).without(main.boards)
    if not len(prior.boards):
        raise ConfigError(f"{folder / PRIOR} has no board to train on: each is a test board, or counts 0 in {COUNTS}.")
    return BoardSets(prior, main, control)


def read_descriptions(path: Path, n_boards: int) -> list[list[str]]:
    with reading(path, ConfigError):
        lists = read_json(path)
    if not isinstance(lists, list) or len(lists) != n_boards:
        raise ConfigError(f"{path} should be a list with an entry for each of the {n_boards} boards of {ANNOTATED}.")
    is_good = [isinstance(texts, list) and texts and all(isinstance(text, str) for text in texts) for texts in lists]
    _refuse_any(path, np.array([not good for good in is_good]), "should be a list of one or more texts")
    return lists
