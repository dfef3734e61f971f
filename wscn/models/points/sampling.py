"""Farthest-point sampling and nearest neighbours in blocks of points: Numba on the CPU, torch elsewhere.

Numba is imported on first use, so that the models need only torch on a GPU.
"""

import torch
from torch import Tensor


def farthest_points(xyz: Tensor, count: int) -> Tensor:
    """[B, count] rows of `xyz` [B, N, 3], from row 0. Any prefix is itself such a sample."""
    if not xyz.is_cpu:
        return farthest_points_torch(xyz, count)
    from wscn.models.points import sampling_cpu

    rows = torch.zeros(len(xyz), count, dtype=torch.int64)
    sampling_cpu.farthest_points(len(xyz), xyz.mT.contiguous().numpy(), rows.numpy())
    return rows


def nearest_points(queries: Tensor, xyz: Tensor, count: int) -> Tensor:
    """[B, Q, count] rows of `xyz` [B, N, 3] around `queries` [B, Q, 3], nearest first."""
    if not xyz.is_cpu:
        return nearest_points_torch(queries, xyz, count)
    from wscn.models.points import sampling_cpu

    rows = torch.zeros(*queries.shape[:2], count, dtype=torch.int64)
    sampling_cpu.nearest_points(len(xyz), queries.contiguous().numpy(), xyz.mT.contiguous().numpy(), rows.numpy())
    return rows


def farthest_points_torch(xyz: Tensor, count: int) -> Tensor:
    rows = xyz.new_zeros(len(xyz), count, dtype=torch.int64)
    distance = xyz.new_full(xyz.shape[:2], torch.inf)
    for index in range(1, count):
        latest = xyz.take_along_dim(rows[:, index - 1, None, None], 1)
        distance = torch.minimum(distance, (xyz - latest).square().sum(2))
        rows[:, index] = distance.argmax(1)
    return rows


def nearest_points_torch(queries: Tensor, xyz: Tensor, count: int) -> Tensor:
    # Not `cdist`: its matrix product would run in half precision under autocast.
    distance = sum((queries[:, :, None, axis] - xyz[:, None, :, axis]).square() for axis in range(3))
    return torch.as_tensor(distance).topk(count, largest=False).indices
