"""Formats results as tables of text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from randori.runs.scores import format_number

# The heading and the number format of each key that a row may have.
_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "win_share": ("Wins", "{:.1%}".format),
    "mean_score": ("Mean score", format_number),
    "score_difference": ("Over the first", format_number),
    "player_mean_score": ("The player against it", format_number),
    "exploitability": ("Exploitability", format_number),
}


def format_table(rows: Sequence[Sequence[str]], left_aligned_column: int = 0) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        cells[left_aligned_column] = row[left_aligned_column].ljust(widths[left_aligned_column])
        yield "  ".join(cells).rstrip()


def _format_cell(row: Mapping[str, Any], key: str) -> str:
    if key not in row:
        return ""
    format_value = _COLUMNS[key][1]
    interval = row.get(f"{key}_interval")
    interval_text = f" ({' to '.join(map(format_value, interval))})" if interval else ""
    return format_value(row[key]) + interval_text


def format_standings(
    heading: str, labels: Sequence[str], rows: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    """Yield a table with a line for each of `labels`, and the estimates that `rows` have."""
    keys = [key for key in _COLUMNS if any(key in row for row in rows)]
    table = [[heading, *(_COLUMNS[key][0] for key in keys)]]
    for label, row in zip(labels, rows, strict=True):
        table.append([label, *(_format_cell(row, key) for key in keys)])
    yield from format_table(table)
    if any(row.get(f"{key}_interval") for row in rows for key in keys):
        yield "The intervals are 95%."
