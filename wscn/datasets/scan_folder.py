"""A user's own labelled scans, in any format that wscn reads."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from wscn.datasets.base import Dataset, Split, split_folders
from wscn.datasets.cache import CachedScene, CacheEntry
from wscn.errors import naming, require
from wscn.io.scans import FORMATS, open_scan, scans_among
from wscn.io.scans.base import MOST_POINTS_IN_MEMORY
from wscn.io.scans.clouds import read_cloud
from wscn.io.scans.plausibility import require_plausible
from wscn.io.scans.units import Unit, Up
from wscn.samples import Numbering, Placement, PointCloud, Sample


class ScanFolder(Dataset):
    """Scans in train/ and test/, or in one folder, or a single file.

    Args:
        classes: Names, by the number that the label field holds. A list counts from 0; equal names are merged.
        label_field: The field that holds the labels.
        ignore: Numbers that mean unlabelled, unless they are classes.
        unit: The unit of the coordinates. Default: what each file says, else metres.
        up: The axis that points up. Default: z.
        columns: The names of the columns of text and .npy files that have none.
        cache: Folder for parsed scans. Default: the user's cache folder.
    """

    def __init__(
        self,
        classes: list[str] | dict[int, str],
        label_field: str = "classification",
        ignore: tuple[int, ...] = (),
        unit: Unit | None = None,
        up: Up | None = None,
        columns: list[str] | None = None,
        cache: str | None = None,
    ) -> None:
        self.numbering = Numbering(classes, ignore)
        self.classes, self.label_field, self.cache = self.numbering.classes, label_field, cache
        self.unit, self.up, self.columns = unit, up, columns
        self.settings = repr((classes, label_field, ignore, unit, up, columns))

    def split(self, root: Path) -> Split:
        if folders := split_folders(root):
            train, test = ([self._scene(root, file) for file in _scan_files(folder)] for folder in folders)
            return Split.of(train, test, f"{folders[0].name}/ and {folders[1].name}/", "scans")
        files = _scan_files(root)
        if len(files) > 1:
            return Split.last_fifth([self._scene(root, file) for file in files], "scans")
        rest, end = (self._scene(files[0].parent, files[0], part) for part in ("rest", "end"))
        return Split([rest], [end], "one scan, scored on the last fifth of its points along its longer side")

    def require_plausible(self, sample: Sample, grain: float) -> None:
        assert isinstance(sample, PointCloud)
        known = self.unit is not None, self.up is not None
        require_plausible(Placement.of(sample.xyz.numpy(), None), len(sample), grain, *known, "--dataset.")

    def _scene(self, root: Path, file: Path, part: str = "") -> CachedScene:
        name = file.relative_to(root).as_posix() + (part and f"-{part}")
        cache = CacheEntry.for_source(file, self.settings + part, self.cache)
        return CachedScene(name, file, partial(self._read, file, part), cache)

    def _read(self, file: Path, part: str) -> PointCloud:
        scan, field = open_scan(file, self.columns), self.label_field
        with naming(file):
            require(scan.find(field), f"it has no `{field}`; set dataset.label_field to one of {', '.join(scan.names)}")
            require(scan.count <= MOST_POINTS_IN_MEMORY, f"for training, cut it to {MOST_POINTS_IN_MEMORY:,} points")
            cloud, fields = read_cloud(scan, [field], self.unit, self.up)
            require(fields[field].dtype.kind in "iuf", f"`{field}` holds text, where classes are whole numbers")
            cloud = cloud.with_labels(self.numbering.to_labels(fields[field]))
        if not part or not len(cloud):
            return cloud
        along = cloud.xyz[:, int(cloud.xyz[:, :2].std(0).argmax())].numpy()
        at_end = along > np.quantile(along, 0.8)
        return cloud[torch.from_numpy(at_end == (part == "end"))]


def _scan_files(folder: Path) -> list[Path]:
    files = [folder] if folder.is_file() else scans_among(folder.rglob("[!.]*"))
    require(files, f"{folder}: it holds no scans ({' '.join(FORMATS)})")
    return files
