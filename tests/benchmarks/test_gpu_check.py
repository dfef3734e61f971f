"""The GPU command's checks, under Triton's interpreter and with only the packages that it claims to need."""

PROGRAM = """
import sys
for absent in "numba pyarrow rich yaml jsonargparse matplotlib plyfile PIL jinja2 platformdirs filelock".split():
    sys.modules[absent] = None
from benchmarks import gpu
from benchmarks.scenes import Voxels, voxel_batch
voxels = voxel_batch(None, 600)
print([gpu.check_layers(voxels, precision) for precision in ("fp32", "tf32", "fp16", "bf16")])
print([gpu.check_training(Voxels(*(field[:60] for field in voxels)), steps=5)])
"""


def test_checks_pass_in_every_precision(python, optional):
    optional("triton")
    output = python("-c", PROGRAM, TRITON_INTERPRET="1")
    assert "[True, True, True, True]" in output, output
    assert "[True]" in output, output
