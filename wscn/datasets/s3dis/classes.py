"""The 13 classes of S3DIS, and the orders in which prepared files number them."""

from typing import Literal

from wscn.samples import LabelSet

_COLOURS = {  # PointNet's, which most published figures use
    "ceiling": (0, 255, 0),
    "floor": (0, 0, 255),
    "wall": (0, 255, 255),
    "beam": (255, 255, 0),
    "column": (255, 0, 255),
    "window": (100, 100, 255),
    "door": (200, 200, 100),
    "table": (170, 120, 200),
    "chair": (255, 0, 0),
    "sofa": (200, 100, 100),
    "bookcase": (10, 200, 100),
    "board": (200, 200, 200),
    "clutter": (50, 50, 50),
}
CLASSES = LabelSet(tuple(_COLOURS), tuple(_COLOURS.values()))

ClassOrder = Literal["pointnet", "kpconv", "pointcnn", "minkowski"]
CLASS_ORDERS = {
    "pointnet": " ".join(CLASSES.names),
    "kpconv": "ceiling floor wall beam column window door chair table bookcase sofa board clutter",
    "pointcnn": "clutter ceiling floor wall beam column door window table chair sofa bookcase board",
    "minkowski": "clutter beam board bookcase ceiling chair column door floor sofa stairs table wall window",
}

# `stairs` is a 14th name in the annotations, which the usual protocol counts as clutter.
INDEX_OF = {name: index for index, name in enumerate(CLASSES.names)} | {"stairs": CLASSES.names.index("clutter")}
