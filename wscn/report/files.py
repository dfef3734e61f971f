"""The files that an evaluation leaves: metrics.json, metrics.csv, curves.png and report.html."""

import base64
import csv
import io
import json
from pathlib import Path

import jinja2

from wscn.io.atomic import write_atomically, write_text
from wscn.report.curves import draw_curves
from wscn.report.pictures import ScenePictures
from wscn.report.results import Epoch, Metrics, caveats, class_rows, percent
from wscn.samples import LabelSet


def write_results(
    out: Path, metrics: Metrics, classes: LabelSet, history: list[Epoch], pictures: list[ScenePictures]
) -> Path:
    """Returns the report's path."""
    write_text(out / "metrics.json", json.dumps(metrics, indent=2) + "\n")
    write_text(out / "metrics.csv", _csv(metrics))
    curves = draw_curves(history) if history else None
    if curves:
        with write_atomically(out / "curves.png") as file:
            file.write(curves)
    write_text(out / "report.html", _html(metrics, classes, curves, pictures))
    return out / "report.html"


def _csv(metrics: Metrics) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["class", "iou", "accuracy", "points"])
    for row in class_rows(metrics):
        is_formula = row.name.lstrip().startswith(("=", "+", "-", "@"))  # a spreadsheet would run it
        writer.writerow(row._replace(name="'" + row.name) if is_formula else row)
    writer.writerow(["mean", metrics["miou"], metrics["macc"], None])
    writer.writerow(["overall", None, metrics["oa"], metrics["count"]])
    return text.getvalue()


def _html(metrics: Metrics, classes: LabelSet, curves: bytes | None, pictures: list[ScenePictures]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("wscn.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"percent": percent, "base64": lambda image: base64.b64encode(image).decode()}
    return templates.get_template("report.html.jinja").render(
        metrics=metrics,
        protocol=metrics["protocol"],
        caveats=caveats(metrics["protocol"]),
        rows=class_rows(metrics),
        colours=["#{:02x}{:02x}{:02x}".format(*colour) for colour in classes.colours],
        curves=curves,
        scenes=pictures,
    )
