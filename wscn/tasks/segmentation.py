"""Semantic segmentation: the loss, and the running totals of a pass over data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from wscn.errors import require
from wscn.samples import IGNORE, PointCloud
from wscn.tasks.metrics import Scores, confusion_matrix


@dataclass(frozen=True)
class Loss:
    """Cross-entropy over the points.

    Args:
        class_weights: none, or 1 / sqrt(each class's share of the training points).
    """

    class_weights: Literal["none", "inverse_sqrt"] = "inverse_sqrt"


class Tally:
    """Loss and confusion, summed over batches."""

    def __init__(self, classes: int) -> None:
        self.confusion, self.loss = torch.zeros(classes, classes, dtype=torch.int64), 0.0

    def add(self, logits: Tensor, cloud: PointCloud, loss: float) -> None:
        assert cloud.labels is not None
        confusion = confusion_matrix(cloud.labels, logits.detach().max(1).indices, len(self.confusion)).cpu()
        self.confusion += confusion
        self.loss += loss * int(confusion.sum())

    def summary(self) -> dict[str, float | None]:
        scores = Scores(self.confusion.numpy())
        loss = self.loss / scores.count if scores.count else None
        return {"loss": loss, "oa": scores.oa, "macc": scores.macc, "miou": scores.miou}


class Segmentation:
    def __init__(self, settings: Loss, classes: int, training: Iterable[PointCloud], device: torch.device) -> None:
        self.classes = classes
        counts = torch.zeros(classes)
        for cloud in training:
            assert cloud.labels is not None
            counts += torch.bincount(cloud.labels + 1, minlength=classes + 1)[1:]
        require(counts.any(), "the training scenes hold no labelled points")
        # A class with no training points takes the rarest one's weight, so that validation stays finite.
        counts = counts.clamp(min=counts[counts > 0].min())
        self.class_weights = counts.rsqrt().to(device) if settings.class_weights == "inverse_sqrt" else None

    def has_targets(self, cloud: PointCloud) -> bool:
        return cloud.labels is not None and bool((cloud.labels != IGNORE).any())

    def loss(self, logits: Tensor, cloud: PointCloud) -> Tensor:
        """The weighted mean over the labelled points, of which there must be some."""
        assert cloud.labels is not None
        # With classes along a leading axis, torch vectorises over points: three times as fast on the CPU.
        by_class, labels = logits.float().T[None], cloud.labels.long()[None]
        return torch.nn.functional.cross_entropy(by_class, labels, self.class_weights, ignore_index=IGNORE)

    def new_tally(self) -> Tally:
        return Tally(self.classes)
