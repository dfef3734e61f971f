"""HHA: depth as horizontal disparity, height and the angle with gravity (Gupta, Girshick, Arbeláez and Malik, 2014)."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from wscn.rgbd.gravity import find_gravity
from wscn.samples import Camera

_ANGLE_WINDOW, _GRAVITY_WINDOW = 7, 21
_GRAVITY_VOTES = 5000  # normals that find it, which is as good as all of them
_BAND = 1 << 15  # pixels
_TOLERANCES = (45,) * 5 + (15,) * 5


def encode_hha(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """[H, W, 3] uint8 from [H, W] metres. The constants suit rooms. A pixel with no depth is black."""
    known = (depth > 0) & (depth < np.inf)
    depth = np.where(known, depth, np.float32(1)).astype(np.float32, copy=False)
    inverse, mask = known / depth, known.astype(np.float32)
    x = ((np.arange(depth.shape[1]) - camera.cx) / camera.fx).astype(np.float32)[None]
    y = ((np.arange(depth.shape[0]) - camera.cy) / camera.fy).astype(np.float32)[:, None]

    def normals(window: int, step: int) -> Iterator[list[np.ndarray]]:
        """At every `step`th pixel, in bands of rows that stay in cache."""
        rows = max(_BAND // depth.shape[1], 2 * window) // step * step or step
        for top in range(0, len(depth), rows):
            band = slice(max(top - window // 2, 0), top + rows + window // 2)
            wanted = np.s_[top - band.start : top - band.start + rows : step, ::step]
            yield _normals(
                inverse[band], mask[band], (x[:, ::step], y[top : top + rows : step]), camera, window, wanted
            )

    step = max(int((depth.size / _GRAVITY_VOTES) ** 0.5), 1)
    votes = np.hstack([np.reshape(band, (3, -1)) for band in normals(_GRAVITY_WINDOW, step)])
    right, down, forward = find_gravity(votes[:, np.isfinite(votes).all(0)], _TOLERANCES).astype(np.float32)

    cosine = np.vstack([right * band[0] + down * band[1] + forward * band[2] for band in normals(_ANGLE_WINDOW, 1)])
    angle = np.arccos(np.fmax(cosine, -1).clip(max=1)) * np.float32(180 / np.pi) + 38  # no normal counts as 180 degrees
    height = depth * (-100 * (right * x + (down * y + forward)))  # centimetres
    lowest = height.min(where=known, initial=0)
    height -= lowest if lowest <= -90 else -130  # otherwise the floor is not in view
    channels = (310 / np.maximum(depth, 1), np.maximum(height, 0), angle)
    return cv2.merge([cv2.convertScaleAbs(channel * mask) for channel in channels])


def _normals(
    inverse: np.ndarray, mask: np.ndarray, rays: tuple[np.ndarray, ...], camera: Camera, window: int, wanted: Any
) -> list[np.ndarray]:
    """Unit normals, pointing away from the camera, at the `wanted` pixels; NaN where too few pixels have depth.

    A plane's inverse depth is linear in the pixel, so each window takes a least-squares fit. Offsets from its
    centre keep the sums small enough for float32.
    """
    powers = np.arange(-(window // 2), window // 2 + 1, dtype=np.float32) ** np.arange(3, dtype=np.float32)[:, None]

    def moment(layer: np.ndarray, across: int, down: int) -> np.ndarray:
        return cv2.sepFilter2D(layer, -1, powers[across], powers[down], borderType=cv2.BORDER_CONSTANT)[wanted]

    count, u, v, w = moment(mask, 0, 0), moment(mask, 1, 0), moment(mask, 0, 1), moment(inverse, 0, 0)
    uu, uv, vv = (
        count * moment(mask, 2, 0) - u * u,
        count * moment(mask, 1, 1) - u * v,
        count * moment(mask, 0, 2) - v * v,
    )
    uw, vw = count * moment(inverse, 1, 0) - u * w, count * moment(inverse, 0, 1) - v * w
    determinant = uu * vv - uv * uv
    determinant[determinant < 0.5] = np.nan  # a whole number, and 0 for pixels on one line
    across, down = (vv * uw - uv * vw) / determinant, (uu * vw - uv * uw) / determinant
    centre = (w - across * u - down * v) / count
    normal_x, normal_y = across * np.float32(camera.fx), down * np.float32(camera.fy)
    normal_z = centre - normal_x * rays[0] - normal_y * rays[1]
    length = np.sqrt(normal_x * normal_x + normal_y * normal_y + normal_z * normal_z)
    return [normal_x / length, normal_y / length, normal_z / length]
