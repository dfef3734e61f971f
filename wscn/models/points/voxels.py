"""Networks that read voxels, and give all the points of one the same answer."""

from torch import Tensor

from wscn.errors import InputError, require
from wscn.models.base import PointModel
from wscn.samples import PointCloud
from wscn.sparse import BackendError, BackendName, ExtentError, SparseTensor, Weighting, voxelize


class VoxelModel(PointModel):
    """A subclass defines `outputs`. `halvings` is how often its U-Net coarsens the grid."""

    def __init__(self, voxel_size: float, halvings: int, weighting: Weighting, backend: BackendName) -> None:
        super().__init__()
        require(voxel_size > 0, f"model.voxel_size must be above 0, got {voxel_size}")
        self.voxel_size, self.halvings, self.weighting, self.backend = voxel_size, halvings, weighting, backend
        self.grain = voxel_size * 2**halvings

    def forward(self, cloud: PointCloud) -> Tensor:
        return self.outputs(cloud).per_point()

    def voxelize(self, cloud: PointCloud) -> tuple[SparseTensor, Tensor]:
        return voxelize_cloud(cloud, self.voxel_size, self.weighting, self.backend)

    def merge(self, cloud: PointCloud) -> tuple[PointCloud, Tensor]:
        voxels, rows = voxelize_cloud(cloud, self.voxel_size)
        return PointCloud(voxels.grid.positions(), voxels.features, repeats=voxels.grid.counts), rows


def voxelize_cloud(
    cloud: PointCloud, size: float, weighting: Weighting = "none", backend: BackendName = "auto"
) -> tuple[SparseTensor, Tensor]:
    """Voxels holding the mean colour, from 0 to 255, and each point's row among them."""
    rgb = cloud.colours()
    try:
        return voxelize(cloud.xyz, rgb, size, cloud.batch, weighting=weighting, backend=backend, repeats=cloud.repeats)
    except (BackendError, ExtentError) as error:
        raise InputError(str(error)) from None
