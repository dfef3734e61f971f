"""Back ends: the few primitives that grids and layers are built from.

`reference.TorchBackend` states what each primitive means. The others subclass it and replace the slow ones.
"""

from typing import Literal

import torch

from wscn.sparse.kernels.reference import Epilogue, TorchBackend

__all__ = ["BackendError", "BackendName", "Epilogue", "TorchBackend", "select_backend"]

BackendName = Literal["auto", "torch", "numba", "triton"]


class BackendError(ValueError):
    """The chosen back end cannot run here."""


def select_backend(name: BackendName, features: torch.Tensor) -> TorchBackend:
    """The named back end. `auto` is Numba on the CPU, and torch for float64 and on other devices.

    Triton has not yet passed `python -m benchmarks.gpu` on a real GPU, so it runs only when named.
    """
    on_cpu = features.device.type == "cpu"
    if name == "auto":
        name = "numba" if on_cpu and features.dtype != torch.float64 else "torch"
    if name == "torch":
        return TorchBackend()
    if name == "numba":
        if not on_cpu:
            raise BackendError(f"the numba back end runs on the CPU, but the data is on {features.device}")
        from wscn.sparse.kernels.cpu import NumbaBackend

        return NumbaBackend()
    if name == "triton":
        try:
            from wscn.sparse.kernels.gpu import INTERPRETED, TritonBackend
        except ImportError as error:
            raise BackendError(
                f'this back end needs Triton ({error}); install it with: pip install "wscn[triton]"'
            ) from None
        if not features.is_cuda and not INTERPRETED:
            raise BackendError(f"the triton back end runs on a GPU, but the data is on {features.device}")
        return TritonBackend()
    raise BackendError(f"unknown back end {name!r}")
