"""Evening out stray labels."""

import torch
from torch import Tensor, nn

from wscn.sparse import SparseTensor, cube
from wscn.sparse.functional import convolve
from wscn.sparse.kernels import Epilogue

_FALL_OFF = 1.5  # per cell; chosen on held-out training rooms


class Smoothing(nn.Module):
    """Logits after each voxel's probabilities are averaged with its neighbours'. One fixed convolution does it."""

    kernel: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        shares = (-_FALL_OFF * torch.tensor(cube(3), dtype=torch.float32).norm(dim=1)).exp()
        self.register_buffer("kernel", shares[:, None, None] * torch.eye(classes), persistent=False)

    def forward(self, logits: SparseTensor) -> Tensor:
        values = logits.features.float()
        odds = (values - values.amax(1, keepdim=True)).exp()  # torch's softmax is slow on so few columns
        probabilities = odds / odds.sum(1, keepdim=True)
        sums = convolve(probabilities, self.kernel, None, logits.grid.neighbours(3), Epilogue()).float()
        return sums.clamp(min=1e-30).log_()
