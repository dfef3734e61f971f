"""Back ends: the few primitives that grids and layers are built from.

`reference.TorchBackend` states what each primitive means. The others subclass it and replace the slow ones.
"""

from typing import Literal

import torch

from wscn.sparse.kernels.reference import Epilogue, TorchBackend

__all__ = ["BackendName", "Epilogue", "TorchBackend", "select_backend"]

BackendName = Literal["auto", "torch", "numba"]


def select_backend(name: BackendName, features: torch.Tensor) -> TorchBackend:
    """The named back end. `auto` is Numba on the CPU, and torch for float64 and on other devices."""
    on_cpu = features.device.type == "cpu"
    if name == "auto":
        name = "numba" if on_cpu and features.dtype != torch.float64 else "torch"
    if name == "torch":
        return TorchBackend()
    if name == "numba":
        if not on_cpu:
            raise ValueError(f"the numba back end runs on the CPU, but the data is on {features.device}")
        from wscn.sparse.kernels.cpu import NumbaBackend

        return NumbaBackend()
    raise ValueError(f"unknown back end {name!r}")
