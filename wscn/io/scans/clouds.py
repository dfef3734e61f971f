"""Between scan files and clouds that are held whole in memory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wscn.errors import naming
from wscn.io.scans import open_scan, write_scan
from wscn.io.scans.base import AXES, CHANNELS, ArrayScan, Columns, Scan, as_records
from wscn.io.scans.units import Unit, Up, place_scan
from wscn.samples import IGNORE, LabelSet, PointCloud

log = logging.getLogger(__name__)

_MOST_CLASSES = 1000


@dataclass(frozen=True)
class LabelledScan:
    """A cloud, whose own labels are the truth, with a model's labels for it."""

    cloud: PointCloud
    classes: LabelSet
    prediction: np.ndarray | None = None  # [N] classes
    confidence: np.ndarray | None = None  # [N] probabilities of those classes


def read_cloud(
    scan: Scan, fields: Sequence[str], unit: Unit | None, up: Up | None, step: int = 1
) -> tuple[PointCloud, Columns]:
    """Every `step`th point that has a position, and those of `fields` that the scan has."""
    found = {name: field for name in fields if (field := scan.find(name))}
    placement, _ = place_scan(scan, unit, up)
    clouds, values = [], []
    for chunk in (chunk[::step] for chunk in scan.chunks()):
        cloud, finite = placement.place(scan.xyz(chunk), scan.rgb(chunk))
        clouds.append(cloud)
        values.append([np.array(chunk[field])[slice(None) if finite is None else finite] for field in found.values()])
    columns = {name: np.concatenate(parts) for name, *parts in zip(found, *values, strict=True)}
    return PointCloud.join(clouds), columns


def read_labelled(
    path: Path,
    most_points: int,
    columns: Sequence[str] | None = None,
    unit: Unit | None = None,
    up: Up | None = None,
    classes: LabelSet | None = None,
) -> LabelledScan:
    """With its `label` and `truth`, if any. `classes` names them where the file does not."""
    scan = open_scan(path, columns)
    with naming(path):
        cloud, fields = read_cloud(scan, ("label", "truth"), unit, up, scan.count // most_points + 1)
    for name, values in list(fields.items()):
        fields[name] = values = np.nan_to_num(values, nan=IGNORE)
        if values.dtype.kind not in "iuf" or (values % 1).any() or len(np.unique(values)) > _MOST_CLASSES:
            log.warning("%s: its `%s` does not hold class numbers, so is not shown.", path, name)
            del fields[name]
    known = classes or scan.classes or LabelSet((), ())
    others = sorted({int(number) for values in fields.values() for number in np.unique(values)} - {IGNORE, *known.ids})
    unnamed = LabelSet.from_names([*known.names, *(f"class {number}" for number in others)])
    classes = LabelSet(unnamed.names, known.colours + unnamed.colours[len(known) :], (*known.ids, *others))
    ids = np.array([IGNORE, *classes.ids])
    order = np.argsort(ids)
    labels = {name: order[np.searchsorted(ids[order], values)] - 1 for name, values in fields.items()}
    return LabelledScan(cloud.with_labels(labels.get("truth")), classes, labels.get("label"))


def write_labelled(path: Path, scan: LabelledScan) -> None:
    cloud, classes = scan.cloud, scan.classes
    assert scan.prediction is not None
    columns = dict(zip(AXES, cloud.world_xyz().T, strict=True))
    if cloud.rgb is not None:
        columns |= zip(CHANNELS, cloud.rgb.numpy().T, strict=True)
    if cloud.labels is not None:
        columns["truth"] = classes.to_ids(cloud.labels.numpy())
    confidence = np.ones(len(cloud)) if scan.confidence is None else scan.confidence
    added = {"label": classes.to_ids(scan.prediction), "confidence": confidence.astype(np.float32)}
    records = as_records(columns)
    write_scan(path, ArrayScan.of(records), [(records, added)], classes)
