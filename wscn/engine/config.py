"""A run's settings. These signatures are the schema of the YAML files and of the command line."""

import pkgutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar

from wscn.datasets import Dataset, Split
from wscn.datasets.augment import Augmentation
from wscn.errors import InputError, require
from wscn.models import PointModel
from wscn.rgbd.projection import Projection
from wscn.tasks.segmentation import Loss

T = TypeVar("T")

Precision = Literal["auto", "fp32", "bf16", "fp16"]


class ClassSpec(TypedDict):
    """A class and its constructor's arguments, as plain data."""

    class_path: str
    init_args: dict[str, Any]


@dataclass(frozen=True)
class Training:
    """How long and how to optimise.

    Args:
        epochs: Length of the schedule. Curves, validation and checkpoints follow each epoch.
        repeats: Crops drawn from each scene in an epoch.
        batch_size: Crops in a step.
        optimizer: AdamW, Muon, Adam, or SGD with momentum.
        learning_rate: The peak rate.
        momentum: SGD's momentum, or Adam's first beta.
        weight_decay: Weight decay.
        schedule: Cosine decay to zero, drops at even steps, or a drop when training accuracy stalls.
        decay: What a drop multiplies the rate by.
        decay_steps: Steps between drops of the step schedule; a time budget shrinks them with the rest.
        warmup: Share of the schedule in which the rate rises from zero.
        precision: auto is bf16 on GPUs that have it, fp16 on others, and fp32 on the CPU.
        workers: Data-loader processes. Default: none on the CPU, up to 8 on a GPU.
    """

    epochs: int = 100
    repeats: int = 30
    batch_size: int = 2
    optimizer: Literal["adamw", "muon", "adam", "sgd"] = "adamw"
    learning_rate: float = 0.006
    momentum: float = 0.9
    weight_decay: float = 0.05
    schedule: Literal["cosine", "step", "plateau"] = "cosine"
    decay: float = 0.1
    decay_steps: int = 10_000
    warmup: float = 0.03
    precision: Precision = "auto"
    workers: int | None = None

    def __post_init__(self) -> None:
        for name in ("epochs", "repeats", "batch_size", "learning_rate", "decay", "decay_steps"):
            require(getattr(self, name) > 0, f"train.{name} must be above 0")
        for name in ("momentum", "warmup"):
            require(0 <= getattr(self, name) < 1, f"train.{name} must be at least 0 and below 1")
        require(
            self.weight_decay >= 0 and (self.workers or 0) >= 0, "train.weight_decay and workers cannot be negative"
        )


@dataclass(frozen=True)
class Config:
    """Everything that defines a run.

    Args:
        data: The data set's folder.
        minutes: Fit the whole schedule into this much training time.
        init: A checkpoint to fine-tune, or `starter`. Its last layer is replaced unless the classes are the same.
        seed: Seeds the weights, the order of scenes and their augmentation.
        device: auto, cpu, cuda, cuda:1, mps and so on.
        holdout: Score on this many training scenes instead of the test scenes, for tuning.
    """

    model: ClassSpec
    dataset: ClassSpec
    data: str = "data/s3dis"
    minutes: float | None = None
    init: str | None = None
    seed: int = 0
    device: str = "auto"
    holdout: int = 0
    train: Training = field(default_factory=Training)
    loss: Loss = field(default_factory=Loss)
    augment: Augmentation = field(default_factory=Augmentation)
    projection: Projection = field(default_factory=Projection)

    def __post_init__(self) -> None:
        require(self.minutes is None or self.minutes > 0, "minutes must be above 0")
        require(0 <= self.seed < 2**63 and self.holdout >= 0, "seed and holdout must be 0 or more")

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Config":
        sections = {"train": Training, "loss": Loss, "augment": Augmentation, "projection": Projection}
        return cls(**values | {name: section(**values.get(name, {})) for name, section in sections.items()})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def settings(self) -> dict[str, Any]:
        """By dotted key, as on the command line."""
        return dict(_flatten(self.to_dict()))

    def build_model(self, num_classes: int) -> PointModel:
        return _build(self.model, PointModel, num_classes=num_classes)

    def build_dataset(self) -> Dataset:
        return _build(self.dataset, Dataset)  # type: ignore[type-abstract]

    def split(self, dataset: Dataset) -> Split:
        split = dataset.split(Path(self.data).expanduser())
        return split.hold_out(self.holdout) if self.holdout else split


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and key != "classes":
            yield from _flatten(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            yield prefix + key, list(value) if isinstance(value, tuple) else value


def _build(spec: ClassSpec, base: type[T], **extra: Any) -> T:
    try:
        found = pkgutil.resolve_name(spec["class_path"])
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {spec['class_path']}: {error}") from None
    require(isinstance(found, type) and issubclass(found, base), f"{spec['class_path']} is not a {base.__name__}")
    return found(**spec.get("init_args", {}), **extra)
