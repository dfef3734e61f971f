"""Getting scenes ready before any output is written."""

from collections.abc import Sequence

from wscn.datasets import Scene
from wscn.errors import require
from wscn.report.terminal import track


def prepare(scenes: Sequence[Scene]) -> None:
    for scene in track(scenes, "Reading scenes"):
        scene.prepare()
        require(len(scene.load()), f"{scene.name}: it has no points")
