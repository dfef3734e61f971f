"""The U-Net's layers and weights on spconv or spconv-triton."""

import importlib
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.contenders import Contender
from benchmarks.scenes import Voxels
from wscn.models.points.unet import Engine
from wscn.sparse import Linear, SparseConv3d, StridedConv3d, SubmanifoldConv3d


class Spconv(Contender):
    """`package` is `spconv` or `spconv_triton`, which share an API."""

    def __init__(self, variant: str, package: str, **settings: Any) -> None:
        self.library = importlib.import_module(f"{package}.pytorch")
        if package == "spconv":  # its CPU build asks for a CUDA stream in the backward pass
            vars(importlib.import_module("spconv.pytorch.ops"))["get_current_stream"] = lambda: 0
        super().__init__(_SpconvEngine(), variant, **settings)

    def prepare(self) -> None:
        super().prepare()
        for layer in list(self.unet.modules()):
            if isinstance(layer, _SpconvUnit):
                layer.adopt(self.library)

    def logits(self, voxels: Voxels) -> Tensor:
        clouds, *shape = (voxels.coordinates.amax(0) + 1).tolist()
        shape = [-(-side // 16) * 16 for side in shape]  # or its strided layers drop voxels
        features = voxels.features.to(self.unet.classifier.weight.dtype)
        return self.unet(self.library.SparseConvTensor(features, voxels.coordinates, shape, clouds))


class _SpconvEngine(Engine):
    def __init__(self) -> None:
        self.level = 0

    def conv_norm(self, conv: SparseConv3d, relu: bool = True) -> nn.Module:
        """The U-Net builds its layers in the order that they run, which gives each its level."""
        if isinstance(conv, SubmanifoldConv3d):
            return _SpconvUnit(conv, relu, f"level {self.level}, size {conv.kernel_size}")
        step = 1 if isinstance(conv, StridedConv3d) else -1
        self.level += step
        return _SpconvUnit(conv, relu, f"stride to level {max(self.level, self.level - step)}")

    def up_and_join(self, up: nn.Module, x: Any, skip: Any) -> Any:
        x = up(x)
        return x.replace_feature(torch.cat([x.features, skip.features], 1))

    def classify(self, classifier: Linear, x: Any) -> Tensor:
        return x.features @ classifier.weight[0] + classifier.bias


class _SpconvUnit(nn.Module):
    def __init__(self, conv: SparseConv3d, relu: bool, key: str) -> None:
        super().__init__()
        self.conv: Any = conv
        self.norm, self.relu, self.key = nn.BatchNorm1d(conv.out_channels), relu, key

    def adopt(self, library: Any) -> None:
        """Replace our layer by spconv's with the same weights. Layers with one key share their map."""
        ours, size = self.conv, self.conv.kernel_size
        if size == 1:
            return
        sizes, options = (ours.in_channels, ours.out_channels, size), {"bias": False, "indice_key": self.key}
        if isinstance(ours, SubmanifoldConv3d):
            self.conv = library.SubMConv3d(*sizes, **options)
        elif isinstance(ours, StridedConv3d):
            self.conv = library.SparseConv3d(*sizes, stride=size, **options)
        else:
            self.conv = library.SparseInverseConv3d(*sizes, **options)
        by_zyx = ours.weight.detach().unflatten(0, (size, size, size))
        self.conv.weight = nn.Parameter(by_zyx.permute(4, 2, 1, 0, 3).contiguous())  # [out, x, y, z, in]

    def forward(self, x: Any, residual: Any = None) -> Any:
        y = x.replace_feature(x.features @ self.conv.weight[0]) if isinstance(self.conv, Linear) else self.conv(x)
        features = self.norm(y.features)
        if residual is not None:
            features += residual.features
        return y.replace_feature(features.relu_() if self.relu else features)
