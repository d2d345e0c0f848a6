"""The label store: every pair that was asked about, and its answer, in one SQLite file."""

import json
import sqlite3
import zlib
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load, save

from rlfb.data.clips import Choice, Clip, Query
from rlfb.errors import RlfbError, check_version

FORMAT_VERSION = 1
FILE_NAME = "labels.sqlite"
MAX_CLIP_BYTES = 2**29

_SCHEMA = f"""
BEGIN;
CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE queries (id INTEGER PRIMARY KEY, env_steps INTEGER NOT NULL);
CREATE TABLE clips (
    query_id INTEGER NOT NULL REFERENCES queries, side INTEGER NOT NULL, arrays BLOB NOT NULL,
    PRIMARY KEY (query_id, side)
);
CREATE TABLE answers (
    query_id INTEGER PRIMARY KEY REFERENCES queries,
    choice TEXT NOT NULL CHECK (choice IN ('first', 'second', 'tie', 'skip')),
    teacher TEXT NOT NULL, simulated INTEGER NOT NULL, answered_at TEXT NOT NULL
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class LabelStore:
    """Queries are numbered from 0 in the order they were asked. Each write is on disk when it returns."""

    def __init__(self, path: str | Path, about: dict[str, Any] | None = None) -> None:
        """Open a store, or with `about` (facts such as the env's spaces) create it if it is not there."""
        self.path = Path(path)
        try:
            self._db = sqlite3.connect(f"{self.path.resolve().as_uri()}?mode={'rwc' if about else 'rw'}", 30, uri=True)
            self._db.execute("PRAGMA foreign_keys = ON")
            if about and not self._db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                self._db.executescript(_SCHEMA)
            check_version(path, self._db.execute("PRAGMA user_version").fetchone()[0], FORMAT_VERSION)
            self._write(
                "INSERT OR IGNORE INTO about VALUES (?, ?)", [(k, json.dumps(v)) for k, v in (about or {}).items()]
            )
        except sqlite3.Error as error:
            raise RlfbError(f"Cannot open the label store {path}: {error}") from error

    def _write(self, statement: str, rows: list[tuple[Any, ...]]) -> None:
        with self._db:
            self._db.executemany(statement, rows)

    def __len__(self) -> int:
        return self._db.execute("SELECT count(*) FROM queries").fetchone()[0]

    def about(self) -> dict[str, Any]:
        return {key: json.loads(value) for key, value in self._db.execute("SELECT key, value FROM about")}

    def ask(self, pairs: Iterable[tuple[Clip, Clip]], env_steps: int) -> None:
        """Add all of these pairs, or none."""
        with self._db:
            for number, pair in enumerate(pairs, start=len(self)):
                self._db.execute("INSERT INTO queries VALUES (?, ?)", (number, env_steps))
                for side, clip in enumerate(pair):
                    if len(data := save(clip.arrays)) > MAX_CLIP_BYTES:
                        raise RlfbError(
                            "A clip is over the label store's limit of 512 MiB. Lower reward.fragment_length."
                        )
                    self._db.execute("INSERT INTO clips VALUES (?, ?, ?)", (number, side, zlib.compress(data, 1)))

    def answer(self, answers: Iterable[tuple[int, Choice]], teacher: str, simulated: bool) -> None:
        """The first answer to a query stands; a repeat changes nothing."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        rows = [(number, Choice(choice).value, teacher, simulated, now) for number, choice in answers]
        self._write("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?, ?)", rows)

    def choices(self) -> dict[int, Choice]:
        rows = self._db.execute("SELECT query_id, choice FROM answers ORDER BY query_id")
        return {number: Choice(choice) for number, choice in rows}

    def teachers(self) -> set[str]:
        rows = self._db.execute("SELECT DISTINCT teacher, simulated FROM answers")
        return {teacher + " (simulated)" * bool(simulated) for teacher, simulated in rows}

    def query(self, number: int) -> Query:
        try:
            rows = self._db.execute("SELECT arrays FROM clips WHERE query_id = ? ORDER BY side", (number,))
            first, second = (Clip(load(zlib.decompressobj().decompress(data, MAX_CLIP_BYTES))) for (data,) in rows)
        except (sqlite3.Error, zlib.error, SafetensorError, ValueError) as error:
            raise RlfbError(f"Query {number} in {self.path} is missing or damaged: {error}") from error
        return Query(number, first, second)

    def counts(self, n_queries: int | None = None) -> dict[str, int]:
        """Over all queries, or the first so many. Ties and skips count as answered too."""
        asked = len(self) if n_queries is None else n_queries
        choices = [choice for number, choice in self.choices().items() if number < asked]
        return {
            "asked": asked,
            "answered": len(choices),
            "tied": choices.count(Choice.TIE),
            "skipped": choices.count(Choice.SKIP),
        }

    def close(self) -> None:
        self._db.close()
