"""The U-Net's layers on MinkowskiEngine, which is optional. Weights keep their names, so checkpoints carry over."""

import importlib
import warnings
from types import ModuleType

import torch
from torch import Tensor, nn

from wscn.errors import InputError
from wscn.models.points.unet import Engine, UNet, Voxels
from wscn.sparse import Linear, SparseConv3d, SubmanifoldConv3d, TransposedConv3d


def import_minkowski() -> ModuleType:
    threads = torch.get_num_threads()
    try:
        with warnings.catch_warnings(action="ignore"):  # about its CPU-only build and OMP_NUM_THREADS
            return importlib.import_module("MinkowskiEngine")
    except ImportError as error:
        raise InputError(
            f"MinkowskiEngine cannot be imported ({error}); install it with scripts/install_minkowski.sh, "
            "or use the back end `auto`"
        ) from None
    finally:
        torch.set_num_threads(threads)


class MinkowskiEngine(Engine):
    def __init__(self) -> None:
        import_minkowski()

    def run(self, unet: UNet, coordinates: Tensor, features: Tensor) -> Tensor:
        """Logits for distinct `coordinates` [V, 4], in their order."""
        if not len(features):
            return features.new_zeros(0, unet.classifier.out_channels)
        with torch.autocast(features.device.type, enabled=False):  # it has no half-precision kernels
            return unet(import_minkowski().SparseTensor(features.contiguous(), coordinates.int()))

    def conv_norm(self, conv: SparseConv3d, relu: bool = True) -> nn.Module:
        return _ConvNorm(conv, relu)

    def up_and_join(self, up: nn.Module, x: Voxels, skip: Voxels) -> Voxels:
        return _with_features(skip, torch.cat([up(x).F, skip.F], 1))

    def classify(self, classifier: Linear, x: Voxels) -> Tensor:
        return x.F @ classifier.weight[0] + classifier.bias


class _ConvNorm(nn.Module):
    """The operations of MinkowskiEngine's own residual block, in-place ones included."""

    def __init__(self, conv: SparseConv3d, relu: bool) -> None:
        super().__init__()
        self.conv, self.norm, self.relu = conv, nn.BatchNorm1d(conv.out_channels), relu
        library = import_minkowski()
        layer = (
            library.MinkowskiConvolutionTranspose
            if isinstance(conv, TransposedConv3d)
            else library.MinkowskiConvolution
        )
        stride = 1 if isinstance(conv, SubmanifoldConv3d) else conv.kernel_size
        native = layer(conv.in_channels, conv.out_channels, conv.kernel_size, stride, dimension=3)
        del native.kernel  # it borrows `conv.weight` in each call
        vars(self)["native"] = native

    def forward(self, x: Voxels, residual: Voxels | None = None) -> Voxels:
        native = vars(self)["native"]
        native.kernel = self.conv.weight.squeeze(0)
        y = native(x)
        features = self.norm(y.F)
        if residual is not None:
            features += residual.F
        return _with_features(y, features.relu_() if self.relu else features)


def _with_features(x: Voxels, features: Tensor) -> Voxels:
    return type(x)(features, coordinate_map_key=x.coordinate_map_key, coordinate_manager=x.coordinate_manager)
