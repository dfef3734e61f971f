"""The typed samples that models take, and the classes that label them."""

from wscn.samples.cloud import GREY, Placement, PointCloud
from wscn.samples.frame import Camera, Frame
from wscn.samples.labels import IGNORE, Colour, LabelSet, Numbering

Sample = PointCloud | Frame

__all__ = ["GREY", "IGNORE", "Camera", "Colour", "Frame", "LabelSet", "Numbering", "Placement", "PointCloud", "Sample"]
