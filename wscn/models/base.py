"""What a model is to the trainer and the predictor."""

from torch import Tensor, nn

from wscn.samples import PointCloud


class PointModel(nn.Module):
    """A subclass takes `num_classes`; its other constructor arguments are its settings in a config."""

    penalty: Tensor | float = 0.0  # added to the loss; a model with a regulariser sets it in `forward`

    def forward(self, cloud: PointCloud) -> Tensor:
        """[N, num_classes] logits, one row per point."""
        raise NotImplementedError
