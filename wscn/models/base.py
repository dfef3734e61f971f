"""What a model is to the trainer and the predictor."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from wscn.samples import Images, PointCloud


class SharedLogits(NamedTuple):
    """Logits for groups of points that share one answer. Points can outnumber the groups fifty times."""

    values: Tensor  # [groups, classes]
    rows: Tensor  # [N] each point's group

    def per_point(self) -> Tensor:
        return self.values.index_select(0, self.rows)


class Heads(NamedTuple):
    """An image network's [B, channels, h, w] outputs, at any resolution. All but the first serve training alone."""

    main: Tensor
    auxiliary: tuple[Tensor, ...] = ()  # logits that are scored at full size, as the main ones are
    coarse: tuple[Tensor, ...] = ()  # logits that are scored at their own size
    detail: Tensor | None = None  # one logit: whether a pixel lies on a boundary between classes


class Model(nn.Module):
    """A constructor's arguments are the model's settings in a config, except `num_classes`."""

    penalty: Tensor | float = 0.0  # added to the loss; a model with a regulariser sets its sum over the batch

    def outputs(self, batch: Any) -> Any:
        """What the loss and the predictor work from: `forward`, before it is spread over the points or pixels."""
        raise NotImplementedError


class PointModel(Model):
    """A 3D network. A subclass takes `num_classes` and defines `forward`."""

    grain: float = 0.8  # its coarsest step, in metres; the tiles of a large scan and their margins are multiples
    surveys_positions = False  # whether what `survey` finds would change if the scan were turned

    def forward(self, cloud: PointCloud) -> Tensor:
        """[N, num_classes] logits, one row per point."""
        raise NotImplementedError

    def outputs(self, cloud: PointCloud) -> SharedLogits:
        return SharedLogits(self(cloud), torch.arange(len(cloud), device=cloud.xyz.device))

    def merge(self, cloud: PointCloud) -> tuple[PointCloud, Tensor]:
        """Fewer points that get the same labels, and each original point's row among them."""
        return cloud, torch.arange(len(cloud), device=cloud.xyz.device)

    def survey(self, parts: Iterable[PointCloud]) -> Tensor | None:
        """What it must know of a whole scan to label a tile, which then carries it as `cloud.survey`."""
        return None


class ImageModel(Model):
    """An image network. A subclass takes `num_classes` and defines `outputs`. Sides are multiples of 32."""

    reads: Literal["colour", "depth", "hha"] = "colour"  # depth and HHA come with the colour

    def outputs(self, images: Images) -> Heads:
        raise NotImplementedError

    def forward(self, images: Images) -> Tensor:
        """[B, num_classes, H, W] logits."""
        return resize(self.outputs(images).main, images.shape)

    def start(self, training: Iterable[Images]) -> None:
        """Before a new run: load pretrained weights, and measure what it needs of the training set."""


class DepthModel(ImageModel):
    """It takes no `num_classes`, and its one output channel is depth in metres."""

    max_depth: float


def resize(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Bilinear, over the last two axes of four."""
    return x if x.shape[2:] == tuple(shape) else nn.functional.interpolate(x, tuple(shape), mode="bilinear")
