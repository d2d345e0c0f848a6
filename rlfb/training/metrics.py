"""`metrics.csv`: one row per logged env step, one column per metric."""

import csv
import io
from pathlib import Path

from rlfb.data.files import write_text
from rlfb.protocols import Metrics


class MetricsFile:
    """The checkpoint holds the rows too, so a resume drops exactly those that it is about to log again."""

    def __init__(self, path: Path, rows: list[Metrics]) -> None:
        self.path, self.rows = path, rows
        self._rewrite()

    def _rewrite(self) -> None:
        self._columns = ["env_steps", *sorted({name for row in self.rows for name in row} - {"env_steps"})]
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns)
        writer.writeheader()
        writer.writerows(self.rows)
        write_text(self.path, text.getvalue())

    def log(self, row: Metrics) -> None:
        is_same_step = bool(self.rows) and self.rows[-1]["env_steps"] == row["env_steps"]
        self.rows.append(self.rows.pop() | row if is_same_step else row)
        is_late = len(self.rows) > 1 and row["env_steps"] < self.rows[-2]["env_steps"]
        if is_late:
            self.rows.sort(key=lambda row: row["env_steps"])
        if is_same_step or is_late or row.keys() - self._columns:
            self._rewrite()
        else:
            with self.path.open("a", newline="", encoding="utf-8") as file:
                csv.DictWriter(file, self._columns).writerow(row)
