"""Pictures of frames."""

from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from wscn.io.images import pack_colours
from wscn.report.pictures import ScenePictures
from wscn.report.views import paint
from wscn.samples import Frame, LabelSet

_WIDTH = 640


def picture_frame(name: str, frame: Frame, classes: LabelSet, prediction: np.ndarray) -> ScenePictures:
    small, predicted = _small(frame), _small(replace(frame, labels=prediction)).labels
    assert small.labels is not None and predicted is not None
    images = {"image": small.rgb}
    if small.depth is not None:
        images["depth (black is unknown)"] = paint_depth(small.depth, small.depth)
    images |= {"truth": paint(small.labels, classes).colours, "prediction": paint(predicted, classes).colours}
    return ScenePictures.of(name, {title: Image.fromarray(image) for title, image in images.items()})


def picture_depth(name: str, frame: Frame, prediction: np.ndarray) -> ScenePictures:
    small, predicted = _small(frame), _small(frame.with_depth(prediction)).depth
    assert small.depth is not None and predicted is not None
    truth, found = (paint_depth(depth, small.depth) for depth in (small.depth, predicted))
    images = {"image": small.rgb, "truth (black is unknown)": truth, "prediction": found}
    return ScenePictures.of(name, {title: Image.fromarray(image) for title, image in images.items()})


def _small(frame: Frame) -> Frame:
    return frame.resize(_WIDTH, max(_WIDTH * frame.size[1] // frame.size[0], 1))


def overlay(rgb: np.ndarray, labels: np.ndarray, classes: LabelSet) -> np.ndarray:
    """The image, half covered by its classes' colours."""
    # Four bytes are gathered several times as fast as three.
    packed = pack_colours(np.array(classes.colours)).take(labels, mode="wrap")
    colours = cv2.cvtColor(packed.view(np.uint8).reshape(*labels.shape, 4), cv2.COLOR_RGBA2RGB)
    return cv2.addWeighted(rgb, 0.5, colours, 0.5, 0)


def paint_depth(depth: np.ndarray, scaled_as: np.ndarray) -> np.ndarray:
    """Near is bright."""
    probe = scaled_as.ravel()[:: scaled_as.size // 10_000 | 1]
    nearest = np.quantile(probe[probe > 0].clip(max=1e6), 0.02) if (probe > 0).any() else 1.0
    known = depth > 0
    shades = cv2.convertScaleAbs(np.float32(255 * nearest) / np.where(known, depth, np.inf))
    return cv2.cvtColor(cv2.applyColorMap(shades, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB) * known[..., None]
