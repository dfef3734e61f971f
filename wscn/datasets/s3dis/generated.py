"""Generated rooms that train beside the real ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wscn import synthetic
from wscn.datasets.cache import CacheEntry
from wscn.datasets.s3dis.classes import INDEX_OF
from wscn.samples import PointCloud

_DENSITIES = (250, 1000, 4000)  # points per square metre


@dataclass(frozen=True)
class GeneratedRoom:
    seed: int
    cache_folder: str | None

    @property
    def name(self) -> str:
        return f"generated/{self.seed}"

    def prepare(self) -> None:
        self._cache().refresh([Path(synthetic.__file__)], self._generate)

    def load(self) -> PointCloud:
        return self._cache().load()

    def _cache(self) -> CacheEntry:
        return CacheEntry.for_source(Path(synthetic.__file__), self.name, self.cache_folder)

    def _generate(self) -> PointCloud:
        return labelled_room(self.seed, _DENSITIES[self.seed % len(_DENSITIES)])


def labelled_room(seed: int, density: float) -> PointCloud:
    names, objects = zip(*synthetic.generate_room(seed, density), strict=True)
    labels, rows = np.repeat([INDEX_OF[name] for name in names], list(map(len, objects))), np.concatenate(objects)
    return PointCloud.from_world(rows[:, :3], rows[:, 3:], labels)
