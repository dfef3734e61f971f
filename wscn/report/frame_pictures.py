"""Pictures of frames."""

import cv2
import numpy as np
from PIL import Image

from wscn.io.images import pack_colours
from wscn.report.pictures import ScenePictures
from wscn.report.views import paint
from wscn.samples import Frame, LabelSet

_WIDTH = 640


def picture_frame(name: str, frame: Frame, classes: LabelSet, prediction: np.ndarray) -> ScenePictures:
    size = (_WIDTH, max(_WIDTH * frame.size[1] // frame.size[0], 1))
    small, predicted = frame.resize(*size), Frame(frame.rgb, labels=prediction).resize(*size).labels
    assert small.labels is not None and predicted is not None
    images = {"image": np.asarray(Image.fromarray(frame.rgb).resize(size))}
    if small.depth is not None:
        images["depth (black is unknown)"] = _paint_depth(small.depth)
    images |= {"truth": paint(small.labels, classes).colours, "prediction": paint(predicted, classes).colours}
    return ScenePictures.of(name, {title: Image.fromarray(image) for title, image in images.items()})


def overlay(rgb: np.ndarray, labels: np.ndarray, classes: LabelSet) -> np.ndarray:
    """The image, half covered by its classes' colours."""
    # Four bytes are gathered several times as fast as three.
    packed = pack_colours(np.array(classes.colours)).take(labels, mode="wrap")
    colours = cv2.cvtColor(packed.view(np.uint8).reshape(*labels.shape, 4), cv2.COLOR_RGBA2RGB)
    return cv2.addWeighted(rgb, 0.5, colours, 0.5, 0)


def _paint_depth(depth: np.ndarray) -> np.ndarray:
    known = depth > 0
    nearness = 1 / np.where(known, depth, np.inf)
    shades = (255 * nearness / max(np.quantile(nearness, 0.98), 1e-6)).clip(0, 255).astype(np.uint8)
    return cv2.applyColorMap(shades, cv2.COLORMAP_VIRIDIS)[..., ::-1] * known[..., None]
