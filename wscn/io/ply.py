"""PLY point clouds, with predictions beside the points."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import plyfile

from wscn.errors import InputError, naming, require
from wscn.io.atomic import write_atomically
from wscn.samples import IGNORE, LabelSet, PointCloud

_AXES, _CHANNELS = ("x", "y", "z"), ("red", "green", "blue")
_CLASS_COMMENT = "wscn_class "  # then [name, [red, green, blue]] as JSON, one comment per class, in order
MAX_CLASSES = 256


@dataclass(frozen=True)
class LabelledScan:
    """A cloud, whose own labels are the truth, with a model's labels for it."""

    cloud: PointCloud
    classes: LabelSet
    prediction: np.ndarray | None = None  # [N] classes
    confidence: np.ndarray | None = None  # [N] probabilities of those classes


def write_ply(path: Path, scan: LabelledScan) -> None:
    cloud = scan.cloud
    fields = dict(zip(_AXES, cloud.world_xyz().T, strict=True))
    if cloud.rgb is not None:
        fields |= zip(_CHANNELS, cloud.rgb.numpy().T, strict=True)
    if scan.prediction is not None:
        fields["label"] = scan.prediction.astype(np.int32)
    if scan.confidence is not None:
        fields["confidence"] = scan.confidence.astype(np.float32)
    if cloud.labels is not None:
        fields["truth"] = cloud.labels.numpy().astype(np.int32)
    layout = np.dtype([(name, values.dtype) for name, values in fields.items()])
    vertices = plyfile.PlyElement.describe(np.rec.fromarrays(list(fields.values()), layout), "vertex")
    classes = zip(scan.classes.names, scan.classes.colours, strict=True)
    with write_atomically(path) as file:
        plyfile.PlyData([vertices], comments=[_CLASS_COMMENT + json.dumps(entry) for entry in classes]).write(file)


def read_ply(path: Path) -> LabelledScan:
    """The vertices of a PLY file, less those whose position is not finite."""
    with naming(path):
        try:
            ply = plyfile.PlyData.read(path)
        except (plyfile.PlyParseError, ValueError, MemoryError) as error:
            raise InputError(f"not a readable PLY file: {error}") from None
        names = (ply["vertex"].data.dtype.names or ()) if "vertex" in ply else ()
        require(set(_AXES) <= set(names), "it has no vertices with x, y and z")
        # CloudCompare and MeshLab put these prefixes on the same fields.
        fields = {name.removeprefix("scalar_").removeprefix("diffuse_"): ply["vertex"][name] for name in names}
        finite = np.logical_and.reduce([np.isfinite(fields[axis]) for axis in _AXES])
        fields = {name: values[finite] for name, values in fields.items()}

        xyz = np.stack([fields[axis] for axis in _AXES]).T
        rgb = np.stack([fields[channel] for channel in _CHANNELS]).T if set(_CHANNELS) <= set(fields) else None
        if rgb is not None and rgb.dtype == np.uint16 and rgb.max(initial=0) > 255:
            rgb = rgb >> 8
        labels = {name: _class_indices(name, fields[name]) for name in ("label", "truth") if name in fields}
        count = max((values.max(initial=IGNORE) + 1 for values in labels.values()), default=0)
        cloud = PointCloud.from_world(xyz, rgb, labels.get("truth"))
        return LabelledScan(cloud, _classes(ply.comments, count), labels.get("label"), fields.get("confidence"))


def _class_indices(field: str, values: np.ndarray) -> np.ndarray:
    wrong = values[~np.isin(values, np.arange(IGNORE, MAX_CLASSES))]
    if len(wrong):
        raise InputError(f"`{field}` holds {wrong[0]}, but a class is a whole number from -1 to {MAX_CLASSES - 1}")
    return values.astype(np.int64)


def _classes(comments: list[str], at_least: int) -> LabelSet:
    try:
        entries = [
            json.loads(line.removeprefix(_CLASS_COMMENT)) for line in comments if line.startswith(_CLASS_COMMENT)
        ]
        names = tuple(str(name) for name, _ in entries)
        colours = tuple((int(red), int(green), int(blue)) for _, (red, green, blue) in entries)
    except (ValueError, TypeError):
        raise InputError("its `wscn_class` comments are damaged") from None
    unnamed = LabelSet.from_names([f"class {index}" for index in range(at_least)])
    return LabelSet(names + unnamed.names[len(names) :], colours + unnamed.colours[len(names) :])
