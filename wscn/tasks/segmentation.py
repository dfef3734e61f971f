"""Semantic segmentation: the loss, and the running totals of a pass over data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from wscn.errors import require
from wscn.samples import IGNORE, PointCloud
from wscn.tasks.metrics import Scores, confusion_matrix

_LOVASZ_POINTS = 8192  # it sorts once per class, so it sees an even sample of a batch


@dataclass(frozen=True)
class Loss:
    """Cross-entropy over the points.

    Args:
        class_weights: none, or 1 / sqrt(each class's share of the training points).
        lovasz: Weight of the Lovász-softmax loss (Berman et al., 2018), a smooth stand-in for 1 - mIoU.
    """

    class_weights: Literal["none", "inverse_sqrt"] = "inverse_sqrt"
    lovasz: float = 0.0

    def __post_init__(self) -> None:
        require(self.lovasz >= 0, "loss.lovasz cannot be negative")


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
        self.classes, self.lovasz = classes, settings.lovasz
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
        loss = torch.nn.functional.cross_entropy(by_class, labels, self.class_weights, ignore_index=IGNORE)
        if self.lovasz:
            every = len(logits) // _LOVASZ_POINTS + 1
            loss = loss + self.lovasz * lovasz_softmax(by_class[0, :, ::every], labels[0, ::every])
        return loss

    def new_tally(self) -> Tally:
        return Tally(self.classes)


def lovasz_softmax(logits: Tensor, labels: Tensor) -> Tensor:
    """For `logits` [classes, N] and `labels` [N]: the mean over the classes that are present."""
    labelled = labels != IGNORE
    truth = (labels == torch.arange(len(logits), device=labels.device)[:, None]).float()
    errors, order = ((truth - logits.softmax(0)).abs() * labelled).sort(1, descending=True)
    truth, total = truth.gather(1, order), truth.sum(1, keepdim=True)
    jaccard = 1 - (total - truth.cumsum(1)) / (total + (1 - truth).cumsum(1))
    by_class = (errors * jaccard.diff(dim=1, prepend=torch.zeros_like(total))).sum(1, keepdim=True)
    return (by_class * (total > 0)).sum() / (total > 0).sum().clamp(min=1)
