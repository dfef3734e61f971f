"""The plain torch back end: runs on any device, and defines what the fused ones must compute."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

# Which input row feeds which output row at each kernel offset, in whatever form its back end reads fastest.
KernelMap = Any


class Epilogue(NamedTuple):
    """What follows a convolution and can be fused into it: `relu(y * gain + bias + residual)`."""

    gain: Tensor | None = None  # [out]
    bias: Tensor | None = None  # [out]
    residual: Tensor | None = None  # [outputs, out]
    relu: bool = False

    def apply(self, y: Tensor) -> Tensor:
        dtype = y.dtype
        if self.gain is not None:
            y = y * self.gain
        if self.bias is not None:
            y = y + self.bias
        if self.residual is not None:
            y = y + self.residual
        return (y.relu() if self.relu else y).to(dtype)


@dataclass(frozen=True)
class PairLists:
    """For each offset, the input rows and the output rows that they feed."""

    pairs: list[tuple[Tensor, Tensor]]
    outputs: int


class TorchBackend:
    """Gather, multiply, scatter."""

    dtypes: tuple[torch.dtype, ...] = (torch.float32, torch.float64, torch.float16, torch.bfloat16)

    def sort(self, keys: Tensor) -> Tensor:
        return keys.sort().values

    def unique(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct int64 keys in ascending order, and each key's row among them."""
        return torch.unique(keys, return_inverse=True)

    def average(self, values: Tensor, rows: Tensor, counts: Tensor) -> Tensor:
        """[len(counts), C] means of `values` [N, C], grouped by `rows` [N]."""
        # Double precision keeps the mean independent of the order and repetition of points. MPS has none.
        wide = torch.float32 if values.is_mps else torch.float64
        sums = values.new_zeros(len(counts), values.shape[1], dtype=wide).index_add(0, rows, values.to(wide))
        return (sums / counts[:, None]).to(values.dtype)

    def map_from_table(self, table: Tensor) -> KernelMap:
        """`table[k, u]` is the input row that feeds output `u` through offset `k`, or -1."""
        present = table >= 0
        sizes = present.sum(1).tolist()
        offset, target = present.nonzero(as_tuple=True)
        source = table[offset, target].long()
        return PairLists(list(zip(source.split(sizes), target.split(sizes), strict=True)), table.shape[1])

    def search(self, keys: Tensor, shifts: Tensor) -> Tensor:
        """[len(shifts), len(keys)] int32 rows whose key is `keys[u] + shifts[k]`, or -1. `keys` ascend."""
        wanted = keys + shifts[:, None]
        found = torch.searchsorted(keys, wanted, out_int32=True).clamp_(max=len(keys) - 1)
        return found.where(keys[found] == wanted, -1)

    def list_pairs(self, table: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A neighbour table's (column, entry) pairs, column by column, and where each column's begin."""
        present = table.T >= 0
        column, offset = present.nonzero(as_tuple=True)
        counts = present.sum(1)
        return column, table[offset, column].long(), counts.cumsum(0) - counts

    def map_from_keys(self, keys: Tensor, shifts: Tensor) -> KernelMap:
        return self.map_from_table(self.search(keys, shifts))

    def transpose(self, weight: Tensor, mirror: bool) -> Tensor:
        """[offsets, in, out] as [offsets, out, in], with the offsets reversed if `mirror`."""
        return (weight.flip(0) if mirror else weight).mT

    def convolve(
        self,
        x: Tensor,
        weight: Tensor,
        kernel_map: KernelMap,
        input_scale: Tensor | None,
        output_scale: Tensor | None,
        epilogue: Epilogue,
    ) -> Tensor:
        """`y[u] = output_scale[u] * sum of (input_scale[i] * x[i]) @ weight[k]` over the map's pairs."""
        x = scale_rows(x, input_scale)
        total = torch.promote_types(x.dtype, torch.float32)
        y = x.new_zeros(kernel_map.outputs, weight.shape[2], dtype=total)
        for matrix, (source, target) in zip(weight, kernel_map.pairs, strict=True):
            y.index_add_(0, target, (x.index_select(0, source) @ matrix).to(total))
        return epilogue.apply(scale_rows(y, output_scale)).to(x.dtype)

    def weight_gradient(self, x: Tensor, gradient: Tensor, kernel_map: KernelMap) -> Tensor:
        """[offsets, in, out] sums of the outer products of `x[i]` and `gradient[u]` over the map's pairs."""
        return torch.stack([x[source].T @ gradient[target] for source, target in kernel_map.pairs])

    def batch_norm(self, x: Tensor, norm: torch.nn.BatchNorm1d, residual: Tensor | None, relu: bool) -> Tensor:
        """`relu(norm(x) + residual)` on the statistics of `x`, which has two rows or more. Differentiable."""
        return Epilogue(residual=residual, relu=relu).apply(norm(x))


def scale_rows(x: Tensor, scale: Tensor | None) -> Tensor:
    return x if scale is None else (x * scale[:, None]).to(x.dtype)
