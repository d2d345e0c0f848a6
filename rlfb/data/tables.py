"""CSV files as people save them, and as spreadsheets open them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from rlfb.data.files import write_text
from rlfb.errors import RlfbError

MAX_TABLE_BYTES = 2**26
_LIKE_A_FORMULA = re.compile(r"'* *[=+@\t\r-]")


class Row(NamedTuple):
    where: str
    """The file and line, for messages."""
    cells: dict[str, str]
    overflows: bool = False
    """Whether it has text beyond the header's last column."""

    def whole_number(self, column: str) -> int:
        text = self.cells[column].removeprefix("'").replace("\u2212", "-").replace(",", ".")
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


def read_text(path: Path) -> str:
    return str(charset_normalizer.from_path(path).best() or "")


def read_table(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """These columns of the rows below the line that names them all, whatever the separator and their letter case."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise RlfbError(f"{path} is over the limit of 64 MiB for a CSV file.")
    text, wanted = read_text(path), [_key(name) for name in columns]
    nearest: set[str] = set()
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise RlfbError(f"{path}, line {reader.line_num}: {error}") from error
        for i, (_, cells) in enumerate(lines):
            header = [_key(cell) for cell in cells]
            nearest = max(nearest, set(header) & set(wanted), key=len)
            if len(nearest) == len(wanted):
                found = [*columns, *(name for name in optional if _key(name) in header)]
                if twice := [name for name in found if header.count(_key(name)) > 1]:
                    raise RlfbError(f"{path} has two columns called {twice[0]}.")
                places = {name: header.index(_key(name)) for name in found}
                return [
                    Row(
                        f"{path}, line {number}",
                        {name: "".join(row[at : at + 1]) for name, at in places.items()},
                        any(row[len(cells) :]),
                    )
                    for number, row in lines[i + 1 :]
                    if any(row) and row != cells and not _is_comment(row, len(cells))
                ]
    missing = [name for name, key in zip(columns, wanted, strict=True) if key not in nearest]
    raise RlfbError(f"{path} has no column called {', '.join(missing)}. It needs: {', '.join(columns)}.")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], encoding: str = "utf-8") -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and _LIKE_A_FORMULA.match(cell) else cell for cell in row]
        for row in [header, *rows]
    )
    write_text(path, text.getvalue(), encoding)
