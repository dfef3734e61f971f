"""Distance attention (DPA; Woo, 2023), extended from an image's cross to a voxel's occupied neighbours."""

from typing import Literal

import torch
from torch import nn

from wscn.errors import require
from wscn.sparse import MAX_REACH, Linear, SparseTensor, cross, cube

Neighbourhood = Literal["cube", "cross"]


class SparseDPA(nn.Module):
    """`y_i = x_i + sum_j softmax_j(-|scales * (p_i - p_j)|) V(x_j)`, with p a voxel's place.

    That is its mean xyz, or where the grid's `chart` puts it: (depth, image x, image y) for a camera's cloud.

    Args:
        channels: Width of the input and the output.
        neighbourhood: The dilated 3x3x3 cube, or the cells along the three axes.
        reach: The cube's dilation, or the radius of the cross, in cells.
        cell: Width of a cell. The learned scales are per `reach * cell`, and start at 1.
    """

    def __init__(self, channels: int, neighbourhood: Neighbourhood, reach: int, cell: float) -> None:
        super().__init__()
        require(1 <= reach <= MAX_REACH, f"the reach of attention must be from 1 to {MAX_REACH} cells")
        self.offsets = cube(3, dilation=reach) if neighbourhood == "cube" else cross(reach)
        self.unit = reach * cell
        self.scales = nn.Parameter(torch.ones(3))
        self.value = Linear(channels, channels)

    def forward(self, x: SparseTensor) -> SparseTensor:
        attended = x.grid.backend.attend(self.value(x).features, x.grid.pairs(self.offsets), self.scales / self.unit)
        return x.with_features(x.features + attended.to(x.features.dtype))
