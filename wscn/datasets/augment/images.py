"""Training crops for image networks. Geometry goes through `Frame`, which moves every layer and the camera alike."""

from dataclasses import replace

import cv2
import numpy as np

from wscn.config import Imaging
from wscn.errors import InputError
from wscn.samples import Frame


def augment_frame(settings: Imaging, frame: Frame, random: np.random.Generator) -> Frame:
    if random.random() < settings.cut_depth:
        frame = cut_depth(settings, frame, random)
    crop, whole = np.array(settings.crop or settings.working_size(settings.size or frame.size)), np.array(frame.size)
    # The window is cut first, so that no more is resized than is kept.
    zoom = np.exp(random.uniform(*np.log(settings.zoom))) * np.array(settings.working_size(frame.size)) / whole
    window = np.rint(crop / zoom).astype(int).clip(1)
    spare = whole - window
    corner = random.integers(np.minimum(spare, 0), np.maximum(spare, 0), endpoint=True)
    frame = frame.crop(*corner.tolist(), *window.tolist()).resize(*crop.tolist())
    if settings.flip and random.random() < 0.5:
        frame = frame.flip()
    return replace(frame, rgb=_recolour(settings, frame.rgb, random))


def cut_depth(settings: Imaging, frame: Frame, random: np.random.Generator) -> Frame:
    """Vertical CutDepth (Kim et al., 2022). Depth is scaled to bytes, where the paper's code lets it overflow."""
    if frame.depth is None:
        raise InputError("images.cut_depth needs frames with depth")
    start, extent = random.random(2)
    left = int(start * frame.size[0])
    strip = slice(left, left + int(max((1 - start) * frame.size[0] * extent * settings.cut_depth_width, 1)))
    rgb = frame.rgb.copy()
    rgb[:, strip] = np.rint(np.fmin(np.fmax(frame.depth[:, strip, None], 0) / settings.cut_depth_range, 1) * 255)
    return replace(frame, rgb=rgb)


def _recolour(settings: Imaging, rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    lit, curved, tinted = random.random(3) < settings.recolour
    brightness, contrast, gamma, hue, saturation, value = random.uniform(-1, 1, 6)
    levels = np.arange(256.0)
    if lit or curved:
        shades = levels / 255 * (1 + lit * settings.contrast * contrast) + lit * settings.brightness * brightness
        rgb = cv2.LUT(rgb, _as_bytes(255 * shades.clip(0, 1) ** (1 + curved * settings.gamma * gamma)))
    if tinted:
        hues = np.rint(levels + settings.hue * hue) % 180
        saturations = (levels + settings.saturation * saturation) * (levels > 0)  # grey has no hue to bring out
        table = _as_bytes(np.dstack([hues, saturations, levels + settings.value * value]))
        rgb = cv2.cvtColor(cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), table), cv2.COLOR_HSV2RGB)
    return rgb


def _as_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)
