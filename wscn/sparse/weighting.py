"""From a voxel's point count to its weight (An and Cho, 2023)."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

Weighting = Literal["none", "ratio", "robust"]
"""With n a voxel's point count: 1; the paper's `n / max(n)`; or `sqrt(min(n / 90th percentile of n, 1))`.

The bare ratio lets one overfull cell, such as a scanner's tripod, dim the whole cloud.
"""


def voxel_weights(
    weighting: Weighting, counts: Tensor, cloud: Tensor | None, sort: Callable[[Tensor], Tensor]
) -> Tensor | None:
    """[V] float32 weights, or None for `none`. Each cloud is normalised by itself.

    `cloud` [V] ascends, or is None for a single cloud.
    """
    if weighting == "none" or not len(counts):
        return None
    if weighting == "ratio":
        return counts / _percentile_by_cloud(counts, cloud, 100, sort)
    if weighting == "robust":
        return (counts / _percentile_by_cloud(counts, cloud, 90, sort)).clamp_(max=1).sqrt_()
    raise ValueError(f"unknown weighting {weighting!r}")


def _percentile_by_cloud(
    counts: Tensor, cloud: Tensor | None, percent: int, sort: Callable[[Tensor], Tensor]
) -> Tensor:
    """For each voxel, that percentile of its cloud's counts. It is one of the counts, so scales with them."""
    if cloud is None:  # the usual case in inference, where each small operation shows
        return sort(counts)[_rank(len(counts), percent)]
    ranked = sort(counts.add(cloud, alpha=2**32))
    sizes = torch.unique_consecutive(cloud, return_counts=True)[1]
    picked = ranked[sizes.cumsum(0) - sizes + _rank(sizes, percent)] % 2**32
    return picked.repeat_interleave(sizes, output_size=len(counts))


def _rank(size: Any, percent: int) -> Any:
    """Where a percentile stands among `size` sorted values, rounded up."""
    return size - 1 - (size - 1) * (100 - percent) // 100
