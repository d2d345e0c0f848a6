"""`metrics.csv`: one row per logged env step, one column per metric."""

import csv
import io
from bisect import bisect_left
from operator import itemgetter
from pathlib import Path

from rlfb.data.files import write_text
from rlfb.protocols import Metrics


class MetricsFile:
    """The checkpoint holds the rows too, so a resume drops exactly those that it is about to log again."""

    def __init__(self, path: Path, rows: list[Metrics]) -> None:
        self.path, self.rows = path, rows
        self._n_written, self._can_append = 0, False
        self._rewrite()

    def add(self, row: Metrics) -> None:
        """In the order of env steps, merged with any row of the same step."""
        place = bisect_left(self.rows, row["env_steps"], key=itemgetter("env_steps"))
        if place < len(self.rows) and self.rows[place]["env_steps"] == row["env_steps"]:
            row = self.rows.pop(place) | row
        self.rows.insert(place, row)
        self._can_append &= place >= self._n_written and not row.keys() - self._columns

    def write(self) -> None:
        if not self._can_append:
            self._rewrite()
        elif self._n_written < len(self.rows):
            self._can_append = False  # should a full disk cut a row short
            with self.path.open("a", newline="", encoding="utf-8") as file:
                csv.DictWriter(file, self._columns).writerows(self.rows[self._n_written :])
            self._n_written, self._can_append = len(self.rows), True

    def _rewrite(self) -> None:
        self._columns = ["env_steps", *sorted({name for row in self.rows for name in row} - {"env_steps"})]
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns)
        writer.writeheader()
        writer.writerows(self.rows)
        write_text(self.path, text.getvalue())
        self._n_written, self._can_append = len(self.rows), True
