"""The files that an evaluation leaves: metrics.json, metrics.csv, curves.png and report.html."""

import json
from pathlib import Path

from wscn.io.atomic import write_atomically, write_text
from wscn.report.curves import draw_curves
from wscn.report.formats import render_html, to_csv
from wscn.report.pictures import ScenePictures
from wscn.report.results import Epoch, Metrics, caveats, class_rows, counted, describe_depth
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
    totals = [("mean", metrics["miou"], metrics["macc"], None), ("overall", None, metrics["oa"], metrics["count"])]
    return to_csv([("class", "iou", "accuracy", "points"), *class_rows(metrics), *totals])


def _html(metrics: Metrics, classes: LabelSet, curves: bytes | None, pictures: list[ScenePictures]) -> str:
    return render_html(
        "report",
        metrics=metrics,
        protocol=metrics["protocol"],
        caveats=caveats(metrics["protocol"]),
        counted=counted(metrics),
        depth=describe_depth(metrics),
        rows=class_rows(metrics),
        colours=["#{:02x}{:02x}{:02x}".format(*colour) for colour in classes.colours],
        curves=curves,
        scenes=pictures,
    )
