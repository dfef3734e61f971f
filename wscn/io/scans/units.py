"""A scan's unit of length, and which of its axes is up."""

from typing import Literal

from wscn.errors import require
from wscn.io.scans.base import Scan
from wscn.samples import Placement

Unit = Literal["m", "cm", "mm", "in", "ft", "us-ft"]
Up = Literal["z", "y", "x", "-z", "-y", "-x"]

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048, "us-ft": 1200 / 3937}


def stated_metres(scan: Scan) -> tuple[float, float] | None:
    """Metres per horizontal and per vertical unit, if the file says."""
    if scan.crs is None:
        return scan.metres
    import pyproj  # slow to import, and most scans of rooms have no CRS

    try:
        crs = pyproj.CRS(scan.crs)
    except pyproj.exceptions.CRSError:
        return scan.metres
    require(
        not (crs.is_geographic or crs.is_geocentric),
        f"its coordinate system, {crs.name}, is {'in degrees' if crs.is_geographic else 'centred on the Earth'}; "
        "project it to a map grid such as UTM, or if the file is wrong about that, give its --unit",
    )
    factors = [axis.unit_conversion_factor for axis in crs.axis_info]
    return scan.metres if scan.metres and len(factors) < 3 else (factors[0], factors[-1]) if factors else None


def orientation(
    unit: Unit | None, up: Up | None, stated: tuple[float, float] | None = None
) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """The `axes` and `metres` of a `Placement`. It turns the scan upright, and never mirrors it."""
    require(unit in (None, *METRES), f"the unit must be one of {', '.join(METRES)}")
    require(up is None or up.removeprefix("-") in ("x", "y", "z"), "up must be x, y or z, or one of them negated")
    across, vertical = (METRES[unit],) * 2 if unit else stated or (1.0, 1.0)
    axis, sign = "xyz".index((up or "z")[-1]), -1 if (up or "z").startswith("-") else 1
    return ((axis + 1) % 3, (axis + 2) % 3, axis), (across, sign * across, sign * vertical)


def place_scan(scan: Scan, unit: Unit | None, up: Up | None) -> tuple[Placement, bool]:
    """Also whether the file's own units were used."""
    stated = None if unit else stated_metres(scan)
    axes, metres = orientation(unit, up, stated)
    return Placement.of(*scan.probe(Placement.probe_step(scan.count)), axes, metres), stated is not None
