"""WSCN: An and Cho, "Weighted Sparse Convolutional Networks for Semantic Segmentation of 3-Dimensional Data"."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wscn.errors import require
from wscn.models.base import PointModel
from wscn.models.dpa import Neighbourhood, SparseDPA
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
        dpa_stages: The stages that end in distance attention, as indices into `widths`.
        dpa_neighbourhood: What a voxel attends to: the 3x3x3 cube, or the cells along its three axes.
        dpa_reach: The cube's dilation, or the radius of the cross, in that stage's cells.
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
        dpa_stages: Sequence[int] = (),
        dpa_neighbourhood: Neighbourhood = "cross",
        dpa_reach: int = 4,
        backend: BackendName = "auto",
    ) -> None:
        super().__init__()
        require(voxel_size > 0, f"model.voxel_size must be above 0, got {voxel_size}")
        self.voxel_size, self.weighting, self.backend = voxel_size, weighting, backend
        require(set(dpa_stages) <= set(range(len(widths))), "model.dpa_stages must be indices into model.widths")

        def attention(stage: int) -> list[nn.Module]:
            cell = voxel_size * 2 ** min(stage + 1, len(widths) - 1 - stage)
            return [SparseDPA(widths[stage], dpa_neighbourhood, dpa_reach, cell)] if stage in dpa_stages else []

        counts = [blocks] * len(widths)
        self.unet = UNet(8, num_classes, stem, widths, counts, residual=residual, closing_layers=attention)

    def forward(self, cloud: PointCloud) -> Tensor:
        voxels, rows = voxelize_cloud(cloud, self.voxel_size, self.weighting, self.backend)
        colour, xyz = voxels.features, voxels.grid.positions()
        place_in_cell = xyz / self.voxel_size - voxels.grid.coordinates[:, 1:] - 0.5
        height = xyz[:, 2:] - 1.5  # centred for a storey of 3 m
        # The constant shows the first layer the weight itself, so that it can tell dark from sparse.
        inputs = torch.cat([4 * colour, 2 * place_in_cell, height, torch.ones_like(height)], 1)
        return self.unet(voxels.with_features(inputs)).features.index_select(0, rows)
