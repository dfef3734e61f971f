"""Text with a point on each line: xyz, txt, csv and pts. Labels are appended to the lines as they were typed."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wscn.errors import InputError, require
from wscn.io.scans import base
from wscn.io.scans.base import AXES, CHANNELS, ArrayScan, Columns, Labelled, Scan, plain_name
from wscn.io.scans.text_layout import COMMENT, COUNT, FAILED_CELL, NUMBER, Layout, delimiter_of
from wscn.io.scans.unnamed import name_columns
from wscn.io.text import as_cell
from wscn.samples import LabelSet

_LONGEST_PREAMBLE = 200  # lines
_PTS = {4: (*AXES, "intensity"), 7: (*AXES, "intensity", *CHANNELS)}  # Leica's columns


@dataclass(kw_only=True)
class TextScan(ArrayScan):
    suffix: str
    lines: pa.Array  # one for each point, as bytes in any encoding
    layout: Layout


def read(path: Path, columns: Sequence[str] | None) -> Scan:
    lines, suffix = _read_lines(path), path.suffix.lower()
    head = lines[:_LONGEST_PREAMBLE].view(pa.large_binary()).to_pylist()
    layout = Layout.of([line.decode(errors="surrogateescape") for line in head])
    lines = _point_lines(lines, layout)
    values = _parse(lines, layout.width, layout.delimiter, layout.decimal)
    names = name_columns(values, columns or layout.header or (_PTS.get(layout.width) if suffix == ".pts" else None))
    for name, column in zip(names, values, strict=True):
        if plain_name(name) in (*AXES, *CHANNELS) and column.dtype.kind == "S":
            word = next((cell for cell in column if not NUMBER.fullmatch(cell.decode(errors="replace"))), column[0])
            raise InputError(f"its column {name} holds {word.decode(errors='replace')!r}, which is not a number")
    records = base.as_records(dict(zip(names, values, strict=True)))
    return TextScan.of(records, suffix=suffix, lines=lines, layout=layout)


def holds_points(path: Path) -> bool:
    with path.open("rb") as file:
        return any(map(delimiter_of, file.read(1 << 16).decode("utf-8-sig", "ignore").replace("\0", "").splitlines()))


def _read_lines(path: Path) -> pa.Array:
    """Those that are not blank. Only ASCII is looked at, so the bytes are never decoded."""
    base.require_fits_memory(path)
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
    require(b"\0" not in content[:4096], "it is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    lines = pc.split_pattern(pa.array([content], pa.large_binary()), "\n").flatten().view(pa.large_string())
    lines = pc.ascii_trim(lines, " \t\v\f\x1a")
    return lines.filter(pc.greater(pc.binary_length(pc.ascii_trim(lines, ",;")), 0))


def _point_lines(lines: pa.Array, layout: Layout) -> pa.Array:
    is_count, is_comment, is_failed = (pc.match_substring_regex(lines, kind) for kind in (COUNT, COMMENT, FAILED_CELL))
    is_point = pc.invert(pc.or_(is_count, pc.and_not(is_comment, is_failed)))
    points = lines[layout.first :].filter(is_point[layout.first :])
    counts = [int(count) for count in lines.filter(is_count)[:100_000].to_pylist()]  # PTS has one for each scan
    require(not counts or sum(counts) == len(points), f"it claims {sum(counts):,} points, but holds {len(points):,}")
    return pc.ascii_rtrim(points, layout.delimiter) if layout.ends_in_delimiter else points


def _parse(lines: pa.Array, width: int, delimiter: str, decimal: str) -> list[np.ndarray]:
    if delimiter == " ":
        lines = pc.binary_join(pc.ascii_split_whitespace(lines), _text(" "))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(_joined(lines)),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width)))),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(decimal_point=decimal, true_values=[], false_values=[], timestamp_parsers=["-"]),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"its lines differ: {str(error).removeprefix('CSV parse error: ')[:200]}") from None
    is_open = pc.count_substring(lines[-1:], '"')[0].as_py() % 2  # which the end of the file would close
    require(len(table) == len(lines) and not is_open, "a quotation mark in it is not closed")
    return [_as_array(column) for column in table.columns]


def _as_array(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_null(column.type):
        return np.full(len(column), np.nan)
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        cells = column if pa.types.is_binary(column.type) else column.cast(pa.string()).cast(pa.binary())
        require(pc.max(pc.binary_length(cells)).as_py() <= 256, "one of its cells is longer than 256 characters")
        return np.array(cells.fill_null(b"").to_pylist())
    values = column.to_numpy()
    if values.dtype.kind == "i":
        return values.astype(np.promote_types(*map(np.min_scalar_type, (values.min(), values.max()))))
    return values


def write(file: BinaryIO, scan: Scan, labelled: Labelled, classes: LabelSet, suffix: str) -> None:
    own = scan if isinstance(scan, TextScan) and scan.suffix == suffix else None
    delimiter = own.layout.delimiter if own else "," if suffix == ".csv" else " "
    decimal, done = own.layout.decimal if own else ".", 0
    for chunk, added in labelled:
        if own:
            names, cells = list(own.names), [own.lines[done : done + len(chunk)]]
        else:
            columns = _one_per_cell(scan.columns(chunk))
            names, cells = list(columns), [_as_text(values, delimiter) for values in columns.values()]
        if not done:
            header = delimiter.join(_cell(name, delimiter) for name in (*base.kept_names(names), *added))
            above = [str(scan.count)] if suffix == ".pts" else own.layout.notes if own else []
            lines = [*above, header if suffix == ".csv" else f"# {header}", ""]
            file.write("\n".join(lines).encode(errors="surrogateescape"))
        cells += [pc.replace_substring(_as_text(values, delimiter), ".", decimal) for values in added.values()]
        file.write(_joined(pc.binary_join_element_wise(*cells, _text(delimiter))))
        done += len(chunk)


def _one_per_cell(columns: Columns) -> Columns:
    flat: Columns = {}
    for name, values in columns.items():
        flat |= {name: values} if values.ndim == 1 else base.as_scalars({name: values}, "text")
    return flat


def _cell(text: str, delimiter: str) -> str:
    if delimiter == " ":
        return "_".join(text.split()) or "_"
    text = as_cell(text)
    return '"{}"'.format(text.replace('"', '""')) if re.search(f'[{delimiter}"\r\n]', text) else text


def _as_text(values: np.ndarray, delimiter: str) -> pa.Array:
    """Numbers get the fewest digits that read back exactly."""
    if values.dtype.kind in "SU":
        words = (word.decode(errors="replace") if isinstance(word, bytes) else word for word in values.tolist())
        return pa.array([_cell(word, delimiter) for word in words], pa.large_string())
    return pa.array(values.astype(values.dtype.newbyteorder("="))).cast(pa.large_string())


def _joined(lines: pa.Array) -> pa.Buffer:
    """With a line feed after each."""
    ended = pa.concat_arrays([lines, pa.array([""], pa.large_string())])
    return pc.binary_join(pa.LargeListArray.from_arrays([0, len(ended)], ended), _text("\n"))[0].as_buffer()


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())
