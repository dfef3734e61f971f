"""From points to the voxels that the sparse networks read."""

import torch
from torch import Tensor

from wscn.errors import InputError
from wscn.samples import GREY, PointCloud
from wscn.sparse import BackendError, BackendName, ExtentError, SparseTensor, Weighting, voxelize


def voxelize_cloud(
    cloud: PointCloud, voxel_size: float, weighting: Weighting, backend: BackendName
) -> tuple[SparseTensor, Tensor]:
    """Voxels holding the mean colour, from -0.5 to 0.5, and each point's row among them."""
    rgb = torch.full_like(cloud.xyz, GREY) if cloud.rgb is None else cloud.rgb.float()
    try:
        voxels, rows = voxelize(cloud.xyz, rgb, voxel_size, cloud.batch, weighting=weighting, backend=backend)
    except (BackendError, ExtentError) as error:
        raise InputError(str(error)) from None
    return voxels.with_features(voxels.features / 255 - 0.5), rows
