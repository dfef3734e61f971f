"""The typed samples that models take, and the classes that label them."""

from wscn.samples.cloud import GREY, Placement, PointCloud
from wscn.samples.frame import Camera, Frame
from wscn.samples.images import Images
from wscn.samples.labels import IGNORE, Colour, LabelSet, Numbering

Sample = PointCloud | Frame  # as a data set holds it
Batch = PointCloud | Images  # as a model takes it

__all__ = [
    "GREY",
    "IGNORE",
    "Batch",
    "Camera",
    "Colour",
    "Frame",
    "Images",
    "LabelSet",
    "Numbering",
    "Placement",
    "PointCloud",
    "Sample",
]
