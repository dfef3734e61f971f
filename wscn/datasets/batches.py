"""The stream of training batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch.utils.data

from wscn.datasets.augment import Augmentation
from wscn.datasets.base import Scene
from wscn.samples import PointCloud


@dataclass(frozen=True)
class Batches(torch.utils.data.Dataset[PointCloud]):
    """A step's batch depends on the seed and the step alone, so resuming and workers change nothing."""

    scenes: Sequence[Scene]
    size: int
    augmentation: Augmentation
    seed: int

    def __getitem__(self, step: int) -> PointCloud:
        clouds = [self._scene(draw).load() for draw in range(step * self.size, (step + 1) * self.size)]
        return self.augmentation.make_batch(clouds, np.random.default_rng([self.seed, 0, step]))

    def _scene(self, draw: int) -> Scene:
        """Every scene is drawn once before any is drawn again."""
        lap, place = divmod(draw, len(self.scenes))
        return self.scenes[np.random.default_rng([self.seed, 1, lap]).permutation(len(self.scenes))[place]]
