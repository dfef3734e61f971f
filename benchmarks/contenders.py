"""The same MinkUNet and weights on each engine, from voxel coordinates to logits. Maps are built every call."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.scenes import CLASSES, Voxels
from wscn.models.points.minkowski_engine import MinkowskiEngine
from wscn.models.points.minkunet import VARIANTS
from wscn.models.points.unet import Engine, UNet
from wscn.sparse import BackendName, Linear, SparseConv3d, StridedConv3d, SubmanifoldConv3d, Weighting, voxelize


def reference_weights(variant: str) -> dict[str, Tensor]:
    """Random weights scaled so that, with fresh batch norms, the signal neither dies nor explodes."""
    torch.manual_seed(0)
    state = _minkunet(variant, Engine()).state_dict()
    return {name: 2 * value if name.endswith("conv.weight") else value for name, value in state.items()}


def _minkunet(variant: str, engine: Engine) -> UNet:
    return UNet(6, CLASSES, 32, *VARIANTS[variant], stem_kernel=5, engine=engine)


class Contender:
    """`half` is the type to compute in, if not float32; `threads` overrides torch's count."""

    def __init__(
        self,
        engine: Engine,
        variant: str,
        device: str = "cpu",
        half: torch.dtype | None = None,
        threads: int | None = None,
    ) -> None:
        self.unet = _minkunet(variant, engine).to(device)
        self.unet.load_state_dict(reference_weights(variant))
        self.device, self.half, self.threads = device, half, threads
        self.prepare()
        # At this rate the update costs its full time, and leaves the engines' weights equal.
        self.optimizer = torch.optim.SGD(self.unet.parameters(), lr=1e-12, momentum=0.9, fused=True)

    def prepare(self) -> None:
        for layer in self.unet.modules():
            if isinstance(layer, nn.BatchNorm1d):
                layer.momentum = 0.0  # likewise for the running statistics

    def logits(self, voxels: Voxels) -> Tensor:
        raise NotImplementedError

    def infer(self, voxels: Voxels) -> Tensor:
        with torch.no_grad(), self._settings(training=False):
            return self.logits(voxels)

    def train(self, voxels: Voxels) -> float:
        with self._settings(training=True):
            loss = nn.functional.cross_entropy(self.logits(voxels).float(), voxels.labels)
        with self._settings(training=True, autocast=False):
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        return loss.item()

    @contextmanager
    def _settings(self, training: bool, autocast: bool = True) -> Iterator[None]:
        if self.unet.training != training:
            self.unet.train(training)
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads or threads)
        try:
            with torch.autocast(self.device, self.half, enabled=autocast and self.half is not None):
                yield
        finally:
            torch.set_num_threads(threads)


class Ours(Contender):
    def __init__(
        self, variant: str, backend: BackendName = "auto", weighting: Weighting = "none", **settings: Any
    ) -> None:
        super().__init__(Engine(), variant, **settings)
        self.backend, self.weighting = backend, weighting

    def logits(self, voxels: Voxels) -> Tensor:
        cloud, cells = voxels.coordinates[:, 0], voxels.coordinates[:, 1:].float()
        x, rows = voxelize(cells, voxels.features, 1, cloud, weighting=self.weighting, backend=self.backend)
        return self.unet(x).features.index_select(0, rows)


class Minkowski(Contender):
    def __init__(self, variant: str) -> None:
        self.engine = MinkowskiEngine()
        super().__init__(self.engine, variant)

    def logits(self, voxels: Voxels) -> Tensor:
        return self.engine.run(self.unet, voxels.coordinates, voxels.features)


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
