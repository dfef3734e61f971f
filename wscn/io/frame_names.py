"""Telling by their names which files belong to one frame."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from wscn.errors import require
from wscn.io.images import IMAGE_SUFFIXES

LAYER_SUFFIXES = (*IMAGE_SUFFIXES, ".npy")  # of depth maps and label images
_OWN_OUTPUT = re.compile(r"\.(labelled|estimated|overlay)(-\d+)?$")
_ROLES = ("leftimg8bit", "disparity", "camera", "depth", "rgb", "color", "colour", "image", "label", "labels")


def frame_name(path: Path) -> str:
    """The path less its suffix and any ending such as `_depth`: what a frame's files have in common."""
    stem, _, role = path.stem.rpartition("_")
    return path.with_name(stem if stem and role.lower() in _ROLES else path.stem).as_posix()


def files_by_frame(folder: Path, suffixes: Iterable[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """Hidden files are left out, and so is what `wscn predict` wrote beside its inputs."""
    found: dict[str, Path] = {}
    for path in sorted(folder.rglob("[!.]*")):
        relative = path.relative_to(folder)
        is_hidden = any(part.startswith(".") for part in relative.parts)
        if path.suffix.lower() in suffixes and not is_hidden and not _OWN_OUTPUT.search(path.stem):
            name = frame_name(relative)
            require(name not in found, f"{found.get(name)} and {path} are both for the frame {name}")
            found[name] = path
    return found


def find_partners(
    images: Mapping[str, Path], folder: Path, noun: str, suffixes: Iterable[str] = LAYER_SUFFIXES
) -> dict[str, Path]:
    """The file in `folder` for each of `images`, by frame name."""
    files = files_by_frame(folder, suffixes)
    for name, image in images.items():
        require(name in files, f"{image}: {folder} has no {noun} of that name")
    return files
