"""The weighted sparse convolution and its gradients, written once for all back ends."""

from typing import Any

import torch
from torch import Tensor

from wscn.sparse.grid import Wiring
from wscn.sparse.kernels import Epilogue
from wscn.sparse.kernels.reference import scale_rows


def convolve(x: Tensor, weight: Tensor, scale: Tensor | None, wiring: Wiring, epilogue: Epilogue) -> Tensor:
    """`epilogue(sum over offsets k of (scale[u + k] * x[u + k]) @ weight[k])`, fused when not training.

    `x` is [inputs, in], `weight` [offsets, in, out] and `scale` [inputs].
    """
    if x.shape[1] != weight.shape[1]:
        raise ValueError(f"the layer takes {weight.shape[1]} channels, but got {x.shape[1]}")
    device = x.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
    if dtype not in wiring.backend.dtypes:
        dtype = torch.float32
    x, weight = x.to(dtype), weight.to(dtype)

    inputs = (x, weight, epilogue.gain, epilogue.bias, epilogue.residual)
    if torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in inputs):
        return epilogue.apply(_Convolution.apply(x, weight, scale, wiring))
    return wiring.backend.convolve(x, weight, wiring.forward(), scale, None, epilogue)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, scale: Tensor | None, wiring: Wiring) -> Tensor:
        context.save_for_backward(x, weight, scale)
        context.wiring = wiring
        return wiring.backend.convolve(x, weight, wiring.forward(), scale, None, Epilogue())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, scale = context.saved_tensors
        backend, forward, backward, mirrored = context.wiring
        x_gradient = weight_gradient = None
        if context.needs_input_grad[1]:
            weight_gradient = backend.weight_gradient(scale_rows(x, scale), gradient, forward())
        if context.needs_input_grad[0]:
            transposed = backend.transpose(weight, mirrored)
            x_gradient = backend.convolve(gradient, transposed, backward(), None, scale, Epilogue())
        return x_gradient, weight_gradient, None, None
