"""Every command and Python entry point, with its time and peak memory, on generated inputs of three sizes.

Each runs in a new process. Commands include their start-up; Python calls follow one warm-up on the small input.
"""

import argparse
import json
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_WSCN, _FRAME = "-m wscn", "image.jpg --depth depth.png --camera camera.json --overwrite --out out/a.png"
_ROOMS = "--cfg wscn_s3dis --data rooms --dataset.cache cache"
COMMANDS = {  # Python's arguments, in a folder of inputs
    "import torch": "-c 'import torch'",
    "train --help": f"{_WSCN} train --help",
    **{
        f"predict, {suffix}": f"{_WSCN} predict scan.{suffix} --overwrite --out out"
        for suffix in ("ply", "pcd", "las", "laz", "e57", "xyz", "npy")
    },
    "predict a frame, WSCN": f"{_WSCN} predict {_FRAME} --checkpoint ../wscn_rgbd.pt",
    "predict a frame, STDC1": f"{_WSCN} predict {_FRAME} --checkpoint ../stdc1_cityscapes.pt",
    "predict a frame, DeepLabv3+": f"{_WSCN} predict {_FRAME} --checkpoint ../deeplab_nyuv2.pt",
    "predict depth": f"{_WSCN} predict image.jpg --overwrite --checkpoint ../glpdepth_nyuv2.pt",
    "refine": f"{_WSCN} refine image.jpg labels.png --overwrite --out out/refined.png",
    "view --screenshot": f"{_WSCN} view scan.ply --screenshot out/view.png",
    "train, 10 steps": f"{_WSCN} train {_ROOMS} --train.steps 10 --train.epochs 1 --out run",
    "eval": f"{_WSCN} eval --checkpoint run",
    "compare": f"{_WSCN} compare --out out",
}
_LONGEST = 40  # seconds that a call may be expected to take


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="eval, compare and report need train")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs for another run")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return _write_inputs(options.inputs) if options.child == "inputs" else _time_calls(options.inputs, options.only)
    # This process stays small: a child's peak memory counts from its parent's.
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.inputs or Path(scratch)).absolute()
        child = [sys.executable, "-m", "benchmarks.interfaces", f"--inputs={root}"]
        if not (root / "index.json").exists():
            subprocess.run([*child, "--child=inputs"], check=True)
        index = json.loads((root / "index.json").read_text())
        folders = [root / size for size in index["sizes"]]
        _print_row("Seconds (GB)", *index["sizes"].values())
        _print_row("---", *["--:"] * len(folders))
        for name in filter(re.compile(options.only).search, COMMANDS):
            if name != "train, 10 steps":
                _time_command(name, folders[0])  # fills the caches of kernels and of files
            _print_row(f"`{name}`", *(_time_command(name, folder) for folder in folders))
        for name in filter(re.compile(options.only).search, index["calls"]):
            subprocess.run([*child, "--child=calls", f"--only={name}"], check=True)


def _time_command(name: str, folder: Path) -> str:
    arguments = [*shlex.split(COMMANDS[name]), *(_runs_to_compare(folder) if name == "compare" else ())]
    if name == "train, 10 steps":
        for made in ("run", "cache"):
            shutil.rmtree(folder / made, ignore_errors=True)
    started = time.perf_counter()
    _, status, usage = os.wait4(
        subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL).pid, 0
    )
    assert not status, f"{name} failed"
    return _cell(time.perf_counter() - started, usage.ru_maxrss)


def _runs_to_compare(folder: Path) -> Iterator[str]:
    """One for each room, under as many seeds."""
    metrics = json.loads((folder / "run/metrics.json").read_text())
    for seed, _ in enumerate(folder.glob("rooms/*/*")):
        metrics["protocol"]["seed"] = seed
        (folder / f"seed-{seed}.json").write_text(json.dumps(metrics))
        yield f"seed-{seed}.json"


def _write_inputs(root: Path) -> None:
    from benchmarks.interfaces.calls import CALLS, FRAME_MODELS, POINT_MODELS
    from benchmarks.interfaces.inputs import SIZES, write_inputs, write_untrained

    for name in (*POINT_MODELS, *FRAME_MODELS):
        write_untrained(root / f"{name}.pt", name)
    sizes = {name: write_inputs(root / name, size) for name, size in SIZES.items()}
    (root / "index.json").write_text(json.dumps({"sizes": sizes, "calls": list(CALLS)}))


def _time_calls(root: Path, name: str) -> None:
    from benchmarks.interfaces.calls import CALLS
    from benchmarks.interfaces.inputs import SIZES

    CALLS[name](root / "small")()
    cells, seconds = [], 0.0
    for size in SIZES:
        if 10 * seconds > _LONGEST:
            cells.append("not run")
            continue
        call, started = CALLS[name](root / size), time.perf_counter()
        call()
        seconds = time.perf_counter() - started
        cells.append(_cell(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
    _print_row(f"Python: {name}", *cells)


def _cell(seconds: float, kibibytes: int) -> str:
    return f"{seconds:.{3 if seconds < 0.1 else 2}f} ({1024 * kibibytes / 1e9:.1f})"


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
