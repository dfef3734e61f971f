"""Training crops and their augmentation, in one compiled pass so that million-point rooms load quickly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numba
import numpy as np
import torch

from wscn.errors import require
from wscn.samples import GREY, Frame, PointCloud


@dataclass(frozen=True)
class Augmentation:
    """Random changes to training scenes. Zero turns a change off.

    Args:
        crop: Side of the full-height square cut from a scene, in metres; null for whole scenes.
        max_points: A crop with more points is thinned to this many.
        thin: Chance that a crop is thinned at random.
        thin_to: The smallest share of points that thinning keeps.
        mix: Chance that two crops of a batch are overlaid as one scene (Mix3D, Nekrasov et al. 2021).
        yaw: Largest turn about the vertical, in degrees.
        square: Chance of a turn by right angles in place of any yaw and tilt, so that walls stay on the grid.
        flip: Mirror half of the crops.
        tilt: Largest tilt, in degrees.
        scale: Largest relative change of size, along each axis.
        lift: Largest vertical shift, in metres.
        upstairs: Chance that a crop is raised by up to 10 m, as on another storey.
        jitter: Largest shift of a single point along each axis, in metres.
        contrast: Largest relative change of contrast and of saturation.
        brightness: Largest shift of all colour channels, as a share of their range.
        tint: Largest shift of one colour channel.
        colour_noise: Largest shift of one channel of a single point.
        colour_drop: Chance that a crop loses its colour.
        window: The smallest and largest share of a frame's width and height that is cut out.
        depth_drop: Chance that patches of a frame lose their depth.
    """

    crop: float | None = 6.0
    max_points: int = 400_000
    thin: float = 0.5
    thin_to: float = 0.15
    mix: float = 0.3
    yaw: float = 180.0
    square: float = 0.0
    flip: bool = True
    tilt: float = 1.0
    scale: float = 0.12
    lift: float = 0.05
    upstairs: float = 0.0
    jitter: float = 0.005
    contrast: float = 0.25
    brightness: float = 0.1
    tint: float = 0.04
    colour_noise: float = 0.03
    colour_drop: float = 0.05
    window: tuple[float, float] = (1.0, 1.0)
    depth_drop: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(value is None or np.min(value) >= 0, f"augment.{name} cannot be {value}")
        require(0 < self.window[0] <= self.window[1] <= 1, "augment.window must be two rising shares, up to 1")
        for name in ("thin", "thin_to", "mix", "square", "scale", "upstairs", "colour_drop", "depth_drop"):
            require(getattr(self, name) <= 1, f"augment.{name} must be from 0 to 1")
        for name in ("crop", "max_points", "thin_to"):
            require(getattr(self, name) != 0, f"augment.{name} must be above 0")

    def cut_frame(self, frame: Frame, random: np.random.Generator) -> Frame:
        """The changes that a frame takes before it becomes a cloud."""
        whole = np.array(frame.size)
        size = np.ceil(whole * random.uniform(*self.window)).astype(int)
        # Windows that overhang are pushed back in, or the edges of the frame would hardly be seen.
        corner = (random.uniform(-0.2, 1.2, 2).clip(0, 1) * (whole - size)).astype(int)
        frame = frame.crop(*corner.tolist(), *size.tolist())
        if frame.depth is None or random.random() >= self.depth_drop:
            return frame
        depth = frame.depth.copy()
        for place, extent in random.random((6, 2, 2)):
            (left, top), (width, height) = (place * size).astype(int), (0.3 * extent * size).astype(int)
            depth[top : top + height, left : left + width] = 0
        return replace(frame, depth=depth)

    def make_batch(self, clouds: Sequence[PointCloud], random: np.random.Generator) -> PointCloud:
        """One augmented crop of each labelled cloud, centred on the vertical axis."""
        crops = [self._choose_rows(cloud.xyz.numpy(), random) for cloud in clouds]
        ends = np.cumsum([len(rows) for rows, _, _ in crops])
        xyz, rgb = np.empty((ends[-1], 3), np.float32), np.empty((ends[-1], 3), np.uint8)
        labels, batch = np.empty(ends[-1], np.int16), np.empty(ends[-1], np.int64)
        bounds, cameras, measured = [], [], []
        for index, (cloud, (rows, centre, probe)) in enumerate(zip(clouds, crops, strict=True)):
            assert cloud.labels is not None
            part = slice(ends[index - 1] if index else 0, ends[index])
            mixed = index % 2 and random.random() < self.mix
            colours = np.full((len(cloud), 3), GREY, np.uint8) if cloud.rgb is None else cloud.rgb.numpy()
            source, target = ((cloud.xyz.numpy(), colours, cloud.labels.numpy()), (xyz[part], rgb[part], labels[part]))
            motion, recolouring = (self._motion(centre, random), self._recolouring(cloud.rgb is not None, random))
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

    def _choose_rows(self, xyz: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The rows that survive cropping and thinning, the crop's centre, and a sample of the scene."""
        half = np.inf if self.crop is None else self.crop / 2
        probe = xyz[random.integers(len(xyz), size=512)].astype(np.float64)
        low, high = probe[:, :2].min(0), probe[:, :2].max(0)
        # The window stays inside the scene where it can, and always holds the first probe point.
        reach = np.minimum((high - low) / 2, 0.9 * half)
        centre = probe[0, :2].clip(low + reach, high - reach)
        share = self.thin_to ** random.random() if random.random() < self.thin else 1.0
        return _select(xyz, centre[0], centre[1], half, share, self.max_points, random.integers(2**62)), centre, probe

    def _motion(self, centre: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """[3, 5]: a linear map, a shift, and the reach of the noise."""
        yaw, pitch, roll = np.radians([self.yaw, self.tilt, self.tilt]) * random.uniform(-1, 1, 3)
        if random.random() < self.square:
            yaw, pitch, roll = random.integers(4) * np.pi / 2, 0, 0
        stretch = 1 + self.scale * random.uniform(-1, 1, 3)
        stretch[0] *= -1 if self.flip and random.random() < 0.5 else 1
        linear = _rotation(0, 1, yaw) @ _rotation(0, 2, pitch) @ _rotation(1, 2, roll) * stretch
        storeys = 10 * random.random() if random.random() < self.upstairs else 0.0
        shift = [0, 0, storeys + self.lift * random.uniform(-1, 1)] - linear[:, :2] @ centre
        return np.column_stack([linear, shift, np.full(3, self.jitter)]).astype(np.float32)

    def _recolouring(self, has_colour: bool, random: np.random.Generator) -> np.ndarray:
        """[3, 5], as for `_motion`."""
        if not has_colour or random.random() < self.colour_drop:
            return np.tile(np.array([0, 0, 0, GREY, 0], np.float32), (3, 1))
        contrast, saturation = 1 + self.contrast * random.uniform(-1, 1, 2)
        linear = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
        shift = 255 * (self.brightness * random.uniform(-1, 1) + self.tint * random.uniform(-1, 1, 3))
        columns = [linear, shift + GREY * (1 - contrast), np.full(3, 255 * self.colour_noise)]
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
    noise = np.float32(np.int32((bits >> np.uint64(10 * axis)) & np.uint64(1023))) * np.float32(2 / 1023) - np.float32(
        1
    )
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
