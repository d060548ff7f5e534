"""The regions that an analysis works on, and points for averages over them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from magmapper.errors import InputError
from magmapper.files.tables.regions import parse_region
from magmapper.files.tables.regions import region_text as spelt
from magmapper.maps.slices import Source, middle_mm
from magmapper.physics.arrays import AXES, Array, as_triple, as_vectors
from magmapper.physics.geometry.volumes import Box, Cylinder, Sphere, Volume
from magmapper.remedies import Remedy

Region = Volume | str | None
"""A volume, or text such as "r=30" or "x=-9:9,z=10:40". None is all that the map covers."""
_MOST_PIECES = 16
_BISECTIONS = 20
_RIM_POINTS = 800


def region_in(source: Source, region: Region) -> Volume | None:
    """The volume that `region` names, which the map must cover."""
    volume = parse_region(region, source.volume.bounds_mm) if isinstance(region, str) else region
    if volume is None:
        return None
    if not volume.half_size_mm.min() > 0:
        raise InputError(f"The {volume.describe()} is empty.")
    if not _covers(source, volume):
        # A machine's coordinates seldom have their origin in the magnet.
        moved = replace(volume, center_mm=as_triple(middle_mm(source).round(3)))
        remedies = [Remedy("centre it in the map", region=spelt(moved))] if _covers(source, moved) else []
        raise InputError(
            f"The map does not cover the {volume.describe()}. Its volume is a {source.volume.describe()}.",
            remedies=remedies,
        )
    return volume


def _covers(source: Source, volume: Volume) -> bool:
    return bool(source.covers(volume.surface_points(_RIM_POINTS)).all())


def region_text(source: Source, region: Volume | None) -> str:
    """To follow "over"."""
    if region is not None or source.covers(source.volume.even_points(_RIM_POINTS)).all():
        return f"the {(region or source.volume).describe()}"
    return f"the covered part of the {source.volume.describe()}"


def averaging_points(source: Source, region: Volume | None = None, per_axis: int = 16) -> tuple[Array, Array]:
    """(n, 3) points, and (n,) weights that sum to 1, over `region` or over all that the map covers.

    There are about `per_axis`³. A long volume is cut into pieces, so that more of them lie along it.
    """
    volume = region or source.volume
    pieces = _pieces(volume)
    rules = [_quadrature(piece, round(per_axis / len(pieces) ** (1 / 3))) for piece in pieces]
    points, weights = map(np.concatenate, zip(*rules, strict=True))
    covered = source.covers(points)
    if not covered.any() or (region is not None and not covered.all()):
        raise InputError(f"The map does not cover the {volume.describe()}.")
    return points[covered], weights[covered] / weights[covered].sum()


def nearest_within(volume: Volume, points: Array) -> Array:
    """(n, 3) `points`, with those outside `volume` moved onto its surface."""
    clipped = np.clip(points, *volume.bounds_mm)
    shrinking = np.maximum(volume.gauge(clipped), 1)[:, None]
    if isinstance(volume, Cylinder):
        shrinking = np.where(np.arange(3) == AXES.index(volume.axis), 1, shrinking)
    return volume.center_mm + (clipped - volume.center_mm) / shrinking


def sphere_quadrature(latitudes: int) -> tuple[Array, Array]:
    """Unit vectors, and weights that sum to 1: exact for harmonics below degree 2 × `latitudes`."""
    heights, weights = np.polynomial.legendre.leggauss(latitudes)
    z, azimuth = np.meshgrid(heights, np.pi * np.arange(2 * latitudes) / latitudes)
    ring = np.sqrt(1 - z**2)
    directions = np.stack([ring * np.cos(azimuth), ring * np.sin(azimuth), z], axis=-1).reshape(-1, 3)
    return directions, np.tile(weights, 2 * latitudes) / (4 * latitudes)


def largest_sphere(source: Source, center_mm: ArrayLike | None = None) -> Sphere:
    """The largest that the map covers about `center_mm`, or about its middle."""
    center = middle_mm(source) if center_mm is None else as_vectors(center_mm, "center_mm")[0]
    directions = np.concatenate([sphere_quadrature(16)[0], np.eye(3), -np.eye(3)])
    room = float((source.volume.half_size_mm - np.abs(center - source.volume.center_mm)).min())
    radius = largest_radius(lambda radius: bool(source.covers(center + radius * directions).all()), room)
    if not radius:
        raise InputError(
            f"The map covers no sphere about {center.tolist()} mm. It is a {source.volume.describe()}."
        )
    return Sphere(as_triple(center), radius)


def largest_radius(fits: Callable[[float], bool], most_mm: float) -> float:
    """`most_mm` if that `fits`, or else the largest radius of three digits that does. Zero if none does."""
    if most_mm <= 0 or fits(most_mm):
        return max(most_mm, 0.0)
    low, high = 0.0, most_mm
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    if not low:
        return 0.0
    # A step inwards, since `fits` looks at some directions only.
    last_digit = 10 ** (np.floor(np.log10(low)) - 2)
    return float(f"{(np.floor(low / last_digit) - 1) * last_digit:.3g}")


def _quadrature(volume: Volume, per_axis: int) -> tuple[Array, Array]:
    if not isinstance(volume, Sphere):
        return volume.quadrature(per_axis)
    # Even steps in azimuth follow twice the degree that Gauss–Legendre points do.
    directions, angular = sphere_quadrature(per_axis)
    nodes, radial = np.polynomial.legendre.leggauss((per_axis + 2) // 2)
    radii = (nodes + 1) / 2
    weights = np.outer(radial * radii**2, angular).ravel()
    offsets = volume.radius_mm * radii[:, None, None] * directions
    return volume.center_mm + offsets.reshape(-1, 3), weights / weights.sum()


def _pieces(volume: Volume) -> list[Volume]:
    """Of equal size, each about twice as long as the volume's second side."""
    half = volume.half_size_mm
    axis = int(half.argmax())
    count = min(round(half[axis] / np.sort(half)[1] / 2), _MOST_PIECES)
    if count < 2:
        return [volume]
    along = np.eye(3)[axis]
    piece: Volume
    if isinstance(volume, Cylinder) and volume.axis == AXES[axis]:
        piece = replace(volume, length_mm=volume.length_mm / count)
    elif isinstance(volume, Box):
        piece = replace(volume, size_mm=as_triple(2 * half / np.where(along, count, 1)))
    else:
        return [volume]
    offsets = half[axis] * (2 * np.arange(count) + 1 - count) / count
    return [replace(piece, center_mm=as_triple(volume.center_mm + one * along)) for one in offsets]
