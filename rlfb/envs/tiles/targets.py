"""What a grounded agent learns to predict: for each annotated board, one or more vectors that describe all of it."""

import re
import unicodedata
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np

from rlfb.data.tables import Row, read_table
from rlfb.envs.tiles import files
from rlfb.envs.tiles.boards import ALL_TILES, FEWEST_RED, N_TILES, SIDE, Prior, to_tiles
from rlfb.envs.tiles.embedding import embed
from rlfb.envs.tiles.generated import N_ANNOTATED
from rlfb.errors import ConfigError, RlfbError

Variant = Literal["none", "auto", "program_pen_library", "program_pen_nolibrary", "human", "synth", "text"]
PROGRAM_KEYS = {"program_pen_library": "library", "program_pen_nolibrary": "no_library"}


class Targets:
    """Vector i describes `boards[i]`. The vectors are made when training first needs them."""

    def __init__(self, boards: np.ndarray, make: Callable[[], np.ndarray], texts: list[str] | None = None) -> None:
        self.boards, self.texts, self._make = boards, texts or [], make
        self._order, self._counts = np.argsort(boards, kind="stable"), np.bincount(boards, minlength=ALL_TILES + 1)
        self._offsets = self._counts.cumsum() - self._counts

    @cached_property
    def _vectors(self) -> np.ndarray:
        return self._make()[self._order].astype(np.float32)

    def draw(self, boards: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """One vector for each board, chosen by a number in [0, 1); all -1 for a board that has none."""
        counts = self._counts[boards]
        vectors = self._vectors.take(self._offsets[boards] + (shares * counts).astype(int), 0, mode="clip")
        vectors[counts == 0] = -1
        return vectors


def synthetic_description(board: int) -> str:
    """Tile by tile, with no abstraction."""
    places = [divmod(tile, SIDE) for tile in range(N_TILES) if board >> tile & 1]
    return f"The red tiles are in {', '.join(f'row {row + 1} column {column + 1}' for row, column in places)}."


def _board_of(row: Row) -> int:
    digits = re.sub(r"[\s/|'_-]", "", row.cells["board"])
    if not re.fullmatch(f"[01]{{{N_TILES}}}", digits) or digits.count("1") < FEWEST_RED:
        raise ConfigError(
            f"{row.where}: board is {row.cells['board']!r}, but should be four rows of 0 (white) and 1 (red), with at "
            "least two red tiles, such as 1111/0000/1111/0000."
        )
    return int(digits[::-1], 2)


def read_own_descriptions(path: Path) -> list[tuple[int, str]]:
    files.check_file(path)
    try:
        rows = read_table(path, ["board", "description"])
    except RlfbError as error:
        raise ConfigError(str(error)) from error
    for row in rows:
        if not row.cells["description"]:
            raise ConfigError(f"{row.where}: the description is empty.")
        if row.overflows:
            raise ConfigError(f"{row.where} has more cells than the header. Put a description with commas in quotes.")
    if not rows:
        raise ConfigError(f"{path} has no descriptions.")
    return [(_board_of(row), row.text("description")) for row in rows]


def _from_texts(described: list[tuple[int, str]], model: str) -> Targets:
    texts = [" ".join(unicodedata.normalize("NFC", text).split()) for _, text in described]
    return Targets(np.array([board for board, _ in described]), partial(embed, texts, model), texts)


def load_targets(variant: Variant, folder: Path | None, prior: Prior, descriptions: str | None, model: str) -> Targets:
    if descriptions:
        return _from_texts(read_own_descriptions(Path(descriptions)), model)
    boards = files.read_boards(folder / files.ANNOTATED) if folder else prior.most_frequent(N_ANNOTATED)
    if variant == "auto":
        return Targets(boards, partial(to_tiles, boards))
    if variant == "synth":
        return _from_texts([(board, synthetic_description(board)) for board in boards.tolist()], model)
    if folder is None:
        raise ConfigError(
            f"env.grounding={variant} needs the authors' data in env.data_dir. auto, synth and text do not."
        )
    if variant == "human":
        lists = files.read_descriptions(folder / files.DESCRIPTIONS, len(boards))
        return _from_texts([(board, text) for board, texts in zip(boards, lists, strict=True) for text in texts], model)
    return Targets(boards, files.read_array(folder / files.PROGRAMS, (len(boards), None), PROGRAM_KEYS[variant]).copy)
