"""Training crops and their augmentation, in one compiled pass so that million-point rooms load quickly."""

from collections.abc import Sequence
from dataclasses import replace

import numba
import numpy as np
import torch

from wscn.config import Augmentation
from wscn.samples import GREY, Frame, PointCloud


def cut_frame(settings: Augmentation, frame: Frame, random: np.random.Generator) -> Frame:
    """The changes that a frame takes before it becomes a cloud."""
    whole = np.array(frame.size)
    size = np.ceil(whole * random.uniform(*settings.window)).astype(int)
    # Windows that overhang are pushed back in, or the edges of the frame would hardly be seen.
    corner = (random.uniform(-0.2, 1.2, 2).clip(0, 1) * (whole - size)).astype(int)
    frame = frame.crop(*corner.tolist(), *size.tolist())
    if frame.depth is None or random.random() >= settings.depth_drop:
        return frame
    depth = frame.depth.copy()
    for place, extent in random.random((6, 2, 2)):
        (left, top), (width, height) = (place * size).astype(int), (0.3 * extent * size).astype(int)
        depth[top : top + height, left : left + width] = 0
    return replace(frame, depth=depth)


def make_batch(
    settings: Augmentation, clouds: Sequence[PointCloud], randoms: Sequence[np.random.Generator]
) -> PointCloud:
    """One augmented crop of each labelled cloud, centred on the vertical axis. Each has its own generator."""
    crops = [_choose_rows(settings, cloud.xyz.numpy(), random) for cloud, random in zip(clouds, randoms, strict=True)]
    ends = np.cumsum([len(rows) for rows, _, _ in crops])
    xyz, rgb = np.empty((ends[-1], 3), np.float32), np.empty((ends[-1], 3), np.uint8)
    labels, batch = np.empty(ends[-1], np.int16), np.empty(ends[-1], np.int64)
    bounds, cameras, measured = [], [], []
    for index, (cloud, random, (rows, centre, probe)) in enumerate(zip(clouds, randoms, crops, strict=True)):
        assert cloud.labels is not None
        part = slice(ends[index - 1] if index else 0, ends[index])
        mixed = random.random() < settings.mix and index % 2
        source = cloud.xyz.numpy(), cloud.colours().numpy(), cloud.labels.numpy()
        target = xyz[part], rgb[part], labels[part]
        motion, recolouring = (_motion(settings, centre, random), _recolouring(settings, cloud.rgb is not None, random))
        _transform(source, rows, motion, recolouring, random.integers(2**62), target)
        if not mixed:
            moved = probe @ motion[:, :3].T + motion[:, 3]
            bounds.append([moved.min(0), moved.max(0)])
            if cloud.cameras is not None:
                cameras.append(cloud.cameras[0].numpy() @ np.linalg.inv(np.vstack([motion[:, :4], [0, 0, 0, 1]])))
        if cloud.measured is not None:
            measured.append(cloud.measured.numpy().take(rows))
        batch[part] = len(bounds) - 1
    fields = {"xyz": xyz, "rgb": rgb, "labels": labels, "batch": batch, "bounds": np.array(bounds, np.float32)}
    if cameras:
        fields |= {"cameras": np.array(cameras, np.float32), "measured": np.concatenate(measured)}
    return PointCloud(**{name: torch.from_numpy(values) for name, values in fields.items()})  # type: ignore[arg-type]


def _choose_rows(settings: Augmentation, xyz: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The rows that survive cropping and thinning, the crop's centre, and a sample of the scene."""
    half = np.inf if settings.crop is None else settings.crop / 2
    probe = xyz[random.integers(len(xyz), size=512)].astype(np.float64)
    low, high = probe[:, :2].min(0), probe[:, :2].max(0)
    # The window stays inside the scene where it can, and always holds the first probe point.
    reach = np.minimum((high - low) / 2, 0.9 * half)
    centre = probe[0, :2].clip(low + reach, high - reach)
    share = settings.thin_to ** random.random() if random.random() < settings.thin else 1.0
    return _select(xyz, centre[0], centre[1], half, share, settings.max_points, random.integers(2**62)), centre, probe


def _motion(settings: Augmentation, centre: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[3, 5]: a linear map, a shift, and the reach of the noise."""
    yaw, pitch, roll = np.radians([settings.yaw, settings.tilt, settings.tilt]) * random.uniform(-1, 1, 3)
    if random.random() < settings.square:
        yaw, pitch, roll = random.integers(4) * np.pi / 2, 0, 0
    stretch = 1 + settings.scale * random.uniform(-1, 1, 3)
    stretch[0] *= -1 if settings.flip and random.random() < 0.5 else 1
    linear = _rotation(0, 1, yaw) @ _rotation(0, 2, pitch) @ _rotation(1, 2, roll) * stretch
    storeys = 10 * random.random() if random.random() < settings.upstairs else 0.0
    shift = [0, 0, storeys + settings.lift * random.uniform(-1, 1)] - linear[:, :2] @ centre
    return np.column_stack([linear, shift, np.full(3, settings.jitter)]).astype(np.float32)


def _recolouring(settings: Augmentation, has_colour: bool, random: np.random.Generator) -> np.ndarray:
    """[3, 5], as for `_motion`."""
    if not has_colour or random.random() < settings.colour_drop:
        return np.tile(np.array([0, 0, 0, GREY, 0], np.float32), (3, 1))
    contrast, saturation = 1 + settings.contrast * random.uniform(-1, 1, 2)
    linear = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    shift = 255 * (settings.brightness * random.uniform(-1, 1) + settings.tint * random.uniform(-1, 1, 3))
    columns = [linear, shift + GREY * (1 - contrast), np.full(3, 255 * settings.colour_noise)]
    return np.column_stack(columns).astype(np.float32)


def _rotation(first: int, second: int, angle: float) -> np.ndarray:
    matrix, cos, sin = np.eye(3), np.cos(angle), np.sin(angle)
    matrix[np.ix_([first, second], [first, second])] = [[cos, -sin], [sin, cos]]
    return matrix


@numba.njit(inline="always")
def _random_bits(counter: int) -> np.uint64:
    """SplitMix64: 64 random bits per point, several times faster than a generator with state."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@numba.njit(cache=True, nogil=True)
def _select(xyz: np.ndarray, x: float, y: float, half: float, share: float, most: int, seed: int) -> np.ndarray:
    keep, threshold = np.empty(len(xyz), np.uint8), np.uint64(share * 2**32)
    for row in range(len(xyz)):
        inside = (abs(xyz[row, 0] - x) <= half) & (abs(xyz[row, 1] - y) <= half)
        keep[row] = inside & (_random_bits(seed + row) >> np.uint64(32) < threshold)
    rows, count = np.empty(len(xyz), np.uint32), np.uint64(0)
    for row in range(len(xyz)):
        rows[count] = row
        count += keep[row]
    if count <= most:
        return rows[:count]
    for kept in range(most):  # evenly spaced
        rows[kept] = rows[np.uint64((kept + 0.5) * count / most)]
    return rows[:most]


@numba.njit(inline="always")
def _affine(terms: np.ndarray, axis: int, values: np.ndarray, row: int, bits: np.uint64) -> np.float32:
    ten_bits = np.int32((bits >> np.uint64(10 * axis)) & np.uint64(1023))
    noise = np.float32(ten_bits) * np.float32(2 / 1023) - np.float32(1)
    linear = terms[axis, 0] * values[row, 0] + terms[axis, 1] * values[row, 1] + terms[axis, 2] * values[row, 2]
    return linear + terms[axis, 3] + terms[axis, 4] * noise


@numba.njit(cache=True, nogil=True, fastmath=True)
def _transform(
    source: tuple[np.ndarray, ...],
    rows: np.ndarray,
    motion: np.ndarray,
    recolouring: np.ndarray,
    seed: int,
    target: tuple[np.ndarray, ...],
) -> None:
    """Fill `target` (xyz, rgb, labels) from `rows` of `source`."""
    xyz, rgb, labels = source
    new_xyz, new_rgb, new_labels = target
    for point in range(len(new_xyz)):
        row, bits = rows[point], _random_bits(seed + point)
        for axis in range(3):
            new_xyz[point, axis] = _affine(motion, axis, xyz, row, bits)
            colour = _affine(recolouring, axis, rgb, row, bits >> np.uint64(30))
            new_rgb[point, axis] = min(max(np.int32(colour + np.float32(0.5)), 0), 255)
        new_labels[point] = labels[row]
