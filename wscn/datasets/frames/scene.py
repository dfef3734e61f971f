"""A frame on disk. Decoding costs little beside a training step, so frames are not cached."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from wscn.errors import naming
from wscn.io.frames import read_frame
from wscn.io.images import read_channel
from wscn.samples import Frame, Numbering


@dataclass(frozen=True)
class FrameScene:
    name: str
    load: Callable[[], Frame]

    def prepare(self) -> None:
        pass


def read_labelled_frame(
    image: Path,
    depth: Path | None,
    camera: Path | None,
    labels: Path | None,
    numbering: Numbering | None,
    depth_scale: float | None = None,
) -> Frame:
    frame = read_frame(image, depth, camera, depth_scale)
    if labels is None or numbering is None:
        return frame
    ids = read_channel(labels, "a label image")
    with naming(labels):
        return replace(frame, labels=numbering.to_labels(ids))
