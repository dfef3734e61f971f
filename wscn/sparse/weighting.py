"""From a voxel's point count to its weight (An and Cho, 2023)."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

Weighting = Literal["none", "ratio", "robust"]
"""With n a voxel's point count: 1; the paper's `n / max(n)`; or `sqrt(min(n / 90th percentile of n, 1))`.

The bare ratio lets one overfull cell, such as a scanner's tripod, dim the whole cloud.
"""


def voxel_weights(
    weighting: Weighting, counts: Tensor, cloud: Tensor, sort: Callable[[Tensor], Tensor]
) -> Tensor | None:
    """[V] float32 weights, or None for `none`. `cloud` [V] ascends; each cloud is normalised by itself."""
    if weighting == "none":
        return None
    if weighting == "ratio":
        return counts / _percentile_by_cloud(counts, cloud, 100, sort)
    if weighting == "robust":
        return (counts / _percentile_by_cloud(counts, cloud, 90, sort)).clamp_(max=1).sqrt_()
    raise ValueError(f"unknown weighting {weighting!r}")


def _percentile_by_cloud(counts: Tensor, cloud: Tensor, percent: int, sort: Callable[[Tensor], Tensor]) -> Tensor:
    """For each voxel, that percentile of its cloud's counts. It is one of the counts, so scales with them."""
    ranked = sort(counts.add(cloud, alpha=2**32))
    sizes = torch.unique_consecutive(cloud, return_counts=True)[1]
    picked = ranked[sizes.cumsum(0) - 1 - (sizes - 1) * (100 - percent) // 100] % 2**32
    return picked.repeat_interleave(sizes, output_size=len(counts))
