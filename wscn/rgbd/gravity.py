"""Which way is up in a frame, from its floors and walls (Gupta, Arbeláez and Malik, 2013)."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from wscn.samples import Camera, Frame

_DOWN = np.array([0.0, 1.0, 0.0])  # for an upright camera
_NORMALS_ACROSS = 64
_USUAL_HEIGHT, _LEAST_HEIGHT = 1.3, 0.9  # metres; nothing that far below the camera means no floor in view


def level(frame: Frame) -> Frame:
    """The frame with a posed camera: z up, the walls along x and y, and the floor at z = 0. A known pose is kept."""
    camera = frame.camera or Camera.usual(*frame.size)
    if camera.pose is not None:
        return frame
    points, normals = np.empty((2, 3, 0)) if frame.depth is None else _surface(frame.depth, camera)
    up = -find_gravity(normals, (45, 45, 45, 30, 15, 15, 10, 10))
    forward = _wall_direction(normals, up)
    above_lowest = -np.sort(up @ points)[points.shape[1] // 200] if points.size else 0.0
    position = [0, 0, above_lowest if above_lowest > _LEAST_HEIGHT else _USUAL_HEIGHT]
    pose = np.column_stack([[forward, np.cross(up, forward), up], position])
    return replace(frame, camera=replace(camera, pose=pose))


def _surface(depth: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """[3, n] points and unit normals, on a coarse grid. A plane's inverse depth is linear in the pixel."""
    step = max(depth.shape[1] // _NORMALS_ACROSS, 1)
    rows, columns = max(depth.shape[0] // step, 1), depth.shape[1] // step
    depth, camera = depth[: rows * step, : columns * step], camera.resized(1 / step, 1 / step)
    known = (depth > 0).astype(np.float32)
    with np.errstate(divide="ignore", invalid="ignore"):
        layers = (known / np.fmax(depth, 1e-3), known)
        total, share = (cv2.resize(layer, (columns, rows), interpolation=cv2.INTER_AREA) for layer in layers)
        inverse = np.where(share > 0.5, total / share, np.nan).astype(np.float64)
        across = cv2.Sobel(inverse, -1, 1, 0, scale=camera.fx / 8, borderType=cv2.BORDER_REPLICATE)
        down = cv2.Sobel(inverse, -1, 0, 1, scale=camera.fy / 8, borderType=cv2.BORDER_REPLICATE)
        x, y = np.meshgrid((np.arange(columns) - camera.cx) / camera.fx, (np.arange(rows) - camera.cy) / camera.fy)
        normals = np.stack([across, down, inverse - x * across - y * down])
        length = np.sqrt((normals**2).sum(0))
        usable = inverse > 0.1 * length  # a surface seen edge on is really a jump in depth
    usable[[0, -1]] = usable[:, [0, -1]] = False
    return np.stack([x, y, np.ones_like(x)])[:, usable] / inverse[usable], normals[:, usable] / length[usable]


def find_gravity(normals: np.ndarray, tolerances: Sequence[float]) -> np.ndarray:
    """The direction most nearly along the floors' normals and across the walls', narrowed by degrees."""
    # One wall alone leaves the roll open, so there is a slight pull towards upright.
    gravity, pull = _DOWN, (1 + 0.01 * normals.shape[1]) * np.outer(_DOWN, _DOWN)
    for tolerance in np.radians(tolerances):
        alignment = np.abs(gravity @ normals)
        votes = (alignment < np.sin(tolerance)).astype(float) - (alignment > np.cos(tolerance))
        gravity = np.linalg.eigh((normals * votes) @ normals.T - pull)[1][:, 0]
    return gravity if gravity @ _DOWN > 0 else -gravity


def _wall_direction(normals: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The horizontal direction nearest the camera's own that is square to the walls."""
    forward = np.array([0, 0, 1]) - up[2] * up
    forward /= max(np.linalg.norm(forward), 1e-9)
    left = np.cross(up, forward)
    turn = np.angle(((forward @ normals + 1j * (left @ normals)) ** 4).sum()) / 4  # right angles apart agree
    return np.cos(turn) * forward + np.sin(turn) * left
