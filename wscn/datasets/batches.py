"""The stream of training batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch.utils.data

from wscn.datasets.augment import Augmentation
from wscn.datasets.base import Scene
from wscn.rgbd.gravity import level
from wscn.rgbd.projection import Projection
from wscn.samples import Frame, PointCloud


@dataclass(frozen=True)
class Batches(torch.utils.data.Dataset[PointCloud]):
    """A step's batch depends on the seed and the step alone, so resuming and workers change nothing."""

    scenes: Sequence[Scene]
    size: int
    augmentation: Augmentation
    seed: int
    projection: Projection = field(default_factory=Projection)

    def __getitem__(self, step: int) -> PointCloud:
        random, clouds = np.random.default_rng([self.seed, 0, step]), []
        for draw in range(step * self.size, (step + 1) * self.size):
            sample = self._scene(draw).load()
            if isinstance(sample, Frame):  # levelled first, since a window may show no floor
                sample = self.augmentation.cut_frame(level(sample), random)
            clouds.append(self.projection.cloud_of(sample))
        return self.augmentation.make_batch(clouds, random)

    def _scene(self, draw: int) -> Scene:
        """Every scene is drawn once before any is drawn again."""
        lap, place = divmod(draw, len(self.scenes))
        return self.scenes[np.random.default_rng([self.seed, 1, lap]).permutation(len(self.scenes))[place]]
