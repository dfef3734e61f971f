"""RGB-D frames and their cameras."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from wscn.errors import require


@dataclass(frozen=True)
class Camera:
    """A pinhole, in pixels; the centre of the first pixel is (0, 0). Its axes are right, down and forward."""

    fx: float
    fy: float
    cx: float
    cy: float
    pose: np.ndarray | None = None  # [3, 4] from its axes to a world with z up and the ground at z = 0

    def __post_init__(self) -> None:
        finite = np.isfinite([self.fx, self.fy, self.cx, self.cy]).all()
        require(finite and min(self.fx, self.fy) > 0, "a camera needs finite fx, fy, cx and cy, with fx and fy above 0")

    def resized(self, across: float, down: float) -> "Camera":
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return replace(self, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy)


@dataclass(frozen=True)
class Frame:
    rgb: np.ndarray  # [H, W, 3] uint8
    depth: np.ndarray | None = None  # [H, W] float32 metres along the camera's axis; 0 if missing, inf for the sky
    camera: Camera | None = None
    labels: np.ndarray | None = None  # [H, W] int16 classes, or IGNORE

    def __post_init__(self) -> None:
        shape = self.rgb.shape
        require(len(shape) == 3 and shape[2] == 3 and min(shape), f"expected an image [H, W, 3], got {list(shape)}")
        require(self.depth is None or self.camera is not None, "a frame with depth needs a camera")
        for name, layer in (("depth map", self.depth), ("label image", self.labels)):
            if layer is not None:
                size = "x".join(map(str, layer.shape[::-1]))
                require(layer.shape == shape[:2], f"the {name} is {size}, but the image is {shape[1]}x{shape[0]}")

    def __len__(self) -> int:
        return self.rgb.shape[0] * self.rgb.shape[1]

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.rgb.shape[1], self.rgb.shape[0]

    def crop(self, left: int, top: int, width: int, height: int) -> "Frame":
        camera = self.camera and replace(self.camera, cx=self.camera.cx - left, cy=self.camera.cy - top)
        return self._map(lambda layer: layer[top : top + height, left : left + width], camera)

    def resize(self, width: int, height: int) -> "Frame":
        """By nearest pixel: a blend of two depths would float between their surfaces."""
        across, down = width / self.size[0], height / self.size[1]
        columns, rows = ((np.arange(width) + 0.5) / across).astype(int), ((np.arange(height) + 0.5) / down).astype(int)
        camera = self.camera and self.camera.resized(across, down)
        return self._map(lambda layer: layer.take(rows, 0).take(columns, 1), camera)

    def flip(self) -> "Frame":
        """Mirrored left to right. Its world is mirrored in y."""
        camera = self.camera
        if camera is not None:
            pose = None if camera.pose is None else camera.pose * np.outer([1, -1, 1], [-1, 1, 1, 1])
            camera = replace(camera, cx=self.size[0] - 1 - camera.cx, pose=pose)
        return self._map(lambda layer: layer[:, ::-1], camera)

    def _map(self, change: Callable[[np.ndarray], np.ndarray], camera: Camera | None) -> "Frame":
        depth, labels = (None if layer is None else change(layer) for layer in (self.depth, self.labels))
        return Frame(change(self.rgb), depth, camera, labels)
