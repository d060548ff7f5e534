"""The path of a charged particle through a map, and how the map's errors move it.

With s the length along the path, t = dr/ds, and κ = q/p the inverse of the rigidity,

    dt/ds = κ t × B(r)

This is solved stretch by stretch, by Picard iteration on Chebyshev nodes. That asks the map for many points
at once, and is over ten times as fast as SciPy's solvers, which ask for one at a time.

A change δB of the field, whose gradient is G, moves the path to first order by

    d(δr)/ds = δt        d(δt)/ds = κ (δt × B + t × (δB + G δr))
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from magmapper.errors import InputError
from magmapper.maps.posterior import Uncertain
from magmapper.maps.slices import middle_mm
from magmapper.physics.arrays import Array, Mask, unit_vectors
from magmapper.physics.differences import central_gradient
from magmapper.progress import pulse

KAPPA_PER_MEV = 2.99792458e-7
"""κ in 1/(µT·mm) for one elementary charge at 1 MeV/c."""
_LONGEST, _MOST_STRETCHES = 4, 400
"""A path of this many diagonals of the volume, or of stretches, is trapped."""
_NODES, _FEWEST_STRETCHES, _ROUNDS = 48, 4, 8
_SMOOTH, _SETTLED_RAD = 1e-6, 1e-10
"""The most that the last Chebyshev terms may have of a stretch's force, and a round may turn its heading."""
_EDGE_SAMPLES, _EDGE_ROUNDS, _ENTRY_SAMPLES = 40, 4, 1000
_CURVED = 0.1
"""A sagitta above this share of the scan's rms width is a curved magnet's."""
_SLICES, _CHANCE_SAGITTA = 16, 12.0
"""Chance gives a sagitta of 3.4 standard errors of the readings' centre, rms, and seldom one of 12."""
States = Callable[[Array], Array]
"""(n, 6): the places in mm and the headings, at (n,) lengths s from the given point."""


@dataclass(frozen=True)
class Path:
    """From where a particle enters a map, or starts, to where it leaves."""

    states: States
    range_mm: tuple[float, float]
    kappa: float

    @classmethod
    def through(
        cls, source: Uncertain, point: Array, heading: Array, kappa: float, both_ways: bool
    ) -> "Path":
        """`point` must be covered."""
        start, size = np.r_[point, heading], diagonal_mm(source)
        end, forth = _flight(source, start, kappa, size)
        # Backwards, it is the path of the opposite charge.
        reverse = np.repeat([1, -1], 3)
        before, back = _flight(source, reverse * start, -kappa, size) if both_ways else (0.0, forth)
        if before + end < size / _ENTRY_SAMPLES:
            raise InputError("The particle leaves the map at once. Check its heading.")

        def states(at_mm: Array) -> Array:
            return np.where(at_mm[:, None] < 0, reverse * back(-at_mm), forth(at_mm))

        return cls(states, (0.0 - before, end), kappa)

    @property
    def bend_rad(self) -> float:
        """Between the first heading and the last."""
        return float(angle_between(*self.states(np.array(self.range_mm))[:, 3:]))

    def momentum_MeV(self, charge: float) -> float:
        """Of a particle with this path and `charge`."""
        return KAPPA_PER_MEV * charge / self.kappa

    def moves(self, source: Uncertain, at_mm: Array, changes_uT: Array) -> Array:
        """(m, n, 6): how the states at `at_mm` change, for (m, n, 3) changes of the field there."""
        from scipy.integrate import cumulative_simpson, solve_ivp
        from scipy.interpolate import CubicSpline

        places, headings = np.hsplit(self.states(at_mm), 2)
        turning = self.kappa * np.cross(headings[:, None], np.eye(3)).swapaxes(1, 2)
        rates = np.zeros((len(at_mm), 6, 6))
        rates[:, :3, 3:] = np.eye(3)
        rates[:, 3:, :3] = turning @ gradient_of(source, places)
        fields = source.field(places, extrapolate=True)
        rates[:, 3:, 3:] = self.kappa * np.cross(np.eye(3), fields[:, None]).swapaxes(1, 2)
        rate = CubicSpline(at_mm, rates)
        # Variation of constants, with the transfer matrices from the first plane.
        matrices = solve_ivp(
            lambda at, flat: (rate(at) @ flat.reshape(6, 6)).ravel(),
            self.range_mm,
            np.eye(6).ravel(),
            t_eval=at_mm,
            max_step=at_mm[1] - at_mm[0],
        ).y.T.reshape(-1, 6, 6)
        kicks = np.einsum("nij,mnj->mni", np.linalg.inv(matrices)[:, :, 3:] @ turning, changes_uT)
        sums = cumulative_simpson(kicks, x=at_mm, axis=1, initial=0)
        return np.einsum("nij,mnj->mni", matrices, sums - CubicSpline(at_mm, sums, axis=1)(0)[:, None])


def _flight(source: Uncertain, start: Array, kappa: float, size_mm: float) -> tuple[float, States]:
    """The length to the map's edge, and the states on the way."""
    from scipy.interpolate import make_interp_spline

    at_mm, states, length = np.zeros(1), start[None], size_mm / _FEWEST_STRETCHES
    outside = np.empty(0, int)
    for _ in range(_MOST_STRETCHES):
        if (stretch := _stretch(source, states[-1], kappa, length)) is None:
            length /= 2
            continue
        at_mm, states = np.r_[at_mm, at_mm[-1] + length * _chebyshev()[0][1:]], np.r_[states, stretch[1:]]
        if len(outside := np.flatnonzero(~source.covers(stretch[1:, :3]))) or at_mm[-1] > _LONGEST * size_mm:
            break
        length = min(1.3 * length, size_mm / _FEWEST_STRETCHES)
    if not len(outside):
        raise InputError("The particle circles within the map. Its momentum is too low for this field.")
    spline = make_interp_spline(at_mm, states, 5)
    return _edge(lambda at: source.covers(spline(at)[:, :3]), *at_mm[outside[0] - _NODES :][:2]), spline


def _stretch(source: Uncertain, start: Array, kappa: float, length_mm: float) -> Array | None:
    """(nodes, 6) states, or None if the stretch is too long to follow."""
    nodes, to_terms, integral = _chebyshev()
    headings, integral = np.tile(start[3:], (len(nodes), 1)), length_mm * integral
    for _ in range(_ROUNDS):
        pulse()
        fields, last = kappa * source.field(start[:3] + integral @ headings, extrapolate=True), headings
        tail_rad, most_rad = (length_mm * np.abs(own).max() for own in (to_terms[-4:] @ fields, fields))
        if not (most_rad < 1 and tail_rad <= _SMOOTH * most_rad + _SETTLED_RAD):
            break
        for _ in range(_ROUNDS):
            headings = start[3:] + integral @ np.cross(headings, fields)
        if np.abs(headings - last).max() < _SETTLED_RAD:
            return np.c_[start[:3] + integral @ headings, headings]
    return None


@cache
def _chebyshev() -> tuple[Array, Array, Array]:
    """Nodes from 0 to 1, and what takes the values there to Chebyshev terms, and to their integral."""
    from numpy.polynomial.chebyshev import chebint, chebpts2, chebvander

    nodes = chebpts2(_NODES)
    to_terms: Array = np.linalg.inv(chebvander(nodes, _NODES - 1)).astype(float)
    return (nodes + 1) / 2, to_terms, chebvander(nodes, _NODES) @ chebint(to_terms, lbnd=-1) / 2


def _edge(is_covered: Callable[[Array], Mask], inside: float, outside: float) -> float:
    """The last length that is covered, on the way from one to the other."""
    for _ in range(_EDGE_ROUNDS):
        lengths = np.linspace(inside, outside, _EDGE_SAMPLES)
        last = int(np.r_[is_covered(lengths[1:-1]), False].argmin())
        inside, outside = lengths[last : last + 2]
    return float(inside)


def diagonal_mm(source: Uncertain) -> float:
    """Of the box around the map's volume."""
    return 2 * float(np.linalg.norm(source.volume.half_size_mm))


def gradient_of(source: Uncertain, points: Array) -> Array:
    """(n, 3, 3) in µT/mm."""
    step_mm = 1e-3 * source.volume.half_size_mm.min()
    return central_gradient(partial(source.field, extrapolate=True), points, step_mm)


def angle_between(first: Array, second: Array) -> Array:
    """In radians, of (..., 3) vectors."""
    return np.arctan2(np.linalg.norm(np.cross(first, second), axis=-1), np.sum(first * second, axis=-1))


def entry_mm(source: Uncertain, start: Array, heading: Array) -> Array:
    """The first point that the map covers on the straight line from `start`."""
    if source.covers(start[None])[0]:
        return start

    def is_covered(lengths: Array) -> Mask:
        return source.covers(start + np.outer(lengths, heading))

    far = np.linalg.norm(start - source.volume.center_mm) + diagonal_mm(source)
    if not (first := is_covered(lengths := np.linspace(0, far, _ENTRY_SAMPLES)).argmax()):
        raise InputError(
            f"From that start and heading the particle misses the map, a {source.volume.describe()}."
        )
    return start + _edge(is_covered, lengths[first], lengths[first - 1]) * heading


def longest_axis(source: Uncertain) -> int:
    """Of the map's volume; z if that is as long as any."""
    return 2 - int(source.volume.half_size_mm[::-1].round(3).argmax())


def scan_middle(source: Uncertain) -> tuple[Array, Array]:
    """The middle of the band that was scanned, and its direction there."""
    axis, middle = longest_axis(source), middle_mm(source)
    if (readings := getattr(source, "readings", None)) is not None:
        along = readings.positions_mm[:, axis] - source.volume.center_mm[axis]
        # A curved band's ends are cut at a slant.
        is_central = np.abs(along) <= source.volume.half_size_mm[axis] / 2
        if len(np.unique(along[is_central].round(3))) > 2:
            terms = np.polynomial.polynomial.polyfit(along[is_central], readings.positions_mm[is_central], 2)
            return terms[0].round(6), unit_vectors(terms[1:2].round(9))[0]
    return middle, np.eye(3)[axis]


def is_curved(source: Uncertain, axis: int) -> bool:
    """Whether the readings, weighted by the square of their field, follow an arc about `axis`."""
    if (readings := getattr(source, "readings", None)) is None:
        return False
    points, weights = readings.positions_mm, np.nan_to_num(np.nansum(readings.values_uT**2, axis=1))
    if not weights.any() or len(np.unique(points[:, axis].round(3))) < 5:
        return False
    offsets = points - np.average(points, axis=0, weights=weights)
    half_length = np.sqrt(3 * np.average(offsets[:, axis] ** 2, weights=weights))
    powers = np.vander(offsets[:, axis] / half_length, 3)
    terms = np.linalg.lstsq(np.sqrt(weights)[:, None] * powers, np.sqrt(weights)[:, None] * offsets)[0]
    width = np.sqrt(np.average(np.sum((offsets - powers @ terms) ** 2, axis=1), weights=weights))
    # Uneven sampling bends the line too, but then the centres of slices across it do not follow that line.
    slices = np.rint(_SLICES / 2 * powers[:, 1].clip(-1, 1))
    in_slice = weights * (slices == np.unique(slices)[:, None])
    strays = in_slice @ (offsets - powers @ terms) / weights.sum()
    by_chance = _CHANCE_SAGITTA * np.linalg.norm(np.delete(strays, axis, axis=1))
    return bool(np.linalg.norm(terms[0]) > max(_CURVED * width, by_chance) + 1e-3 * half_length)
