"""What a data set is to the trainer and the evaluator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from wscn.errors import require
from wscn.samples import LabelSet, PointCloud


class Scene(Protocol):
    """A labelled cloud on disk. It is pickled for data-loader workers, so holds no points."""

    @property
    def name(self) -> str:
        """Unique in its data set, and usable as a relative path."""

    def prepare(self) -> None:
        """Check the source, and do any slow work once. Called before `load`."""

    def load(self) -> PointCloud: ...


@dataclass(frozen=True)
class Split:
    train: Sequence[Scene]
    test: Sequence[Scene]
    description: str  # how the scenes were divided, for reports
    synthetic: bool = False

    def hold_out(self, count: int) -> "Split":
        """Score on `count` training scenes, evenly spread, and leave the test scenes unseen."""
        require(count < len(self.train), f"cannot hold out {count} of {len(self.train)} training scenes")
        held = {(2 * index + 1) * len(self.train) // (2 * count) for index in range(count)}
        return replace(
            self,
            train=[scene for index, scene in enumerate(self.train) if index not in held],
            test=[scene for index, scene in enumerate(self.train) if index in held],
            description=f"validation on {count} scenes held out of the training side of: {self.description}",
        )


class Dataset(ABC):
    """Constructor arguments are the data set's settings in a config."""

    classes: LabelSet

    @abstractmethod
    def split(self, root: Path) -> Split:
        """Find the scenes under `root` and divide them, without reading any."""
