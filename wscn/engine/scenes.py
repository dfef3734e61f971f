"""Getting scenes ready before any output is written."""

from collections.abc import Iterator, Sequence

from wscn.datasets import Scene
from wscn.engine import processes
from wscn.errors import require
from wscn.report.terminal import track
from wscn.samples import Sample


def prepare(scenes: Sequence[Scene]) -> None:
    """Once on each machine, since each may have its own cache."""
    for scene in track(processes.share_on_machine(scenes), "Preparing scenes"):
        scene.prepare()
    processes.wait()


def load(scene: Scene) -> Sample:
    sample = scene.load()
    require(len(sample), f"{scene.name}: it has no points")
    return sample


def read_share(scenes: Sequence[Scene]) -> Iterator[Sample]:
    prepare(scenes)
    return map(load, track(processes.share(scenes), "Reading scenes"))


def check(scenes: Sequence[Scene]) -> None:
    for _ in read_share(scenes):
        pass
    processes.wait()
