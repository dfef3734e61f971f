"""Text with a point on each line: xyz, txt, csv and pts. Labels are appended to the lines as they were typed."""

import codecs
import csv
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
from wscn.io.scans.base import AXES, CHANNELS, ArrayScan, Labelled, Scan, plain_name
from wscn.io.scans.unnamed import name_columns
from wscn.io.text import as_cell
from wscn.samples import LabelSet

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_COUNT, _COMMENT = r"^\d+$", r"^(#|//)"
_FAILED_CELL = r"^#(N/A|[A-Z/0]+[!?])"  # a spreadsheet's, which is no comment
_LONGEST_PREAMBLE = 200  # lines
_PTS = {4: (*AXES, "intensity"), 7: (*AXES, "intensity", *CHANNELS)}  # Leica's columns


@dataclass(kw_only=True)
class TextScan(ArrayScan):
    suffix: str
    lines: pa.Array  # one for each point, as bytes in any encoding
    notes: list[str]  # comments and titles
    delimiter: str
    decimal: str


def read(path: Path, columns: Sequence[str] | None) -> Scan:
    lines = _read_lines(path)
    head = [
        line.decode(errors="surrogateescape") for line in lines[:_LONGEST_PREAMBLE].view(pa.large_binary()).to_pylist()
    ]
    first = next((index for index, line in enumerate(head) if _delimiter(line)), None)
    if first is None:
        raise InputError("it has no line of three or more numbers, separated by spaces, tabs, commas or semicolons")
    delimiter = _delimiter(head[first]) or " "
    decimal = (
        "," if delimiter != "," and any(re.search(r"\d,\d", line) for line in head[first:] if _delimiter(line)) else "."
    )
    width = len(_split(head[first].removesuffix(delimiter), delimiter))
    while first and _is_damaged_row(head[first - 1], delimiter, width):
        first -= 1
    notes = [line for line in head[:first] if not re.match(_COUNT, line)]
    header = _take_header(notes, delimiter, (width, len(_split(head[first], delimiter))))  # the last cell may be empty
    width = len(header or range(width))

    counts = pc.match_substring_regex(lines, _COUNT)
    claimed = [int(count) for count in lines.filter(counts)[:100_000].to_pylist()]
    skipped = pc.or_(counts, pc.and_not(*(pc.match_substring_regex(lines, kind) for kind in (_COMMENT, _FAILED_CELL))))
    lines = lines[first:].filter(pc.invert(skipped[first:]))
    require(not claimed or sum(claimed) == len(lines), f"it claims {sum(claimed):,} points, but holds {len(lines):,}")
    if len(_split(head[first], delimiter)) > width:
        lines = pc.ascii_rtrim(lines, delimiter)

    values = _parse(lines, width, delimiter, decimal)
    suffix = path.suffix.lower()
    names = name_columns(values, columns or header or (_PTS.get(width) if suffix == ".pts" else None))
    for name, column in zip(names, values, strict=True):
        if plain_name(name) in (*AXES, *CHANNELS) and column.dtype.kind == "S":
            word = next((cell for cell in column if not _NUMBER.fullmatch(cell.decode(errors="replace"))), column[0])
            raise InputError(f"its column {name} holds {word.decode(errors='replace')!r}, which is not a number")
    records = base.as_records(dict(zip(names, values, strict=True)))
    return TextScan.of(records, suffix=suffix, lines=lines, notes=notes, delimiter=delimiter, decimal=decimal)


def holds_points(path: Path) -> bool:
    with path.open("rb") as file:
        return any(map(_delimiter, file.read(1 << 16).decode("utf-8-sig", "ignore").replace("\0", "").splitlines()))


def _read_lines(path: Path) -> pa.Array:
    """Those that are not blank. Only ASCII is looked at, so the bytes are never decoded."""
    base.require_fits_memory(path)
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
    require(b"\0" not in content[:4096], "it is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    lines = pc.split_pattern(pa.array([content], pa.large_binary()), "\n").flatten().view(pa.large_string())
    lines = pc.ascii_trim(lines, " \t\x1a")
    return lines.filter(pc.greater(pc.binary_length(pc.ascii_trim(lines, ",;")), 0))


def _split(line: str, delimiter: str) -> list[str]:
    return (
        line.split()
        if delimiter == " "
        else [
            cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
        ]
    )


def _delimiter(line: str) -> str | None:
    """What separates the numbers, if this is a point's line."""
    if re.match(_COMMENT, line):
        return None
    for delimiter in (";", "\t", ",", " "):
        cells = _split(line, delimiter)
        numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
        # "1,5 2,5 3,5 4" has commas, but they split it into pieces of several numbers.
        broken = any(" " in cell and all(map(_NUMBER.fullmatch, cell.split())) for cell in cells)
        if len(numbers) >= 3 and not broken and (delimiter != " " or 2 * len(numbers) > len(cells)):
            return delimiter
    return None


def _is_damaged_row(line: str, delimiter: str, width: int) -> bool:
    """A point with one bad cell must not pass for a title, and drop out unnoticed."""
    cells = _split(line, delimiter)
    is_comment = re.match(_COMMENT, line) and not re.match(_FAILED_CELL, line)
    return not is_comment and len(cells) == width and sum(map(bool, map(_NUMBER.fullmatch, cells))) >= width - 1


def _take_header(notes: list[str], delimiter: str, widths: tuple[int, int]) -> list[str] | None:
    """The names of the columns, if one of the lines before the points gives them. That line is removed."""
    width = widths[0]
    for index, line in reversed(list(enumerate(notes))):
        line = re.sub(r"^[#/ ]*(\w+: )?| (?=[(\[])", "", line)  # as in "# Format: X (m) Y (m) Z (m)"
        for mark in (delimiter, ","):
            names = [name or f"column_{place + 1}" for place, name in enumerate(_split(line.removesuffix(mark), mark))]
            if set(AXES) <= set(map(plain_name, names)) and widths[0] <= len(names) <= widths[1]:
                del notes[index]
                return names
    titles = _split(notes[-1], delimiter) if notes and not re.match(_COMMENT, notes[-1]) and delimiter != " " else []
    return titles if len(titles) == width else None  # with no x, y and z among them, --columns must say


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
    require(len(table) == len(lines), "a quotation mark in it is not closed")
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
    delimiter, done = own.delimiter if own else "," if suffix == ".csv" else " ", 0
    for chunk, added in labelled:
        columns = {} if own else scan.columns(chunk)
        for name, values in columns.copy().items():
            if values.ndim > 1:
                columns |= base.as_scalars({name: columns.pop(name)}, "text")
        if not done:
            names = [*base.kept_names(own.names if own else list(columns)), *added]
            header = delimiter.join(_cell(name, delimiter) for name in names)
            lines = [str(scan.count)] if suffix == ".pts" else own.notes if own else []
            file.write(
                "\n".join([*lines, header if suffix == ".csv" else f"# {header}", ""]).encode(errors="surrogateescape")
            )
        cells = (
            [own.lines[done : done + len(chunk)]]
            if own
            else [_as_text(values, delimiter) for values in columns.values()]
        )
        cells += [
            pc.replace_substring(_as_text(values, delimiter), ".", own.decimal if own else ".")
            for values in added.values()
        ]
        file.write(_joined(pc.binary_join_element_wise(*cells, _text(delimiter))))
        done += len(chunk)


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
