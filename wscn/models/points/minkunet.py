"""MinkUNet: Choy, Gwak and Savarese, "4D Spatio-Temporal ConvNets", 2019."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from wscn.errors import require
from wscn.models.base import PointModel
from wscn.models.points.inputs import voxelize_cloud
from wscn.models.points.minkowski_engine import MinkowskiEngine
from wscn.models.points.unet import UNet
from wscn.samples import PointCloud
from wscn.sparse import BackendName, VoxelGrid

VARIANTS = {  # widths, blocks
    "14A": ((32, 64, 128, 256, 128, 128, 96, 96), (1,) * 8),
    "18A": ((32, 64, 128, 256, 128, 128, 96, 96), (2,) * 8),
    "34C": ((32, 64, 128, 256, 256, 128, 96, 96), (2, 3, 4, 6, 2, 2, 2, 2)),
}


class MinkUNet(PointModel):
    """The MinkowskiNet baseline: a residual sparse U-Net with no voxel weights.

    Args:
        num_classes: Set from the data set.
        variant: The published size.
        voxel_size: Width of the finest cells, in metres.
        in_channels: 3 for colour; 6 for colour, then xyz with x and y centred on the cloud.
        stem_kernel: Size of the first convolution.
        stem: Its width.
        widths: Widths of the eight stages, in place of the variant's.
        blocks: Blocks in the eight stages, in place of the variant's.
        backend: The kernels to run on; `minkowski` runs the same weights on MinkowskiEngine.
    """

    def __init__(
        self,
        num_classes: int,
        variant: Literal["14A", "18A", "34C"] = "34C",
        voxel_size: float = 0.05,
        in_channels: Literal[3, 6] = 6,
        stem_kernel: Literal[3, 5, 7] = 5,
        stem: int = 32,
        widths: Sequence[int] | None = None,
        blocks: Sequence[int] | None = None,
        backend: Literal[BackendName, "minkowski"] = "auto",
    ) -> None:
        super().__init__()
        require(voxel_size > 0, f"model.voxel_size must be above 0, got {voxel_size}")
        self.voxel_size, self.in_channels = voxel_size, in_channels
        self.native = MinkowskiEngine() if backend == "minkowski" else None
        self.backend: BackendName = "auto" if backend == "minkowski" else backend
        widths, blocks = widths or VARIANTS[variant][0], blocks or VARIANTS[variant][1]
        self.unet = UNet(in_channels, num_classes, stem, widths, blocks, stem_kernel, engine=self.native)

    def forward(self, cloud: PointCloud) -> Tensor:
        voxels, rows = voxelize_cloud(cloud, self.voxel_size, "none", self.backend)
        inputs = voxels.features
        if self.in_channels == 6:
            inputs = torch.cat([inputs, _centred_positions(voxels.grid)], 1)
        if self.native is None:
            logits = self.unet(voxels.with_features(inputs)).features
        else:
            logits = self.native.run(self.unet, voxels.grid.coordinates, inputs)
        return logits.index_select(0, rows)


def _centred_positions(grid: VoxelGrid) -> Tensor:
    """Each voxel's mean xyz, with x and y measured from the mean of its cloud."""
    _, cloud, sizes = torch.unique_consecutive(grid.coordinates[:, 0], return_inverse=True, return_counts=True)
    centres = grid.backend.average(grid.positions(), cloud, sizes)
    centres[:, 2] = 0
    return grid.positions() - centres[cloud]
