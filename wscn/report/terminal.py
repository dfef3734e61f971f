"""Progress bars, log lines and the table of scores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import rich
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

from wscn.report.results import Epoch, Metrics, caveats, class_rows, counted, describe_depth, percent
from wscn.samples import IGNORE, LabelSet

T = TypeVar("T")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yields `show(share done, note)`. The bar is drawn only on a terminal."""
    columns = (title, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "left", "{task.description}")
    hidden = not rich.get_console().is_terminal
    with Progress(*columns, transient=True, refresh_per_second=2, speed_estimate_period=120, disable=hidden) as bar:
        task, begun = bar.add_task("", total=1), False

        def show(share: float, note: str) -> None:
            nonlocal begun
            # The first value is where the work starts from, such as a resumed run, and is not speed.
            (bar.update if begun else bar.reset)(task, completed=share, description=note)  # type: ignore[arg-type]
            begun = True

        yield show


def track(items: Sequence[T], title: str) -> Iterator[T]:
    with progress_bar(title) as show:
        for done, item in enumerate(items):
            show(done / len(items), f"{done} of {len(items)}")
            yield item


def describe_epoch(epoch: Epoch, epochs: int) -> str:
    def describe(scores: dict[str, float | None]) -> str:
        loss = "n/a" if scores["loss"] is None else f"{scores['loss']:.3f}"
        return f"loss {loss} mIoU {percent(scores['miou'])}"

    line = f"Epoch {epoch['epoch']}/{epochs}, step {epoch['step']}: {describe(epoch['train'])}"
    return f"{line}; validation {describe(epoch['validation'])}" if epoch["validation"] else line


def print_counts(classes: LabelSet, counts: Sequence[int], heading: str) -> None:
    """`counts` starts with the points that have no position."""
    table = Table(Column("Label", justify="right"), "Class", Column(heading, justify="right"))
    for number, name, count in zip((IGNORE, *classes.ids), ("no position", *classes.names), counts, strict=True):
        if count:
            table.add_row(str(number), Text(name), f"{count:,}")
    rich.get_console().print(table)


def print_metrics(metrics: Metrics) -> None:
    table = Table("Class", *(Column(name, justify="right") for name in ("IoU", "Accuracy", counted(metrics).title())))
    for name, iou, accuracy, points in class_rows(metrics):
        table.add_row(Text(name), percent(iou), percent(accuracy), f"{points:,}")
    table.add_section()
    table.add_row("mean", percent(metrics["miou"]), percent(metrics["macc"]), style="bold")
    table.add_row("overall", "", percent(metrics["oa"]), f"{metrics['count']:,}")

    protocol, console = metrics["protocol"], rich.get_console()
    console.print(table)
    heading = f"{protocol['model']} on {protocol['dataset']}. Split: {protocol['split']}."
    for line in filter(None, (heading, describe_depth(metrics), *caveats(protocol))):
        console.print(Text(line), soft_wrap=True)
