"""Distance attention (DPA; Woo, 2023), extended from an image's cross to a voxel's occupied neighbours."""

from typing import Literal

import torch
from torch import Tensor, nn

from wscn.errors import require
from wscn.sparse import MAX_REACH, Linear, SparseTensor, cross, cube

Neighbourhood = Literal["cube", "cross"]


def affinity(separation: Tensor, scales: Tensor) -> Tensor:
    """`exp(-|scales * separation|)` over the last axis: a softmax's numerator.

    Everything attends to itself, at distance 0, so the denominator is at least 1 and no shift is needed.
    torch defines the norm's gradient there as 0.
    """
    return torch.linalg.vector_norm(separation * scales, dim=-1).neg().exp()


class SparseDPA(nn.Module):
    """`y_i = x_i + sum_j softmax_j(-|scales * (p_i - p_j)|) V(x_j)`, with p a voxel's mean position.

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
        voxel, neighbour, firsts, separation = x.grid.pairs(self.offsets)
        shares = affinity(separation, self.scales / self.unit)
        totals = shares.new_zeros(len(firsts)).index_add(0, voxel, shares)

        # A weighted embedding bag sums rows in place: nothing of size pairs x channels exists, either way.
        values = self.value(x).features.to(shares.dtype)
        sums = nn.functional.embedding_bag(neighbour, values, firsts, mode="sum", per_sample_weights=shares)
        return x.with_features(x.features + (sums / totals[:, None]).to(x.features.dtype))
