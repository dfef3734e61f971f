"""Tables of numbers in text: one row a line, separated by white space, with no header."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from wscn.errors import InputError, require
from wscn.io.atomic import write_atomically


def parse_rows(text: bytes, columns: int) -> np.ndarray:
    """[columns, N] float64. An error names the line that is not `columns` numbers."""
    names = [str(column) for column in range(columns)]
    try:
        table = csv.read_csv(
            pa.py_buffer(text),
            csv.ReadOptions(column_names=names, block_size=1 << 18),
            csv.ParseOptions(delimiter=" ", quote_char=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()), null_values=[]),
        )
    except pa.ArrowInvalid:
        return _parse_uneven_rows(text, columns)
    values = np.empty((columns, len(table)))
    for row, column in zip(values, table.columns, strict=True):
        if len(table):
            np.concatenate([chunk.to_numpy() for chunk in column.chunks], out=row)
    return values


def _parse_uneven_rows(text: bytes, columns: int) -> np.ndarray:
    """Arrow splits at single spaces only, and cannot say which line is wrong."""
    number, line = 0, ""

    def rows() -> Iterator[tuple[float, ...]]:
        nonlocal number, line
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(text), "utf-8-sig", "replace"), 1):  # noqa: B007
            if fields := line.split():
                if len(fields) != columns:
                    raise ValueError
                yield tuple(map(float, fields))

    try:
        return np.fromiter(rows(), np.dtype((np.float64, columns))).T
    except ValueError:
        raise InputError(f"line {number} is not {columns} numbers separated by spaces: {line.strip()[:80]!r}") from None


def parse_records(text: bytes, layout: np.dtype) -> np.ndarray:
    """A structured array, whose fields are the columns."""
    return widen_coordinates(dict(zip(layout.names or (), parse_rows(text, len(layout.descr)), strict=True)), layout)


def widen_coordinates(columns: dict[str, np.ndarray], layout: np.dtype) -> np.ndarray:
    """`columns` in their declared types, except that map coordinates keep the digits that a float would lose."""
    axes = [axis for axis in "xyz" if axis in columns and layout[axis].kind == "f"]
    is_far = any((np.nan_to_num(np.abs(columns[axis]), posinf=0) > 1000).any() for axis in axes)
    wide = [(name, "f8" if is_far and name in axes else layout[name]) for name in columns]
    records = np.empty(len(next(iter(columns.values()))), wide)
    for name, values in columns.items():
        with np.errstate(invalid="ignore", over="ignore"):
            records[name] = values
        fits = layout[name].kind == "f" or (records[name] == values).all()
        require(fits, f"its field {name} holds values that do not fit its declared type, {layout[name]}")
    return records


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_rows(path: Path, rows: np.ndarray) -> None:
    table = pa.table({str(index): column for index, column in enumerate(rows.T)})
    with write_atomically(path) as file:
        csv.write_csv(table, file, csv.WriteOptions(include_header=False, delimiter=" "))
