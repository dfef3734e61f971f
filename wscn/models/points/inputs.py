"""From points to the voxels that the sparse networks read."""

import torch
from torch import Tensor

from wscn.samples import PointCloud
from wscn.sparse import BackendName, SparseTensor, Weighting, voxelize


def voxelize_cloud(
    cloud: PointCloud, voxel_size: float, weighting: Weighting, backend: BackendName
) -> tuple[SparseTensor, Tensor]:
    """Voxels holding mean colour (-0.5 to 0.5; grey if there is none) then mean xyz, and each point's row."""
    values = cloud.xyz.new_empty(len(cloud), 6)
    values[:, :3], values[:, 3:] = 128 if cloud.rgb is None else cloud.rgb, cloud.xyz
    voxels, rows = voxelize(cloud.xyz, values, voxel_size, cloud.batch, weighting=weighting, backend=backend)
    colour, xyz = voxels.features.split(3, dim=1)
    return voxels.with_features(torch.cat([colour / 255 - 0.5, xyz], 1)), rows
