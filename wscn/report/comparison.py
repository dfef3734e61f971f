"""The comparison's tables, in the terminal, Markdown, CSV and HTML."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import rich
from rich.box import SIMPLE_HEAD
from rich.table import Column, Table
from rich.text import Text

from wscn.io.atomic import write_text
from wscn.report import published
from wscn.report.formats import render_html, to_csv

_TITLES = {"macc": "mAcc", "miou": "mIoU"}


class Figure(NamedTuple):
    """The mean over seeds, and their standard deviation if there are several."""

    mean: float | None
    spread: float | None = None
    form: str = ".1f"

    def __str__(self) -> str:
        return _number(self.mean, self.form) + ("" if self.spread is None else f" ± {self.spread:{self.form}}")


@dataclass(frozen=True)
class Row:
    name: str
    scores: dict[str, Figure]  # by their keys in metrics.json; those of labels are in percent
    iou: list[Figure]
    seeds: int | None = None
    parameters: int | None = None
    training_minutes: float | None = None
    seconds_per_crop: float | None = None
    seconds_per_scene: float | None = None


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Comparison:
    source: str
    notes: list[str]
    classes: list[str]
    measured: list[Row]
    published: list[Row]

    def tables(self) -> list[TextTable]:
        header = [
            "Model",
            *(_TITLES.get(key, key) for key in self.measured[0].scores),
            "Seeds",
            "Params (M)",
            "Training (min)",
            "Training (s/crop)",
            "Inference (s/scene)",
        ]
        summary = [
            [
                *map(str, (row.name, *row.scores.values(), row.seeds)),
                _number(row.parameters and row.parameters / 1e6, ".2f"),
                _number(row.training_minutes, ".1f"),
                *(_number(seconds, ".3f") for seconds in (row.seconds_per_crop, row.seconds_per_scene)),
            ]
            for row in self.measured
        ]
        by_class = [[row.name, *map(str, row.iou)] for row in self.measured]
        tables = [TextTable(f"Scores {self.source}", header, summary)]
        if self.classes:
            tables.append(TextTable("IoU by class, measured", ["Model", *self.classes], by_class))
        if self.published:
            printed = [[row.name, *map(str, (*row.scores.values(), *row.iou))] for row in self.published]
            tables.append(TextTable(f"Scores {published.SOURCE}", ["Model", "mAcc", "mIoU", *self.classes], printed))
        return tables


def _number(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def print_comparison(comparison: Comparison) -> None:
    console = rich.get_console()
    for title, header, rows in comparison.tables():
        if len(header) > len(rows) + 6:  # a terminal has room for the classes down, not across
            header, *rows = map(list, zip(["", *header[1:]], *rows, strict=True))
        columns = (
            Column(Text(name), justify="right" if index else "left", overflow="fold")
            for index, name in enumerate(header)
        )
        table = Table(*columns, box=SIMPLE_HEAD)
        for row in rows:
            table.add_row(*map(Text, row))
        console.print(Text(title, "bold"), soft_wrap=True)
        console.print(table)
    for note in comparison.notes:
        console.print(Text(note), soft_wrap=True)


def write_comparison(out: Path, comparison: Comparison) -> None:
    write_text(out / "comparison.md", _markdown(comparison))
    write_text(out / "comparison.csv", _csv(comparison))
    write_text(out / "comparison.html", render_html("comparison", comparison=comparison))


def _markdown(comparison: Comparison) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&!~])", r"\\\1", " ".join(text.split()))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(escape, cells))} |"

    blocks = [
        "\n".join([f"### {escape(title)}\n", line(header), "|---" + "|--:" * (len(header) - 1) + "|", *map(line, rows)])
        for title, header, rows in comparison.tables()
    ]
    return "\n\n".join([*blocks[:2], *map(escape, comparison.notes), *blocks[2:]]) + "\n"


def _csv(comparison: Comparison) -> str:
    costs = ["seeds", "parameters", "training_minutes", "seconds_per_crop", "seconds_per_scene"]
    scores = [*comparison.measured[0].scores, *(f"iou_{name}" for name in comparison.classes)]
    lines: list[list[object]] = [["source", "model", *costs, *(name + end for name in scores for end in ("", "_std"))]]
    for source, rows in ((comparison.source, comparison.measured), (published.SOURCE, comparison.published)):
        for row in rows:
            figures = (value for figure in (*row.scores.values(), *row.iou) for value in (figure.mean, figure.spread))
            lines.append([source, row.name, *(getattr(row, cost) for cost in costs), *figures])
    return to_csv(lines)
