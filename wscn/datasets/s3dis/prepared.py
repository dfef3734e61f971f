"""Rooms prepared by other toolkits: Pointcept's folders and PointNet's [N, 7] arrays."""

from pathlib import Path

import numpy as np

from wscn.datasets.s3dis.classes import CLASS_ORDERS, INDEX_OF, ClassOrder
from wscn.errors import InputError, naming, require
from wscn.io.arrays import map_array
from wscn.samples import IGNORE, PointCloud


def pointcept_files(room: Path) -> list[Path]:
    return [room / f"{name}.npy" for name in ("coord", "color", "segment")]


def read_pointcept_room(room: Path, order: ClassOrder) -> PointCloud:
    files = pointcept_files(room)
    xyz, rgb, numbers = map(_read_array, files)
    with naming(files[2]):
        require(numbers.size == len(xyz), f"it has {numbers.size} labels for {len(xyz)} points")
        labels = _renumber(numbers.ravel(), order)
    with naming(room):
        return PointCloud.from_world(xyz, rgb, labels)


def read_pointnet_room(file: Path, order: ClassOrder) -> PointCloud:
    rows = _read_array(file)
    with naming(file):
        require(rows.shape[1:] == (7,), f"expected [N, 7] of x y z r g b label, got {list(rows.shape)}")
        return PointCloud.from_world(rows[:, :3], rows[:, 3:6], _renumber(rows[:, 6], order))


def _read_array(file: Path) -> np.ndarray:
    with naming(file):
        array = map_array(file)
    require(array.ndim and array.dtype.kind in "iuf", f"{file}: not an array of numbers")
    return array


def _renumber(numbers: np.ndarray, order: ClassOrder) -> np.ndarray:
    names = CLASS_ORDERS[order].split()
    wrong = numbers[~np.isin(numbers, np.arange(IGNORE, len(names)))]
    if len(wrong):
        raise InputError(f"label {wrong[0]:g} is outside the class list (0 to {len(names) - 1}, or -1 to ignore)")
    return np.array([*(INDEX_OF[name] for name in names), IGNORE])[numbers.astype(np.int64)]
