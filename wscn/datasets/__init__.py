"""Data sets, and the augmented batches drawn from them."""

from wscn.datasets.base import Dataset, Scene, Split
from wscn.datasets.s3dis import S3DIS

__all__ = ["S3DIS", "Dataset", "Scene", "Split"]
