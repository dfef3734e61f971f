import csv
import json
import re

from wscn.report.files import write_results
from wscn.report.pictures import ScenePictures
from wscn.report.terminal import print_results
from wscn.samples import LabelSet


def test_the_report_is_self_contained(run):
    sources = re.findall(r'(?:src|href)="([^",]*)', (run / "report.html").read_text())
    assert sources == ["data:image/png;base64"] + ["data:image/jpeg;base64"] * 8


def test_names_stay_text_and_absent_classes_show_as_such(run, tmp_path, capsys):
    names = ["<script>alert(1)</script>", "=1+1", "[/bold]"]
    metrics = json.loads((run / "metrics.json").read_text())
    scores = dict(zip(names, [0.5, 0.25, None], strict=True))
    metrics |= {"iou": scores, "accuracy": scores, "precision": scores, "confusion": [[2, 2, 0], [0, 1, 0], [0, 0, 0]]}
    metrics["protocol"] |= {"data": names[0], "scenes": names}
    page = write_results(
        tmp_path, metrics, LabelSet.from_names(names), [], [ScenePictures(f'">{names[0]}', {"truth": b""})]
    )

    assert "<script" not in page.read_text()
    assert "&lt;script&gt;alert(1)" in page.read_text()
    assert ">n/a</td>" in page.read_text()
    rows = list(csv.reader((tmp_path / "metrics.csv").read_text().splitlines()))
    assert rows[2:4] == [["'=1+1", "0.25", "0.25", "1", "0.25"], ["[/bold]", "", "", "0", ""]]
    print_results(metrics)
    assert re.search(r"\[/bold\]\W+n/a", capsys.readouterr().out)
