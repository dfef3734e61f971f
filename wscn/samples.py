"""The typed samples that models take, and the classes that label them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wscn.errors import require

IGNORE = -1  # the label of a point that is neither learned from nor scored
GREY = 128  # stands in for missing colour

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class LabelSet:
    names: tuple[str, ...]
    colours: tuple[Colour, ...]

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def from_names(cls, names: Sequence[str]) -> "LabelSet":
        """Classes with colours that are spread by the golden angle, so that neighbours differ."""
        angles = 2.4 * np.arange(len(names))[:, None] + np.array([0, 2.1, 4.2])
        colours = (140 + 105 * np.cos(angles)).astype(int).tolist()
        return cls(tuple(names), tuple((red, green, blue) for red, green, blue in colours))


@dataclass(frozen=True)
class PointCloud:
    """One cloud, or several concatenated."""

    xyz: Tensor  # [N, 3] float32 metres from `origin`, z up, with the floor near z = 0
    rgb: Tensor | None = None  # [N, 3] uint8
    labels: Tensor | None = None  # [N] int16 classes, or IGNORE
    batch: Tensor | None = None  # [N] int64 index of each point's cloud; None for a single cloud
    bounds: Tensor | None = None  # [clouds, 2, 3] corners of the scenes that training crops were cut from
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)  # float64, since float32 moves in 0.5 m steps on a UTM map

    def __len__(self) -> int:
        return len(self.xyz)

    def __getitem__(self, rows: Tensor | slice) -> "PointCloud":
        return replace(replace(self, bounds=None)._map(lambda field: field[rows]), bounds=self.bounds)

    def to(self, device: torch.device) -> "PointCloud":
        return self._map(lambda field: field.to(device, non_blocking=device.type == "cuda"))

    def pin_memory(self) -> "PointCloud":
        return self._map(Tensor.pin_memory)

    def _map(self, change: Callable[[Tensor], Tensor]) -> "PointCloud":
        fields = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, **{name: change(value) for name, value in fields.items()})  # type: ignore[arg-type]

    @classmethod
    def from_world(
        cls, xyz: np.ndarray, rgb: np.ndarray | None = None, labels: np.ndarray | None = None
    ) -> "PointCloud":
        """From finite [N, 3] positions anywhere in the world, and [N, 3] colours from 0 to 255 or 0 to 1.

        The origin is each axis's first percentile: the floor's corner, unmoved by outliers and repeats.
        """
        require(xyz.ndim == 2 and xyz.shape[1] == 3, f"expected positions [N, 3], got {list(xyz.shape)}")
        require(rgb is None or rgb.shape == xyz.shape, f"expected {len(xyz)} colours of 3 channels")
        require(np.isfinite(xyz).all(), "some coordinates are NaN or infinite")
        rank = len(xyz) // 100
        origin = tuple(float(np.partition(axis, rank)[rank]) if len(axis) else 0.0 for axis in xyz.T)
        local = np.empty(xyz.shape, np.float32)
        for axis in range(3):
            np.subtract(xyz[:, axis], origin[axis], out=local[:, axis], dtype=np.float64, casting="same_kind")
        return cls(
            torch.from_numpy(local),
            None if rgb is None else torch.from_numpy(_as_bytes(rgb)),
            None if labels is None else torch.from_numpy(labels.astype(np.int16)),
            origin=origin,
        )

    @classmethod
    def concatenate(cls, clouds: Sequence["PointCloud"]) -> "PointCloud":
        """A batch of single clouds, each still relative to its own origin."""

        def join(name: str) -> Tensor | None:
            parts = [getattr(cloud, name) for cloud in clouds]
            return None if all(part is None for part in parts) else torch.cat(parts)

        batch = torch.repeat_interleave(torch.tensor([len(cloud) for cloud in clouds]))
        return cls(torch.cat([cloud.xyz for cloud in clouds]), join("rgb"), join("labels"), batch)

    def world_xyz(self) -> np.ndarray:
        """[N, 3] float64 positions as they were given, to float32's precision about the origin."""
        return self.xyz.numpy() + np.array(self.origin)


def _as_bytes(rgb: np.ndarray) -> np.ndarray:
    low, high = rgb.min(initial=0), rgb.max(initial=0)
    require(0 <= low <= high <= 255, f"colours must run from 0 to 255 or 0 to 1, but run from {low:g} to {high:g}")
    if rgb.dtype.kind == "f" and high <= 1:
        rgb = np.rint(rgb * 255)
    return np.stack([channel.astype(np.uint8) for channel in rgb.T], axis=1)
