"""WSCN: An and Cho, "Weighted Sparse Convolutional Networks for Semantic Segmentation of 3-Dimensional Data"."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wscn.errors import require
from wscn.models.base import PointModel
from wscn.models.points.inputs import voxelize_cloud
from wscn.models.points.unet import UNet
from wscn.samples import PointCloud
from wscn.sparse import BackendName, Weighting


class WSCN(PointModel):
    """A sparse U-Net whose every convolution weights a voxel by the points that it holds.

    Args:
        num_classes: Set from the data set.
        voxel_size: Width of the finest cells, in metres.
        weighting: How point counts become weights: none, the paper's ratio n/N, or robust.
        stem: Width of the first convolution.
        widths: Widths of the encoder's stages, then of the decoder's.
        blocks: Blocks in each stage.
        residual: Whether a block is two convolutions with a shortcut, or one plain convolution.
        backend: The kernels to run on.
    """

    def __init__(
        self,
        num_classes: int,
        voxel_size: float = 0.05,
        weighting: Weighting = "robust",
        stem: int = 32,
        widths: Sequence[int] = (32, 64, 96, 128, 96, 64, 48, 32),
        blocks: int = 1,
        residual: bool = True,
        backend: BackendName = "auto",
    ) -> None:
        super().__init__()
        require(voxel_size > 0, f"model.voxel_size must be above 0, got {voxel_size}")
        self.voxel_size, self.weighting, self.backend = voxel_size, weighting, backend
        self.unet = UNet(8, num_classes, stem, widths, [blocks] * len(widths), residual=residual)

    def forward(self, cloud: PointCloud) -> Tensor:
        voxels, rows = voxelize_cloud(cloud, self.voxel_size, self.weighting, self.backend)
        colour, xyz = voxels.features.split(3, dim=1)
        place_in_cell = xyz / self.voxel_size - voxels.grid.coordinates[:, 1:] - 0.5
        height = xyz[:, 2:] - 1.5  # centred for a storey of 3 m
        # The constant shows the first layer the weight itself, so that it can tell dark from sparse.
        inputs = torch.cat([4 * colour, 2 * place_in_cell, height, torch.ones_like(height)], 1)
        return self.unet(voxels.with_features(inputs)).features.index_select(0, rows)
