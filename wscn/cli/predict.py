"""Label scans, or RGB-D frames. A scan comes back with all that it held, plus `label` and `confidence`."""

import argparse
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from wscn.cli.paths import require_free, unused
from wscn.cli.scan_options import add_scan_options
from wscn.errors import InputError, require

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    inputs: list[Path]
    outputs: list[Path]
    run: Callable[[Any], Any]  # from the segmenter to the count of each class


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    for path in options.inputs:
        require(path.exists(), f"{path}: no such file")
    require(options.tile_size is None or options.tile_size > 0, "--tile-size must be above 0")

    import torch

    from wscn.cli.process import prepare_process
    from wscn.engine.checkpoint import STARTER, Checkpoint
    from wscn.engine.predictor import Segmenter
    from wscn.io.frames import files_by_frame
    from wscn.io.images import IMAGE_SUFFIXES
    from wscn.report.terminal import print_counts

    first, checkpoint = options.inputs[0], Checkpoint.load(options.checkpoint, options.trust_code)
    is_frames = (
        first.suffix.lower() in IMAGE_SUFFIXES
        or options.depth
        or (first.is_dir() and not _scans_in(first) and files_by_frame(first))
    )
    if is_frames:
        needs_depth = not checkpoint.config.build_dataset().is_flat
        require(options.depth or not needs_depth, f"{first}: this model needs the image's --depth and --camera")
    jobs = _frame_jobs(options) if is_frames else _scan_jobs(options)
    require_free(
        [path for job in jobs for path in job.outputs], [path for job in jobs for path in job.inputs], options.overwrite
    )

    if options.checkpoint == Path(STARTER):
        log.info("Using the starter model, which knows indoor rooms only. For anything else, train your own.")
    prepare_process()
    segmenter = Segmenter.from_checkpoint(checkpoint.on_backend("auto"), options.device)
    segmenter, counts, failures = replace(segmenter, tile_size=options.tile_size or segmenter.tile_size), [], []
    for job in jobs:
        try:
            counts.append(job.run(segmenter))
            log.info("Wrote %s", ", ".join(map(str, job.outputs)))
        except InputError as error:  # one bad file should not cost the rest of a batch
            failures.append(str(error))
        except (MemoryError, torch.OutOfMemoryError):
            failures.append(f"{job.inputs[0]}: there is too little memory for it; try a smaller --tile-size")
    if counts:
        print_counts(segmenter.classes, sum(counts), "Pixels" if is_frames else "Points")  # type: ignore[arg-type]
    require(not failures, "\n".join(failures))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("wscn predict", description=__doc__)
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="scans (ply pcd las laz e57 xyz txt csv pts npy) or images, or a folder",
    )
    parser.add_argument(
        "--out", type=Path, help="a file, whose suffix picks the format, or a folder (default: beside the input)"
    )
    parser.add_argument(
        "--checkpoint",
        type=Path,
        default="starter",
        help="a run folder or file (default: the starter model, for rooms)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier outputs; inputs are never replaced")
    parser.add_argument("--tta", action="store_true", help="average over turned and mirrored views")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda and so on")
    parser.add_argument("--trust-code", action="store_true", help="let the checkpoint import classes outside wscn")
    scans = add_scan_options(parser)
    scans.add_argument(
        "--classification", action="store_true", help="also put the labels in a LAS output's classification"
    )
    scans.add_argument("--tile-size", type=int, metavar="VOXELS", help="the most to label at once (default: 1500000)")
    frames = parser.add_argument_group("frames")
    frames.add_argument("--depth", type=Path, help="the depth map, or a folder of them")
    frames.add_argument("--camera", type=Path, metavar="JSON", help="fx, fy, cx and cy, or a folder of such files")
    frames.add_argument(
        "--depth-scale", type=float, help="stored units in a metre (default: 1000 for integers, 1 for floats)"
    )
    frames.add_argument("--refine", action="store_true", help="move label boundaries onto the image's edges")
    frames.add_argument("--cloud", action="store_true", help="also write the labelled points, for `wscn view`")
    return parser


def _scans_in(path: Path) -> list[Path]:
    from wscn.io.scans import scans_among

    return scans_among(path.glob("[!.]*")) if path.is_dir() else [path]


def _output(options: argparse.Namespace, source: Path, name: str, suffix: str, several: bool) -> Path:
    from wscn.io.scans import LABELLED

    out: Path | None = options.out
    if out is None:
        beside = source.with_name(f"{source.stem}{LABELLED}{suffix}")
        return beside if options.overwrite else unused(beside)
    if out.is_dir() or not out.suffix:
        return out / f"{name}{suffix}"
    require(not several, f"{out}: for several inputs, --out must be a folder")
    return out


def _scan_jobs(options: argparse.Namespace) -> list[_Job]:
    from wscn.engine.scan_files import ScanOptions, label_scan
    from wscn.io.scans import FORMATS, require_writable

    require(not (options.camera or options.refine or options.cloud), "--camera, --refine and --cloud are for images")
    settings = ScanOptions(options.columns, options.unit, options.up, options.tta, options.classification)
    sources, jobs = [file for path in options.inputs for file in _scans_in(path)], []
    require(sources, f"{options.inputs[0]}: it holds no scans or images")
    for source in sources:
        require(source.suffix.lower() in FORMATS, f"{source}: not a format that wscn reads ({' '.join(FORMATS)})")
        out = _output(
            options, source, source.stem, ".ply" if source.suffix.lower() == ".e57" else source.suffix, len(sources) > 1
        )
        require_writable(out)
        require(
            FORMATS[out.suffix.lower()] == "las" or not options.classification, "--classification is for LAS and LAZ"
        )
        jobs.append(_Job([source], [out], partial(label_scan, source=source, out=out, options=settings)))
    return jobs


def _frame_jobs(options: argparse.Namespace) -> list[_Job]:
    from wscn.engine.frame_files import FrameOptions, label_frame, match_frames

    require(
        not (options.unit or options.up or options.classification), "--unit, --up and --classification are for scans"
    )
    require(options.out or not options.inputs[0].is_dir(), "for a folder of images, give an --out folder")
    settings = FrameOptions(options.depth_scale, options.tta, options.refine, options.cloud)
    frames, jobs = match_frames(options.inputs, options.depth, options.camera), []
    require(frames, f"{options.inputs[0]}: it holds no images")
    for name, files in frames.items():
        out = _output(options, files.image, name, ".png", len(frames) > 1)
        require(out.suffix.lower() == ".png", f"{out}: a label image's name must end in .png")
        inputs = [path for path in (files.image, files.depth, files.camera) if path]
        jobs.append(_Job(inputs, settings.outputs(out), partial(label_frame, files=files, out=out, options=settings)))
    return jobs
