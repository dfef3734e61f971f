"""From `wscn predict`'s options to its jobs, with every path checked before any is run."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wscn.cli.paths import unused
from wscn.engine.frame_files import FrameOptions, label_frame, match_frames
from wscn.engine.predictor import Segmenter
from wscn.engine.scan_files import ScanOptions, label_scan
from wscn.errors import require
from wscn.io.frames import files_by_frame
from wscn.io.images import IMAGE_SUFFIXES
from wscn.io.scans import FORMATS, LABELLED, require_writable, scans_among


class Job(NamedTuple):
    inputs: list[Path]
    outputs: list[Path]
    run: Callable[[Segmenter], np.ndarray]  # returns the count of each class


def is_for_frames(options: Namespace) -> bool:
    first = options.inputs[0]
    if options.depth or not first.is_dir():
        return bool(options.depth) or first.suffix.lower() in IMAGE_SUFFIXES
    return not any(file.suffix.lower() in FORMATS for file in first.iterdir()) and bool(files_by_frame(first))


def scan_jobs(options: Namespace) -> list[Job]:
    require(not (options.camera or options.refine or options.cloud), "--camera, --refine and --cloud are for images")
    settings = ScanOptions(options.columns, options.unit, options.up, options.tta, options.classification)
    sources: list[Path] = []
    jobs = []
    for path in options.inputs:
        sources += scans_among(path.glob("[!.]*")) if path.is_dir() else [path]
    require(sources, f"{options.inputs[0]}: it holds no scans or images")
    for source in sources:
        require(source.suffix.lower() in FORMATS, f"{source}: not a format that wscn reads ({' '.join(FORMATS)})")
        suffix = ".ply" if source.suffix.lower() == ".e57" else source.suffix
        out = _output(options, source, source.stem, suffix, len(sources) > 1)
        require_writable(out)
        is_las = FORMATS[out.suffix.lower()] == "las"
        require(is_las or not options.classification, "--classification is for LAS and LAZ")
        jobs.append(Job([source], [out], partial(label_scan, source=source, out=out, options=settings)))
    return jobs


def frame_jobs(options: Namespace) -> list[Job]:
    for_scans = options.unit or options.up or options.classification
    require(not for_scans, "--unit, --up and --classification are for scans")
    require(options.out or not options.inputs[0].is_dir(), "for a folder of images, give an --out folder")
    settings = FrameOptions(options.depth_scale, options.tta, options.refine, options.cloud)
    frames, jobs = match_frames(options.inputs, options.depth, options.camera), []
    require(frames, f"{options.inputs[0]}: it holds no images")
    for name, files in frames.items():
        out = _output(options, files.image, name, ".png", len(frames) > 1)
        require(out.suffix.lower() == ".png", f"{out}: a label image's name must end in .png")
        inputs = [path for path in (files.image, files.depth, files.camera) if path]
        jobs.append(Job(inputs, settings.outputs(out), partial(label_frame, files=files, out=out, options=settings)))
    return jobs


def _output(options: Namespace, source: Path, name: str, suffix: str, several: bool) -> Path:
    out: Path | None = options.out
    if out is None:
        beside = source.with_name(f"{source.stem}{LABELLED}{suffix}")
        return beside if options.overwrite else unused(beside)
    if out.is_dir() or not out.suffix:
        return out / f"{name}{suffix}"
    require(not several, f"{out}: for several inputs, --out must be a folder")
    return out
