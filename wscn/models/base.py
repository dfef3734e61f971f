"""What a model is to the trainer and the predictor."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wscn.samples import PointCloud


class SharedLogits(NamedTuple):
    """Logits for groups of points that share one answer. Points can outnumber the groups fifty times."""

    values: Tensor  # [groups, classes]
    rows: Tensor  # [N] each point's group

    def per_point(self) -> Tensor:
        return self.values.index_select(0, self.rows)


class PointModel(nn.Module):
    """A subclass takes `num_classes` and defines `forward`. Its other arguments are its settings in a config."""

    penalty: Tensor | float = 0.0  # added to the loss; a model with a regulariser sets it in `forward`
    grain: float = 0.8  # its coarsest step, in metres; the tiles of a large scan and their margins are multiples
    surveys_positions = False  # whether what `survey` finds would change if the scan were turned

    def forward(self, cloud: PointCloud) -> Tensor:
        """[N, num_classes] logits, one row per point."""
        raise NotImplementedError

    def shared_logits(self, cloud: PointCloud) -> SharedLogits:
        return SharedLogits(self(cloud), torch.arange(len(cloud), device=cloud.xyz.device))

    def merge(self, cloud: PointCloud) -> tuple[PointCloud, Tensor]:
        """Fewer points that get the same labels, and each original point's row among them."""
        return cloud, torch.arange(len(cloud), device=cloud.xyz.device)

    def survey(self, parts: Iterable[PointCloud]) -> Tensor | None:
        """What it must know of a whole scan to label a tile, which then carries it as `cloud.survey`."""
        return None
