"""The one path from a cloud to its labels, for validation, evaluation and users' programs."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from wscn.engine.checkpoint import Checkpoint
from wscn.engine.config import Precision
from wscn.engine.device import autocast, choose_device
from wscn.errors import require
from wscn.models import PointModel
from wscn.samples import IGNORE, LabelSet, PointCloud


@dataclass(frozen=True)
class Prediction:
    labels: np.ndarray  # [N] int64 indices into the segmenter's classes
    confidence: np.ndarray  # [N] float32 probability of that class


@dataclass(frozen=True)
class Segmenter:
    model: PointModel
    classes: LabelSet
    device: torch.device
    precision: Precision = "auto"

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, device: str = "auto") -> "Segmenter":
        target = choose_device(device)
        precision = checkpoint.config.train.precision if target.type == "cuda" else "fp32"
        return cls(checkpoint.build_model().to(target), checkpoint.classes, target, precision)

    def predict(self, xyz: ArrayLike, rgb: ArrayLike | None = None, tta: bool = False) -> Prediction:
        """Label [N, 3] points in metres, z up, with optional colours from 0 to 255 or 0 to 1.

        A point whose position is NaN or infinite keeps its row, with label -1 and confidence 0.
        """
        xyz, rgb = np.asarray(xyz), None if rgb is None else np.asarray(rgb)
        require(xyz.ndim == 2 and xyz.shape[1] == 3, f"expected positions [N, 3], got {list(xyz.shape)}")
        require(rgb is None or rgb.shape == xyz.shape, f"expected {len(xyz)} colours of 3 channels")
        finite = slice(None) if np.isfinite(xyz).all() else np.isfinite(xyz).all(1)
        found = self.label(PointCloud.from_world(xyz[finite], None if rgb is None else rgb[finite]), tta)
        labels, confidence = np.full(len(xyz), IGNORE), np.zeros(len(xyz), np.float32)
        labels[finite], confidence[finite] = found.labels, found.confidence
        return Prediction(labels, confidence)

    def label(self, cloud: PointCloud, tta: bool = False) -> Prediction:
        """With `tta`, probabilities are averaged over eight turned and mirrored copies."""
        cloud = cloud.to(self.device)
        total, views = self.logits(cloud).softmax(1), 8 if tta else 1
        for view in range(1, views):
            total += self.logits(_turned(cloud, view * np.pi / 4, mirror=view % 2 == 1)).softmax(1)
        confidence, labels = total.max(1)
        return Prediction(labels.cpu().numpy(), (confidence / views).cpu().numpy())

    def logits(self, cloud: PointCloud) -> Tensor:
        """[N, classes] float32, on the segmenter's device."""
        self.model.eval()
        with torch.no_grad(), autocast(self.device, self.precision):
            return self.model(cloud.to(self.device)).float()


def _turned(cloud: PointCloud, angle: float, mirror: bool) -> PointCloud:
    # No matrix product: under a caller's autocast it would round the coordinates.
    x, y, z = cloud.xyz.unbind(1)
    x, cos, sin = -x if mirror else x, float(np.cos(angle)), float(np.sin(angle))
    return replace(cloud, xyz=torch.stack([cos * x - sin * y, sin * x + cos * y, z], 1))
