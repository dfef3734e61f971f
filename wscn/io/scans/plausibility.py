"""Stopping a scan that is in another unit, or on its side, before it gets confident nonsense for labels."""

from wscn.errors import require
from wscn.samples import Placement

# In the model's grains, which are 0.8 m for a model of rooms.
_TALLEST, _NARROWEST, _WIDEST = 200, 0.25, 65_536
_STOREY = (2.0, 4.5)  # metres
_FEWEST_POINTS = 100  # fewer say nothing about a scan's shape


def require_plausible(
    placement: Placement, points: int, grain: float, unit_is_known: bool, up_is_known: bool, flag: str = "--"
) -> None:
    """`flag` starts the names of the options that the advice gives."""
    x, y, z = placement.spans
    size = f"it measures {x:.4g} x {y:.4g} x {z:.4g} m"
    if not unit_is_known and points >= _FEWEST_POINTS:
        require(
            z <= _TALLEST * grain and max(x, y) >= _NARROWEST * grain,
            f"{size}, an implausible size for this model; give its {flag}unit (such as mm or cm, or m to confirm it)",
        )
    require(
        max(x, y, z) <= _WIDEST * grain,
        f"{size}, and this model takes up to {_WIDEST * grain / 1000:.0f} km; check {flag}unit, or cut the scan",
    )
    if not up_is_known and points >= _FEWEST_POINTS:
        require(
            not (_STOREY[0] <= y <= _STOREY[1] < z),
            f"{size}, like a room on its side; say which axis is up with {flag}up (such as y, or z to confirm it)",
        )
