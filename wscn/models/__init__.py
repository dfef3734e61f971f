"""Models. Each takes a typed sample and returns one prediction per point."""

from wscn.models.base import PointModel
from wscn.models.points.minkunet import MinkUNet
from wscn.models.points.pointcnn import PointCNN
from wscn.models.points.pointnet import PointNet
from wscn.models.points.wscn import WSCN

__all__ = ["WSCN", "MinkUNet", "PointCNN", "PointModel", "PointNet"]
