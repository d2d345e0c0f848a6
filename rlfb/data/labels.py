"""The label store: every pair that was asked about, its films and its answers, in one SQLite file."""

import json
import os
import re
import secrets
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from safetensors.numpy import load, save

from rlfb.data.clips import Choice, Clip, Query
from rlfb.data.guarded import check_size, reading
from rlfb.errors import RlfbError, check_version

FORMAT_VERSION = 1
FILE_NAME = "labels.sqlite"
MAX_CLIP_BYTES = 2**29
MAX_NAME, MAX_NOTE = 64, 2000
CONDITION_NAME = r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}"
"""A condition's name becomes that of its reward model's file."""
TRACE = "trace"
"""Among a clip's films, the env's own JSON account of it."""

_SCHEMA = f"""
BEGIN;
CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE queries (id INTEGER PRIMARY KEY, env_steps INTEGER NOT NULL, practice INTEGER NOT NULL);
CREATE TABLE clips (
    query_id INTEGER NOT NULL REFERENCES queries, side INTEGER NOT NULL, arrays BLOB NOT NULL,
    PRIMARY KEY (query_id, side)
);
CREATE TABLE films (
    query_id INTEGER NOT NULL REFERENCES queries, side INTEGER NOT NULL, view TEXT NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (query_id, side, view)
);
CREATE TABLE answers (
    query_id INTEGER NOT NULL REFERENCES queries,
    choice TEXT NOT NULL CHECK (choice IN ('first', 'second', 'tie', 'skip')),
    teacher TEXT NOT NULL, simulated INTEGER NOT NULL, participant TEXT NOT NULL, condition TEXT NOT NULL,
    seconds REAL, first_on_left INTEGER, note TEXT NOT NULL, answered_at TEXT NOT NULL,
    UNIQUE (query_id, participant, condition)
);
CREATE INDEX answers_by_participant ON answers (participant);
CREATE TABLE participants (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE review (summary TEXT NOT NULL, video BLOB NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_TABLES = set(re.findall(r"CREATE TABLE (\w+)", _SCHEMA))
_JOURNAL_MARK = bytes.fromhex("d9d505f920a163d7")
_INTO_ANSWERS = "INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"


class Answer(NamedTuple):
    """A participant has one for each query and condition. In a run, the condition is empty."""

    query: int
    choice: Choice
    teacher: str
    simulated: bool = False
    participant: str = ""
    condition: str = ""
    seconds: float | None = None
    """From seeing the pair to answering."""
    first_on_left: bool | None = None
    note: str = ""
    answered_at: str = ""

    @property
    def key(self) -> tuple[int, str, str]:
        return self.query, self.participant, self.condition

    @property
    def taught_by(self) -> str:
        return self.teacher + " (simulated)" * self.simulated

    def row(self) -> tuple[Any, ...]:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        return self.query, Choice(self.choice).value, *self[2:-1], self.answered_at or now


_ANSWERS = TypeAdapter(list[Answer])


def participant_name(text: str) -> str:
    """One spelling for what spreadsheets do not keep apart: a number loses its leading zeros."""
    name = " ".join(text.split())
    return name.lstrip("0") or "0" if name.isdecimal() else name


def store_path(source: Path) -> Path:
    return source / FILE_NAME if source.is_dir() else source


def _check_journal(path: Path) -> None:
    """One that ends in SQLite's mark names a further file, which SQLite deletes as it recovers. Ours never do."""
    if not (journal := path.with_name(f"{path.name}-journal")).is_file():
        return
    with suppress(OSError), journal.open("rb") as file:  # another process may be writing or removing it
        file.seek(-len(_JOURNAL_MARK), os.SEEK_END)
        if file.read() == _JOURNAL_MARK:
            raise ValueError(f"{journal.name} was not written by rlfb")


def _unpacked(data: bytes) -> Clip:
    stream = zlib.decompressobj()
    arrays = stream.decompress(data, MAX_CLIP_BYTES + 1)
    if not stream.eof:
        raise ValueError(f"a clip is cut short, or over the limit of {MAX_CLIP_BYTES // 2**20} MiB")
    return Clip(load(arrays))


class LabelStore:
    """Queries are numbered from 0 in the order they were asked. Each write is on disk when it returns."""

    def __init__(self, path: str | Path, about: dict[str, Any] | None = None) -> None:
        """Open a store, or with `about` (facts such as the env's spaces) create it if it is not there."""
        self.path, self._name = Path(path), f"the label store {path}"
        if about:
            self._check_writable()
        with reading(self._name):
            if self.path.exists() or not about:
                check_size(self.path, None)
            _check_journal(real := self.path.resolve())
            self._db = sqlite3.connect(f"{real.as_uri()}?mode={'rwc' if about else 'rw'}", timeout=30, uri=True)
            self._db.execute("PRAGMA foreign_keys = ON")
        if about and not self._read("SELECT 1 FROM sqlite_master"):
            with self._writing():
                self._db.executescript(_SCHEMA)
        self._check_layout()
        if about:
            self.set_about({"id": secrets.token_hex(8), **about} | self.about())

    def _check_layout(self) -> None:
        """A view in a table's place, or a trigger, would be SQL of the file's own, which need never end."""
        check_version(self.path, self._read("PRAGMA user_version")[0][0], FORMAT_VERSION)
        found = self._read("SELECT type, name FROM sqlite_master WHERE rootpage > 0 OR type = 'trigger'")
        if _TABLES - {name for kind, name in found if kind == "table"} or any(kind == "trigger" for kind, _ in found):
            raise RlfbError(f"{self.path} is not a label store: it has a trigger, or lacks one of the tables.")

    def _check_writable(self) -> None:
        if self.path.is_symlink():  # in someone else's folder, it could lead to any of this user's stores
            raise RlfbError(f"{self.path} is a link, and no label is written through one. Put the store there.")

    def _read(self, statement: str, *values: object) -> list[Any]:
        with reading(self._name):
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """One transaction."""
        self._check_writable()
        try:
            with self._db:
                yield
        except sqlite3.IntegrityError:  # the caller's fault, not the file's
            raise
        except sqlite3.Error as error:
            raise RlfbError(f"Cannot write to {self._name}: {error}.") from error

    def _write(self, statement: str, rows: list[tuple[Any, ...]]) -> None:
        with self._writing():
            self._db.executemany(statement, rows)

    def __len__(self) -> int:
        return self._read("SELECT count(*) FROM queries")[0][0]

    def about(self) -> dict[str, Any]:
        with reading(self._name):
            return {key: json.loads(value) for key, value in self._read("SELECT key, value FROM about")}

    def set_about(self, facts: dict[str, Any]) -> None:
        self._write("INSERT OR REPLACE INTO about VALUES (?, ?)", [(k, json.dumps(v)) for k, v in facts.items()])

    def ask(self, pairs: Iterable[tuple[Clip, Clip]], env_steps: int, practice: bool = False) -> None:
        """Add all of these pairs, or none."""
        with self._writing():
            for number, pair in enumerate(pairs, start=len(self)):
                self._db.execute("INSERT INTO queries VALUES (?, ?, ?)", (number, env_steps, practice))
                for side, clip in enumerate(pair):
                    if len(data := save(clip.arrays)) > MAX_CLIP_BYTES:
                        raise RlfbError(
                            "A clip is over the label store's limit of 512 MiB. Lower reward.fragment_length."
                        )
                    self._db.execute("INSERT INTO clips VALUES (?, ?, ?)", (number, side, zlib.compress(data, 1)))

    def _numbers(self, where: str) -> list[int]:
        return [number for (number,) in self._read(f"SELECT id FROM queries WHERE {where}")]

    def practice(self) -> list[int]:
        """Queries whose answers are kept, but never count."""
        return self._numbers("practice ORDER BY id")

    def unfilmed(self) -> list[int]:
        return self._numbers("id NOT IN (SELECT query_id FROM films) ORDER BY id")

    def open_queries(self, most: int) -> list[int]:
        """The first so many that have films and no answer."""
        lacks, has = (f"EXISTS (SELECT 1 FROM {table} WHERE query_id = id)" for table in ("answers", "films"))
        return self._numbers(f"NOT {lacks} AND {has} ORDER BY id LIMIT {most:d}")

    def add_films(self, number: int, films: Iterable[dict[str, bytes]]) -> None:
        """Those of its two clips, by view."""
        rows = [(number, side, view, data) for side, views in enumerate(films) for view, data in views.items()]
        self._write("INSERT OR REPLACE INTO films VALUES (?, ?, ?, ?)", rows)

    def film(self, number: int, side: int, view: str) -> bytes | None:
        found = self._read("SELECT data FROM films WHERE (query_id, side, view) = (?, ?, ?)", number, side, view)
        return found[0][0] if found else None

    def set_review(self, summary: dict[str, Any], video: bytes) -> None:
        self._write(
            "INSERT OR REPLACE INTO review (rowid, summary, video) VALUES (1, ?, ?)", [(json.dumps(summary), video)]
        )

    def review(self) -> tuple[dict[str, Any], bytes] | None:
        rows = self._read("SELECT summary, video FROM review")
        with reading(self._name):
            return (json.loads(rows[0][0]), rows[0][1]) if rows else None

    def enrol(self, participant: str) -> int:
        """Participants are numbered from 0 as they first come."""
        while not (found := self._read("SELECT number FROM participants WHERE name = ?", participant)):
            self._write("INSERT OR IGNORE INTO participants (name) VALUES (?)", [(participant,)])
        return found[0][0] - 1

    def answer(self, answers: Iterable[tuple[int, Choice]], teacher: str, simulated: bool) -> None:
        """A teacher's first answer to a query stands; a repeat changes nothing."""
        rows = [Answer(number, choice, teacher, simulated).row() for number, choice in answers]
        self._write(f"INSERT OR IGNORE {_INTO_ANSWERS}", rows)

    def put(self, answers: Iterable[Answer]) -> None:
        """All or none. Each replaces any earlier one with its key."""
        self._write(f"INSERT OR REPLACE {_INTO_ANSWERS}", [answer.row() for answer in answers])

    def withdraw(self, number: int, participant: str, condition: str) -> None:
        statement = "DELETE FROM answers WHERE (query_id, participant, condition) = (?, ?, ?)"
        self._write(statement, [(number, participant, condition)])

    def _answers(self, where: str, *values: object) -> list[Answer]:
        with reading(self._name):
            return _ANSWERS.validate_python(self._read(f"SELECT * FROM answers WHERE {where} ORDER BY rowid", *values))

    def answers(self, participant: str | None = None) -> list[Answer]:
        """Everyone's or one participant's, the oldest first."""
        return self._answers("true") if participant is None else self._answers("participant = ?", participant)

    def answer_of(self, number: int, participant: str, condition: str) -> Answer | None:
        found = self._answers("(query_id, participant, condition) = (?, ?, ?)", number, participant, condition)
        return found[0] if found else None

    def last_answer(self, participant: str) -> Answer | None:
        found = self._answers("rowid = (SELECT max(rowid) FROM answers WHERE participant = ?)", participant)
        return found[0] if found else None

    def n_answered(self) -> int:
        return self._read("SELECT count(DISTINCT query_id) FROM answers")[0][0]

    def choices(self) -> dict[int, Choice]:
        """Each query's newest answer."""
        rows = self._read("SELECT query_id, choice FROM answers ORDER BY query_id, rowid")
        with reading(self._name):
            return {int(number): Choice(choice) for number, choice in rows}

    def query(self, number: int) -> Query:
        rows = self._read("SELECT arrays FROM clips WHERE query_id = ? ORDER BY side", number)
        with reading(f"query {number} of {self._name}"):
            if len(rows) != 2:
                raise ValueError("it is missing")
            return Query(number, *(_unpacked(data) for (data,) in rows))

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
