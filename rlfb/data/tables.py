"""CSV files as people save them, and as spreadsheets open them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rlfb.data.files import write_text
from rlfb.data.guarded import read_text, reading
from rlfb.errors import RlfbError

MAX_LINES, MAX_TITLE_ROWS = 2**20, 1000
_LIKE_A_FORMULA = re.compile(r"'* *[=+@\t\r-]")

Record = tuple[int, list[str]]
"""The line that a row ends on, and its cells."""


def as_python_writes(number: str) -> str:
    return number.removeprefix("'").replace("\u2212", "-").replace(",", ".")


class Row(NamedTuple):
    where: str
    """The file and line, for messages."""
    cells: dict[str, str]
    overflows: bool = False
    """Whether it has text beyond the header's last column."""

    def whole_number(self, column: str) -> int:
        text = as_python_writes(self.cells[column])
        if not re.fullmatch(r"[+-]?(\d{1,15}(\.0{0,2})?|\d(\.\d+)?[eE]\+?0?\d)", text) or float(text) % 1:
            raise RlfbError(f"{self.where}: {column} is {self.cells[column]!r}, but should be a whole number.")
        return int(float(text))

    def text(self, column: str) -> str:
        """Without the apostrophe that `write_table` adds."""
        cell = self.cells.get(column, "")
        return cell.removeprefix("'") if _LIKE_A_FORMULA.match(cell) else cell


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _is_comment(row: list[str], n_columns: int) -> bool:
    return row[0].startswith("#") and (len(row) != n_columns or not any(row[1:]))


def read_lines(path: Path) -> list[str]:
    """With their endings. Each becomes an object many times its size, so their number has a limit too."""
    with reading(path):
        lines = list(islice(io.StringIO(read_text(path), newline=None), MAX_LINES + 1))
        if len(lines) > MAX_LINES:
            raise ValueError(f"it is over the limit of {MAX_LINES:,} lines")
    return lines


def _records(path: Path, lines: list[str], separator: str) -> Iterator[Record]:
    """The last is empty, unless a quote was left open and has taken in the rest."""
    reader = csv.reader([*lines, "\n"], delimiter=separator, skipinitialspace=True)
    with reading(path):
        yield from ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)


def _without_asides(path: Path, records: list[Record]) -> list[Record]:
    """`records` begins with the header, which may come again further down."""
    header = records[0][1]
    if records[-1][1]:
        raise RlfbError(f"{path} has a quote that is never closed, after line {records[-2:][0][0]}.")
    return [
        (number, row) for number, row in records if any(row) and row != header and not _is_comment(row, len(header))
    ]


def read_records(path: Path, columns: Sequence[str]) -> tuple[list[str], list[Record]]:
    """The line that names all of these columns, whatever the separator and their letter case, and the rows below."""
    lines, wanted = read_lines(path), [_key(name) for name in columns]
    nearest: set[str] = set()
    for separator in ",;\t|":
        for number, header in islice(records := _records(path, lines, separator), MAX_TITLE_ROWS + 1):
            nearest = max(nearest, set(map(_key, header)) & set(wanted), key=len)
            if len(nearest) == len(wanted):
                return header, _without_asides(path, [(number, header), *records])
    missing = [name for name, key in zip(columns, wanted, strict=True) if key not in nearest]
    raise RlfbError(f"{path} has no column called {', '.join(missing)}. It needs: {', '.join(columns)}.")


def read_table(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """These columns of `read_records`."""
    header, records = read_records(path, columns)
    keys = [_key(cell) for cell in header]
    found = [*columns, *(name for name in optional if _key(name) in keys)]
    if twice := [name for name in found if keys.count(_key(name)) > 1]:
        raise RlfbError(f"{path} has two columns called {twice[0]}.")
    places = {name: keys.index(_key(name)) for name in found}
    return [
        Row(
            f"{path}, line {number}",
            {name: "".join(row[at : at + 1]) for name, at in places.items()},
            any(row[len(header) :]),
        )
        for number, row in records
    ]


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], encoding: str = "utf-8") -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and _LIKE_A_FORMULA.match(cell) else cell for cell in row]
        for row in [header, *rows]
    )
    write_text(path, text.getvalue(), encoding)
