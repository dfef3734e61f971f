"""How scenes become the batches that a model takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from numpy.random import Generator

from wscn.config import Augmentation, Imaging, Projection
from wscn.datasets.augment.clouds import cut_frame, make_batch
from wscn.datasets.augment.images import augment_frame
from wscn.errors import InputError, require
from wscn.rgbd.gravity import level
from wscn.rgbd.hha import encode_hha
from wscn.rgbd.projection import cloud_of
from wscn.samples import Frame, Images, PointCloud, Sample

_MOST_WATCHED_POINTS = 4_000_000


@dataclass(frozen=True)
class CloudFeed:
    augmentation: Augmentation
    projection: Projection

    @property
    def together(self) -> int:
        """Crops that must stay in one batch."""
        return 2 if self.augmentation.mix else 1

    def augmented(self, samples: Sequence[Sample], randoms: Sequence[Generator]) -> PointCloud:
        # A frame is levelled first, since a window of it may show no floor.
        cut = (
            cut_frame(self.augmentation, level(sample), random) if isinstance(sample, Frame) else sample
            for sample, random in zip(samples, randoms, strict=True)
        )
        return make_batch(self.augmentation, [cloud_of(sample, self.projection) for sample in cut], randoms)

    def plain(self, sample: Sample) -> PointCloud:
        """For validation. The curves need logits, which tiles do not keep, so they watch one end of a vast scan."""
        if isinstance(sample, Frame) or len(sample) <= _MOST_WATCHED_POINTS:
            return cloud_of(sample, self.projection)
        return sample[sample.xyz[:, 0].topk(_MOST_WATCHED_POINTS, sorted=False).indices]


@dataclass(frozen=True)
class ImageFeed:
    imaging: Imaging
    reads: Literal["colour", "depth", "hha"]
    together = 1

    def augmented(self, samples: Sequence[Sample], randoms: Sequence[Generator]) -> Images:
        pairs = zip(samples, randoms, strict=True)
        return Images.of([augment_frame(self.imaging, self._encoded(sample), random) for sample, random in pairs])

    def plain(self, sample: Sample) -> Images:
        frame = self._encoded(sample)
        return Images.of([frame.resize(*self.imaging.working_size(frame.size, self.imaging.inference_scale))])

    def _encoded(self, sample: Sample) -> Frame:
        if not isinstance(sample, Frame):
            raise InputError("this model reads images, but was given a scan")
        require(
            self.reads == "colour" or sample.depth is not None,
            "this model reads depth, but the frame has none; a depth model can supply it (--depth-checkpoint)",
        )
        if self.reads != "hha":
            return sample
        # Before any crop, which may show no floor, and at no more than the size that is needed.
        frame = sample.resize(*min(sample.size, self.imaging.working_size(sample.size)))
        assert frame.depth is not None and frame.camera is not None
        return replace(frame, hha=encode_hha(frame.depth, frame.camera))


Feed = CloudFeed | ImageFeed
