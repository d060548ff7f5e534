"""Where a straight beam passes through a map."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from magmapper.analysis.beam_path import is_curved
from magmapper.errors import InputError
from magmapper.maps.posterior import Uncertain
from magmapper.maps.regions import largest_radius
from magmapper.maps.slices import middle_mm
from magmapper.physics.arrays import AXES, Array
from magmapper.remedies import Remedy

CURVED = "The magnet is curved, and this beam is straight. `analyze track` follows the real path."
USUAL_SHARE = 2 / 3
"""Of the aperture: the customary reference radius."""
_PLANES_PER_APERTURE, _FEWEST_PLANES, _MOST_PLANES = 6, 41, 401
"""Sources lie beyond the aperture, so nothing on the reference circle is much narrower than it."""
MOST_ENLARGED = 3
"""The reference radius over the sampled one. The term n grows by this to the power n − 1, rounding too."""


@dataclass(frozen=True)
class Pipe:
    """A cylinder along the beam that the map covers."""

    axes: tuple[int, int, int]
    """The map's axes that serve as the beam's x, y and z."""
    center: complex
    range_mm: tuple[float, float]
    radius_mm: float = 0.0
    aperture_mm: float = 0.0
    reference_mm: float = 0.0
    """Beyond `radius_mm` in a flat map, such as a midplane's, which is wide enough for it but too thin."""

    @classmethod
    def within(
        cls,
        source: Uncertain,
        axis: str,
        center_mm: Any,
        range_mm: tuple[float, float] | None,
        radius_mm: float | None,
    ) -> "Pipe":
        """The arguments are those of `beam_multipoles`."""
        z = AXES.index(axis)
        axes, bounds = ((z + 1) % 3, (z + 2) % 3, z), source.volume.bounds_mm[:, z]
        start, end = _pair(bounds if range_mm is None else range_mm, "The range along the beam")
        if not start < end:
            raise InputError(f"The range along the beam must rise, unlike {start:g} to {end:g} mm.")
        middle = middle_mm(source)
        centers = [0j, complex(*middle[list(axes[:2])])]
        if center_mm is not None:
            centers = [complex(*_pair(center_mm, "The beam's centre"))]
        pipes = [cls(axes, center, (start, end)) for center in centers]
        # A sphere, or a partial map, has no aperture at its very ends: there the middle plane decides.
        planes = np.array([middle[z]] if range_mm is None else [start, end])
        apertures = [pipe._aperture_mm(source, planes) for pipe in pipes]
        radius = float(radius_mm or f"{USUAL_SHARE * max(apertures):.2g}")
        reaches = [
            pipe._reach_mm(source, planes, aperture) for pipe, aperture in zip(pipes, apertures, strict=True)
        ]
        for limits in (apertures, reaches):
            for pipe, aperture, limit in zip(pipes, apertures, limits, strict=True):
                if 0 < radius <= limit:
                    inner = min(radius, aperture)
                    span = pipe.range_mm if range_mm else pipe._covered_range(source, inner, middle[z])
                    return cls(axes, pipe.center, span, inner, aperture, radius)
        room = max(reaches)
        raise InputError(
            f"The map does not cover {f'a radius of {radius:g} mm about ' if radius else ''}this beam along "
            f"{axis}. Its volume is a {source.volume.describe()}. {CURVED * is_curved(source, z)}".strip(),
            remedies=[Remedy("take the largest radius that it covers", radius_mm=room)] if room else [],
        )

    def points(self, at_mm: Array, offsets: np.ndarray) -> Array:
        """(planes × offsets, 3), for complex `offsets` from the axis."""
        points, across = np.empty((len(at_mm), len(offsets), 3)), self.center + offsets
        for axis, values in zip(self.axes, (across.real, across.imag, at_mm[:, None]), strict=True):
            points[:, :, axis] = values
        return points.reshape(-1, 3)

    def _covers(self, source: Uncertain, at_mm: Array, radius_mm: float) -> bool:
        return bool(source.covers(self.points(at_mm, radius_mm * np.exp(1j * np.radians(range(360))))).all())

    def _aperture_mm(self, source: Uncertain, at_mm: Array) -> float:
        across, volume = list(self.axes[:2]), source.volume
        off_middle = np.abs(np.array(volume.center_mm)[across] - [self.center.real, self.center.imag])
        room = float((volume.half_size_mm[across] - off_middle).min())
        return largest_radius(lambda radius: self._covers(source, at_mm, radius), room)

    def _reach_mm(self, source: Uncertain, at_mm: Array, aperture_mm: float) -> float:
        """The largest reference radius: the map must cover that circle's diameter along x or along y."""

        def spans(radius: float) -> bool:
            ends = (radius * np.array([way, -way]) for way in (1, 1j))
            return any(source.covers(self.points(at_mm, own)).all() for own in ends)

        widest = float(source.volume.half_size_mm[list(self.axes[:2])].max())
        return max(aperture_mm, largest_radius(spans, min(widest, round(MOST_ENLARGED * aperture_mm, 2))))

    def _covered_range(self, source: Uncertain, radius_mm: float, middle: float) -> tuple[float, float]:
        def reach(end: float) -> float:
            way = np.sign(end - middle)
            covered = largest_radius(
                lambda far: self._covers(source, np.array([middle + way * far]), radius_mm), abs(end - middle)
            )
            return float(middle + way * covered)

        return reach(self.range_mm[0]), reach(self.range_mm[1])


def planes_mm(range_mm: tuple[float, float], aperture_mm: float) -> Array:
    """An odd number, for Simpson's rule."""
    steps = _PLANES_PER_APERTURE * np.ptp(range_mm) / aperture_mm
    return np.linspace(*range_mm, int(np.clip(2 * np.ceil(steps / 2) + 1, _FEWEST_PLANES, _MOST_PLANES)))


def _pair(values: Any, what: str) -> tuple[float, float]:
    if np.shape(values) != (2,) or not np.isfinite(values).all():
        raise InputError(f"{what} must be two numbers in mm, not {values}.")
    return float(values[0]), float(values[1])
