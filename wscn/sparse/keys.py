"""Voxel coordinates as single integers that sort by cloud, then z, y and x."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

MAX_KERNEL_SIZE = 31
_GAP = MAX_KERNEL_SIZE // 2  # unused cells after each row and layer, so that no offset wraps into the next


class ExtentError(ValueError):
    """The points cannot be put on a grid."""


@dataclass(frozen=True)
class KeySpace:
    """A box of cells, numbered in mixed radix. Bits go to whichever axis needs them; nothing is allocated."""

    low: tuple[int, ...]  # (cloud, x, y, z) of the first cell
    high: tuple[int, ...]  # of the last, inclusive

    def __post_init__(self) -> None:
        if self.strides[0] * (self.high[0] - self.low[0] + 1) >= 2**62:
            cells = " x ".join(
                f"{high - low + 1:,}" for low, high in zip(self.low[1:], self.high[1:], strict=True)
            )
            raise ExtentError(
                f"the points span {cells} voxels, more than 64-bit keys can number; "
                "remove the farthest outliers or use larger voxels"
            )

    @property
    def strides(self) -> tuple[int, int, int, int]:
        x, y, z = (high - low + 1 + _GAP for low, high in zip(self.low[1:], self.high[1:], strict=True))
        return math.prod((x, y, z)), 1, x, x * y

    def pack(self, cloud: Tensor, cells: Tensor) -> Tensor:
        """[N] int64 keys of `cloud` [N] and `cells` [N, 3], which hold whole numbers in any dtype."""
        keys = (cloud.long() - self.low[0]).mul_(self.strides[0])
        for axis, low, stride in zip(cells.unbind(1), self.low[1:], self.strides[1:], strict=True):
            keys.add_(axis.to(torch.int64, copy=True).sub_(low), alpha=stride)
        return keys

    def unpack(self, keys: Tensor) -> Tensor:
        """[N, 4] int64 (cloud, x, y, z)."""
        per_cloud, _, per_row, per_layer = self.strides
        cloud = keys // per_cloud
        rest = keys.sub(cloud, alpha=per_cloud)
        z = rest // per_layer
        y = rest.sub_(z, alpha=per_layer) // per_row
        return torch.stack([cloud, rest.sub_(y, alpha=per_row), y, z], 1).add_(keys.new_tensor(self.low))

    def shifts(self, kernel_size: int) -> list[int]:
        """What each offset of a centred cube adds to a key, x varying fastest."""
        _, _, per_row, per_layer = self.strides
        reach = range(-(kernel_size // 2), kernel_size // 2 + 1)
        return [x + y * per_row + z * per_layer for z in reach for y in reach for x in reach]

    def coarser(self, stride: int) -> "KeySpace":
        low, high = ((cloud, *(cell // stride for cell in cells)) for cloud, *cells in (self.low, self.high))
        return KeySpace(low, high)
