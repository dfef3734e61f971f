"""What the samples that are made of tensors share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class TensorFields:
    def to(self, device: torch.device) -> Self:
        return replace(
            self, **{name: field.to(device, non_blocking=device.type == "cuda") for name, field in self._tensors()}
        )

    def pin_memory(self) -> Self:
        return replace(self, **{name: field.pin_memory() for name, field in self._tensors()})

    def _tensors(self) -> list[tuple[str, Any]]:
        return [(name, value) for name, value in vars(self).items() if isinstance(value, Tensor)]
