"""Labels as CSV and JSON Lines. The clips stay in their store, which each row names."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rlfb.data import labels
from rlfb.data.clips import Choice
from rlfb.data.files import replacing, write_text
from rlfb.data.guarded import holds_record, reading
from rlfb.data.label_sets import spaces_of, usable
from rlfb.data.labels import Answer, LabelStore, participant_name
from rlfb.data.tables import Row, read_lines, read_table, write_table
from rlfb.errors import RlfbError, check_version, suggest

FORMAT_VERSION = 1
_NEEDED = ("pair", "choice")
_OPTIONAL = (
    *("participant", "condition", "seconds", "note", "first_on_left", "practice", "teacher", "simulated"),
    *("answered_at", "store", "store_id", "format_version"),
)
_TABLES, _LINES = (".csv", ".tsv", ".txt"), (".jsonl", ".ndjson")
_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False, "": None}


def _id_of(store: LabelStore) -> str:
    """It begins with a letter, so that no spreadsheet takes it for a number."""
    return "s" + hashlib.sha256(str(store.about().get("id")).encode()).hexdigest()[:10]


def _is_lines(path: Path) -> bool:
    if path.suffix.lower() not in (*_TABLES, *_LINES):
        raise RlfbError(f"{path} should end in .csv or .jsonl.")
    return path.suffix.lower() in _LINES


def export_labels(store: LabelStore, path: Path) -> int:
    """A row for each answer, and one with no choice for each pair that has none. Returns the number of answers."""
    is_lines, answers, practice = _is_lines(path), store.answers(), set(store.practice())
    if path.exists():
        raise RlfbError(f"{path} exists already. Choose another name.")
    whose = {"store": os.path.relpath(store.path.resolve(), path.parent.resolve()), "store_id": _id_of(store)}
    rows: list[dict[str, Any]] = [answer._asdict() | {"choice": answer.choice.value} for answer in answers]
    rows += [{"query": number} for number in set(range(len(store))) - {answer.query for answer in answers}]
    for row in rows:
        row |= {"pair": row["query"], "practice": row["query"] in practice, "format_version": FORMAT_VERSION} | whose
        row |= {key: bool(row[key]) for key in ("simulated", "first_on_left") if row.get(key) is not None}
    header = [*_NEEDED, *_OPTIONAL]
    cells = [[row.get(key) for key in header] for row in sorted(rows, key=lambda row: row["pair"])]
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_lines:
        write_text(path, "".join(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in cells))
    else:
        write_table(path, header, cells, "utf-8-sig")  # without the mark, Excel garbles what is not ASCII
    return len(answers)


class _JsonRow(Row):
    def text(self, column: str) -> str:
        return self.cells.get(column, "")


def _json_rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(read_lines(path), start=1):
        if holds_record(line):
            with reading(where := f"{path}, line {number}"):
                values = json.loads(line)
                if not (isinstance(values, dict) and {*_NEEDED} <= {key.lower() for key in values}):
                    raise ValueError("it should be an object with pair and choice")
                cells = {key.lower(): "" if value is None else str(value) for key, value in values.items()}
                "".join(cells.values()).encode()  # JSON can spell half a character, which the store cannot hold
            yield _JsonRow(where, cells)


def _rows(path: Path) -> list[Row]:
    """Those that have a choice."""
    rows = list(_json_rows(path)) if _is_lines(path) else read_table(path, _NEEDED, _OPTIONAL)
    for row in rows:
        check_version(
            row.where, row.whole_number("format_version") if row.text("format_version") else 1, FORMAT_VERSION
        )
    return [row for row in rows if row.text("choice").strip()]


def _answer(row: Row, n_queries: int, conditions: list[str], store_id: str) -> Answer:
    def fault(column: str, expected: str) -> RlfbError:
        return RlfbError(f"{row.where}: {column} is {row.text(column)[:80]!r}, but {expected}")

    number, choice, seconds = row.whole_number("pair"), row.text("choice").strip().lower(), row.text("seconds")
    if row.text("store_id").lower() not in ("", store_id):
        raise fault("store_id", f"this store's is {store_id}: the row is about other clips.")
    if not 0 <= number < n_queries:
        raise fault("pair", f"the store has pairs 0 to {n_queries - 1}.")
    if choice not in list(Choice):
        raise fault("choice", "should be first, second, tie or skip.")
    if (condition := {name.lower(): name for name in conditions}.get(row.text("condition").lower())) is None:
        raise fault(
            "condition", f"the store has no such condition. {suggest(row.text('condition'), filter(None, conditions))}"
        )
    if seconds and not (
        re.fullmatch(r"\d*[.,]?\d*(?<=\d)(e[+-]?\d+)?", seconds, re.I) and math.isfinite(_number(seconds))
    ):
        raise fault("seconds", "should be a number, at least 0.")
    for column in ("participant", "teacher", "answered_at", "note"):
        if len(row.text(column)) > (limit := labels.MAX_NOTE if column == "note" else labels.MAX_NAME):
            raise fault(column, f"the limit is {limit} characters.")
    for column in ("simulated", "first_on_left"):
        if row.text(column).lower() not in _FLAGS:
            raise fault(column, "should be true or false.")
    return Answer(
        number,
        Choice(choice),
        row.text("teacher") or "imported",
        bool(_FLAGS[row.text("simulated").lower()]),
        participant_name(row.text("participant")),
        condition,
        _number(seconds) if seconds else None,
        _FLAGS[row.text("first_on_left").lower()],
        row.text("note"),
        row.text("answered_at"),
    )


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _answers(rows: list[Row], store: LabelStore) -> dict[tuple[int, str, str], tuple[Row, Answer]]:
    found: dict[tuple[int, str, str], tuple[Row, Answer]] = {}
    facts = len(store), list(store.about().get("conditions", [""])), _id_of(store)
    for row in rows:
        answer = _answer(row, *facts)
        earlier_row, earlier = found.setdefault(answer.key, (row, answer))
        if earlier.choice != answer.choice:
            raise RlfbError(f"{row.where} says {answer.choice}, but {earlier_row.where} says {earlier.choice}.")
    return found


class Imported(NamedTuple):
    new: int
    changed: int
    unchanged: int


def import_labels(store: LabelStore, path: Path, replace: bool) -> Imported:
    """All of the file's answers, or none."""
    stored, found = {answer.key: answer for answer in store.answers()}, _answers(_rows(path), store)
    new, changed = [answer for key, (_, answer) in found.items() if key not in stored], []
    for key, (row, answer) in found.items():
        old = stored.get(key, answer)
        if old.choice != answer.choice and not replace:
            raise RlfbError(
                f"{row.where} says {answer.choice}, but the store has {old.choice}. Add --replace to change it."
            )
        if old.choice != answer.choice:
            changed.append(answer)
        elif answer.note.split() not in ([], old.note.split()) and (replace or not old.note):
            changed.append(old._replace(note=answer.note))
    store.put([*new, *changed])
    return Imported(len(new), len(changed), len(found) - len(new) - len(changed))


def copy_labels(source: Path, target: Path) -> None:
    """Make a store of the usable labels, with their clips, in a run folder, a store, or an exported file."""
    if not source.exists():
        raise RlfbError(f"The labels {source} do not exist.")
    with ExitStack() as cleanup:
        opened = cache(lambda path: cleanup.enter_context(closing(LabelStore(path))))
        by_store: dict[LabelStore, list[Answer]] = {}
        if source.is_file() and source.suffix.lower() in (*_TABLES, *_LINES):
            rows = _rows(source)
            for name in dict.fromkeys(row.text("store") for row in rows):
                places = [source.parent / name, source.with_name(labels.FILE_NAME)]
                if not (place := next((place for place in places if place.is_file()), None)):
                    raise RlfbError(f"The clips of {source} are in {name or 'a label store'}. Put that beside it.")
                found = _answers([row for row in rows if row.text("store") == name], store := opened(place.resolve()))
                by_store.setdefault(store, []).extend(answer for _, answer in found.values())
        else:
            by_store[store] = (store := opened(labels.store_path(source))).answers()
        by_store = {store: kept for store, answers in by_store.items() if (kept := usable(store, answers))}
        if not by_store or any(spaces_of(store) != spaces_of(next(iter(by_store))) for store in by_store):
            raise RlfbError(f"{source} has " + ("labels of different envs." if by_store else "no usable label."))
        with replacing(target) as partial, closing(LabelStore(partial, spaces_of(next(iter(by_store))))) as copy:
            for store, answers in by_store.items():
                numbers = {old: new for new, old in enumerate(dict.fromkeys(a.query for a in answers), len(copy))}
                copy.ask((store.query(old)[1:] for old in numbers), 0)
                copy.put(answer._replace(query=numbers[answer.query]) for answer in answers)
