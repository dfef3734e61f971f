"""Getting scenes ready before any output is written."""

from collections.abc import Iterator, Sequence

from wscn.datasets import Scene
from wscn.errors import require
from wscn.report.terminal import track
from wscn.samples import Sample


def read(scenes: Sequence[Scene]) -> Iterator[Sample]:
    for scene in track(scenes, "Reading scenes"):
        scene.prepare()
        sample = scene.load()
        require(len(sample), f"{scene.name}: it has no points")
        yield sample


def prepare(scenes: Sequence[Scene]) -> None:
    for _ in read(scenes):
        pass
