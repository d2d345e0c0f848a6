"""Numbers and tables for a terminal."""

from collections.abc import Sequence


def number(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def printable(text: object) -> str:
    """Without the control characters by which a name in someone's file could steer a terminal."""
    return "".join(c if c.isprintable() else " " for c in str(text))


def aligned(rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)
