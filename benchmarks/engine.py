"""MinkUNet34C on this engine, MinkowskiEngine and spconv, on the CPU: time, agreement and peak memory."""

import argparse
import ctypes
import json
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.contenders import Contender, Minkowski, Ours
from benchmarks.scenes import ROOM, voxel_batch
from benchmarks.spconv_contender import Spconv
from benchmarks.timing import interleaved, relative_error
from wscn.engine.device import describe_hardware, keep_freed_memory
from wscn.errors import InputError

OURS, MINKOWSKI, VARIANT, TOLERANCE = "wscn", "MinkowskiEngine", "34C", 1e-4
ENGINES: dict[str, Callable[[], Contender]] = {
    OURS: partial(Ours, VARIANT),
    MINKOWSKI: partial(Minkowski, VARIANT),
    "spconv": partial(Spconv, VARIANT, "spconv"),
    "spconv, 1 thread": partial(Spconv, VARIANT, "spconv", threads=1),  # on more, a race makes rows wrong
}
_TRAINING_FLOATS_PER_VOXEL = 4500
MODES = {"inference": Contender.infer, "training": Contender.train}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="an S3DIS folder (default: generated rooms)")
    parser.add_argument("--json", type=Path, help="where to write the results")
    parser.add_argument("--quick", action="store_true", help="one room only, and no memory measurement")
    options = parser.parse_args()
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()

    if "OPENBLAS_CORETYPE" in os.environ:
        print("OPENBLAS_CORETYPE is set, which can slow MinkowskiEngine: unset it for a fair comparison.")
    engines = {}
    for name, build in ENGINES.items():
        try:
            engines[name] = build()
        except (ImportError, InputError) as error:
            print(f"Leaving out {name}: {error}")
    plan = [(ROOM, 3)] if options.quick else [(ROOM, 5), (4 * ROOM, 2), (10 * ROOM, 1), (500_000, 1)]
    sizes = [_measure(engines, options.data, size, rounds, warm_up=size == ROOM) for size, rounds in plan]
    del engines
    if not options.quick and sys.platform == "linux":
        _add_peak_memory(sizes, options.data)

    results: dict[str, Any] = {"data": str(options.data or "generated rooms"), "torch": torch.__version__}
    results["hardware"] = describe_hardware(torch.device("cpu"))
    results["openblas_coretype"] = os.environ.get("OPENBLAS_CORETYPE")
    for mode in MODES:
        ratios = [size[mode][MINKOWSKI] / size[mode][OURS] for size in sizes if MINKOWSKI in size[mode]]
        results[f"{mode}_speedup"] = statistics.median(ratios) if ratios else None
    print(json.dumps(results, indent=2))
    if options.json:
        options.json.write_text(json.dumps(results | {"sizes": sizes}, indent=2) + "\n")


def _measure(engines: dict[str, Contender], data: Path | None, size: int, rounds: int, warm_up: bool) -> dict[str, Any]:
    """Engines whose logits differ from ours are dropped from `engines`, and never timed."""
    voxels = voxel_batch(data, size)
    expected = engines[OURS].infer(voxels)
    errors = {name: relative_error(engine.infer(voxels), expected) for name, engine in engines.items() if name != OURS}
    print(f"{size:,} voxels; logits differ by", ", ".join(f"{error:.0e} ({name})" for name, error in errors.items()))
    if not errors.get(MINKOWSKI, 0) <= TOLERANCE:
        raise SystemExit("Our logits are not MinkowskiEngine's, so there is nothing worth timing.")
    for name in [name for name, error in errors.items() if not error <= TOLERANCE]:
        print(f"  {name} is wrong, and is left out from here on")
        del engines[name]

    result: dict[str, Any] = {"voxels": size, "relative_error": errors}
    if not warm_up:  # grow the heap to this size, so that whoever runs first is not charged for it
        torch.ones(size, _TRAINING_FLOATS_PER_VOXEL)
    for mode, run in MODES.items():
        seconds = interleaved({name: partial(run, engine, voxels) for name, engine in engines.items()}, rounds, warm_up)
        result[mode] = seconds
        timings = (f"{name} {value:.3f} s ({value / seconds[OURS]:.1f}x)" for name, value in seconds.items())
        print(f"  {mode}:", ", ".join(timings), flush=True)
    return result


def _add_peak_memory(sizes: list[dict[str, Any]], data: Path | None) -> None:
    for size in sizes:
        size["peak_megabytes"] = {}
        for name in [name for name in (OURS, MINKOWSKI) if name in size["inference"]]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
                size["peak_megabytes"][name] = fresh_process.submit(
                    _peak_megabytes, name, data, size["voxels"]
                ).result()
        print(f"{size['voxels']:,} voxels; peak MB: {size['peak_megabytes']}", flush=True)


def _peak_megabytes(name: str, data: Path | None, size: int) -> dict[str, int]:
    """The whole process's resident memory: with the network loaded and idle, then at its peak in each mode."""
    keep_freed_memory()
    voxels, engine = voxel_batch(data, size), ENGINES[name]()
    engine.infer(voxel_batch(data, 1000))  # loads the engine's libraries and kernels
    ctypes.CDLL(None).malloc_trim(0)  # returns what setting up left behind
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    peaks = {"idle": _peak_so_far()}
    for mode, run in MODES.items():
        run(engine, voxels)
        peaks[mode] = _peak_so_far()
    return peaks


def _peak_so_far() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


if __name__ == "__main__":
    main()
