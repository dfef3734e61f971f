"""What the image networks share."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from wscn.errors import require
from wscn.models.base import ImageModel
from wscn.models.dpa import Axis, CrissCrossDPA
from wscn.models.norm import Norm
from wscn.samples import Images

_IMAGENET_MEAN, _IMAGENET_SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def conv_norm(
    in_channels: int,
    out_channels: int,
    size: int = 3,
    stride: int = 1,
    *,
    relu: bool = True,
    groups: int = 1,
    dilation: int = 1,
    bias: bool = False,
) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, size, stride, size // 2 * dilation, dilation, groups, bias)
    return nn.Sequential(conv, Norm(out_channels), *[nn.ReLU(inplace=True)] * relu)


def depthwise_norm(channels: int, stride: int = 1, expansion: int = 1, relu: bool = False) -> nn.Sequential:
    return conv_norm(channels, channels * expansion, 3, stride, relu=relu, groups=channels)


def pooled(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True)


def enlarge(x: Tensor, factor: int) -> Tensor:
    return nn.functional.interpolate(x, scale_factor=factor, mode="nearest")


def standard_colour(images: Images) -> Tensor:
    """As the pretrained encoders expect it."""
    rgb = images.rgb.to(torch.get_default_dtype())
    mean, spread = rgb.new_tensor([_IMAGENET_MEAN, _IMAGENET_SPREAD])[..., None, None]
    return rgb.sub_(mean).div_(spread)


def mean_and_spread(maps: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """[C, 1, 1] each, of [B, C, H, W] maps, over the pixels that are not 0 in every channel."""
    known = (values.double().transpose(0, 1)[:, values.any(1)] for values in maps)
    count, total, squares = sum(torch.stack([values.pow(power).sum(1) for power in range(3)]) for values in known)  # type: ignore[misc]
    require(count.all(), "the training frames have no depth")
    mean = total / count
    return mean[:, None, None], (squares / count - mean.square()).clamp(min=1e-6).sqrt()[:, None, None]


class DPAHost(ImageModel):
    """A network that calls `attend` between its encoder and its head."""

    def __init__(self, channels: int, axes: Sequence[Axis], max_depth: float, rank: int | None) -> None:
        super().__init__()
        self.reads = "depth" if "depth" in axes else "colour"
        # Forked, so that one seed starts the rest of the network alike with attention and without.
        with torch.random.fork_rng([]):
            self.dpa = CrissCrossDPA(channels, axes, max_depth, rank) if axes else None

    def attend(self, features: Tensor, images: Images) -> Tensor:
        return self.dpa(features, images.depth) if self.dpa else features
