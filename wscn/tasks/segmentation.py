"""Semantic segmentation: the loss, and the running totals of a pass over data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from wscn.errors import require
from wscn.models.base import SharedLogits
from wscn.samples import IGNORE, PointCloud, Sample
from wscn.tasks.metrics import Scores


@dataclass(frozen=True)
class Loss:
    """Cross-entropy over the points.

    Args:
        class_weights: none, or the inverse square or fourth root of each class's share of the training points.
    """

    class_weights: Literal["none", "inverse_sqrt", "inverse_fourth_root"] = "inverse_sqrt"


_WEIGHT_POWERS = {"none": 0.0, "inverse_sqrt": -0.5, "inverse_fourth_root": -0.25}


class Tally:
    """Loss and confusion, summed over batches."""

    def __init__(self, classes: int) -> None:
        self.confusion, self.loss = torch.zeros(classes, classes, dtype=torch.int64), 0.0

    def add(self, logits: Tensor, targets: Tensor, loss: float) -> None:
        by_prediction = targets.new_zeros(self.confusion.shape).index_add_(0, logits.detach().max(1).indices, targets)
        self.confusion += by_prediction.T.cpu()
        self.loss += loss * int(by_prediction.sum())

    def summary(self) -> dict[str, float | None]:
        scores = Scores(self.confusion.numpy())
        loss = self.loss / scores.count if scores.count else None
        return {"loss": loss, "oa": scores.oa, "macc": scores.macc, "miou": scores.miou}


class Segmentation:
    def __init__(self, settings: Loss, classes: int, training: Iterable[Sample], device: torch.device) -> None:
        self.classes = classes
        counts = torch.zeros(classes)
        for sample in training:
            counts += torch.bincount(torch.as_tensor(sample.labels).flatten() + 1, minlength=classes + 1)[1:]
        require(counts.any(), "the training scenes hold no labelled points")
        # A class with no training points takes the rarest one's weight, so that validation stays finite.
        counts = counts.clamp(min=counts[counts > 0].min())
        self.class_weights = counts.pow(_WEIGHT_POWERS[settings.class_weights]).to(device)

    def has_targets(self, cloud: PointCloud) -> bool:
        return cloud.labels is not None and bool((cloud.labels != IGNORE).any())

    def targets(self, logits: SharedLogits, cloud: PointCloud) -> Tensor:
        """[groups, classes] int64 points of each class, so that the loss costs per voxel, not per point."""
        assert cloud.labels is not None
        columns = self.classes + 1  # IGNORE lands in an extra first one
        cells = (cloud.labels + 1).long().add_(logits.rows, alpha=columns)
        return torch.bincount(cells, minlength=len(logits.values) * columns).view(-1, columns)[:, 1:]

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The weighted mean over the labelled points, of which there must be some."""
        # With classes along a leading axis, torch vectorises over groups: three times as fast on the CPU.
        shares = (targets * self.class_weights).T
        return -(logits.float().T.log_softmax(0) * shares).sum() / shares.sum()

    def new_tally(self) -> Tally:
        return Tally(self.classes)
