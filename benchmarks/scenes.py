"""Rooms to measure on, as clouds or as distinct voxels."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from wscn.samples import PointCloud
from wscn.sparse import voxelize
from wscn.synthetic import generate_room

CLASSES = 13
ROOM = 25_000  # voxels in a usual office at 5 cm


class Voxels(NamedTuple):
    coordinates: Tensor  # [V, 4] int32 (cloud, x, y, z), non-negative and sorted, which suits every engine
    features: Tensor  # [V, 6] colour and position
    labels: Tensor  # [V]


def rooms(data: Path | None, test_only: bool = False) -> Iterator[PointCloud]:
    """S3DIS rooms under `data`, over and over, or generated ones. The test rooms come first."""
    if data is None:
        for seed in itertools.count():
            names, objects = zip(*generate_room(seed), strict=True)
            classes = np.unique(names, return_inverse=True)[1]
            rows = np.concatenate(objects)
            yield PointCloud.from_world(rows[:, :3], rows[:, 3:], np.repeat(classes, [len(part) for part in objects]))
    else:
        from wscn.datasets import S3DIS  # not at the top: the GPU check runs with torch and NumPy alone

        split = S3DIS().split(data)
        for scene in itertools.cycle([*split.test, *(() if test_only else split.train)]):
            scene.prepare()
            yield cast(PointCloud, scene.load())


def voxel_batch(data: Path | None, size: int, device: str = "cpu") -> Voxels:
    """Rooms at 5 cm, as one batch of exactly `size` voxels."""
    parts: list[Voxels] = []
    for index, cloud in enumerate(rooms(data)):
        assert cloud.rgb is not None and cloud.labels is not None
        values = torch.cat([cloud.rgb / 255 - 0.5, cloud.xyz], 1)
        voxels, rows = voxelize(cloud.xyz - cloud.xyz.amin(0), values, 0.05, backend="torch")
        coordinates = voxels.grid.coordinates + torch.tensor([index, 0, 0, 0])
        labels = rows.new_zeros(len(coordinates)).scatter_reduce(0, rows, cloud.labels.long(), "amax")
        parts.append(Voxels(coordinates.int(), voxels.features, labels))
        if sum(len(part.labels) for part in parts) >= size:
            break
    return Voxels(*(torch.cat(field)[:size].to(device) for field in zip(*parts, strict=True)))
