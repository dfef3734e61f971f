"""Weighted sparse convolution. This package imports nothing else of `wscn`, so it can be used alone."""

from wscn.sparse.grid import VoxelGrid
from wscn.sparse.kernels import BackendName
from wscn.sparse.keys import ExtentError
from wscn.sparse.layers import (
    ConvNorm,
    Linear,
    SparseConv3d,
    StridedConv3d,
    SubmanifoldConv3d,
    TransposedConv3d,
)
from wscn.sparse.tensor import SparseTensor, voxelize
from wscn.sparse.weighting import Weighting

__all__ = [
    "BackendName",
    "ConvNorm",
    "ExtentError",
    "Linear",
    "SparseConv3d",
    "SparseTensor",
    "StridedConv3d",
    "SubmanifoldConv3d",
    "TransposedConv3d",
    "VoxelGrid",
    "Weighting",
    "voxelize",
]
