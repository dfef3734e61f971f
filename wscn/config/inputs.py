"""Settings for how scenes become a model's input."""

import math
from dataclasses import dataclass

from wscn.errors import require

_STRIDE = 32  # of the image networks' coarsest features


@dataclass(frozen=True)
class Augmentation:
    """Random changes to the scenes that train a 3D network. Zero turns a change off.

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
        _require_not_negative("augment", self)
        require(0 < self.window[0] <= self.window[1] <= 1, "augment.window must be two rising shares, up to 1")
        for name in ("thin", "thin_to", "mix", "square", "scale", "upstairs", "colour_drop", "depth_drop"):
            require(getattr(self, name) <= 1, f"augment.{name} must be from 0 to 1")
        for name in ("crop", "max_points", "thin_to"):
            require(getattr(self, name) != 0, f"augment.{name} must be above 0")


@dataclass(frozen=True)
class Projection:
    """How an RGB-D frame becomes a cloud with one point for each pixel.

    Args:
        max_depth: Pixels beyond this many metres, the sky among them, go on a backdrop at that depth.
        contract_beyond: Beyond this depth R, a point at depth d is drawn in along its ray to R (2 - R / d).
            Voxels then grow with range as stereo noise does, and still hold several pixels.
    """

    max_depth: float = 20.0
    contract_beyond: float | None = None

    def __post_init__(self) -> None:
        require(0 < self.max_depth < math.inf, "projection.max_depth must be above 0")
        require(self.contract_beyond is None or self.contract_beyond > 0, "projection.contract_beyond must be above 0")


@dataclass(frozen=True)
class Imaging:
    """How frames reach an image network, and their random changes in training. Zero turns a change off.

    Args:
        size: Every frame is resized to this width times height in pixels, keeping its shape. Default: the size
            of the first training frame.
        inference_scale: A further factor on the size, outside training.
        zoom: The smallest and the largest random factor on the size.
        crop: The width and height that are then cut out, in multiples of 32. Default: all of `size`.
        flip: Mirror half of the frames.
        recolour: Chance of each of three changes: brightness with contrast, gamma, and hue with saturation and value.
        brightness: Largest shift, as a share of the range.
        contrast: Largest relative change.
        gamma: Largest relative change.
        hue: Largest shift, of 180.
        saturation: Largest shift, of 255.
        value: Largest shift, of 255.
        cut_depth: Chance that a full-height strip of the true depth is pasted into the image (vertical CutDepth).
        cut_depth_width: The widest strip, as a share of the image to the right of its start.
        cut_depth_range: The depth that is pasted as white, in metres.
    """

    size: tuple[int, int] | None = None
    inference_scale: float = 1.0
    zoom: tuple[float, float] = (1.0, 1.0)
    crop: tuple[int, int] | None = None
    flip: bool = True
    recolour: float = 0.5
    brightness: float = 0.2
    contrast: float = 0.2
    gamma: float = 0.2
    hue: float = 5.0
    saturation: float = 30.0
    value: float = 20.0
    cut_depth: float = 0.0
    cut_depth_width: float = 0.75
    cut_depth_range: float = 10.0

    def __post_init__(self) -> None:
        _require_not_negative("images", self)
        require(self.size is None or min(self.size) >= _STRIDE, f"images.size must be at least {_STRIDE} each way")
        fits = self.crop is None or all(side > 0 and side % _STRIDE == 0 for side in self.crop)
        require(fits, f"images.crop must be in multiples of {_STRIDE}")
        require(0 < self.zoom[0] <= self.zoom[1], "images.zoom must be two rising factors above 0")
        for name in ("recolour", "contrast", "gamma", "cut_depth", "cut_depth_width"):
            require(getattr(self, name) <= 1, f"images.{name} must be from 0 to 1")
        for name in ("inference_scale", "cut_depth_range"):
            require(getattr(self, name) > 0, f"images.{name} must be above 0")

    def working_size(self, size: tuple[int, int], scale: float = 1.0) -> tuple[int, int]:
        """What a frame of `size` is resized to: the nearest that the networks can halve five times."""
        scale *= math.sqrt(math.prod(self.size or size) / math.prod(size))
        width, height = (max(int(side * scale / _STRIDE + 0.5 + 1e-9), 1) * _STRIDE for side in size)
        return width, height


def _require_not_negative(section: str, settings: object) -> None:
    for name, value in vars(settings).items():
        numbers = value if isinstance(value, tuple | list) else [value or 0]
        require(all(0 <= number < math.inf for number in numbers), f"{section}.{name} cannot be {value}")
