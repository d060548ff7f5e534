"""The path of a charged particle through a map, and how the map's errors move it.

With s the length along the path, t = dr/ds, and κ = q/p the inverse of the rigidity,

    dt/ds = κ t × B(r)

A change δB of the field, whose gradient is G, moves the path to first order by

    d(δr)/ds = δt        d(δt)/ds = κ (δt × B + t × (δB + G δr))
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from magmapper.errors import InputError
from magmapper.maps.posterior import Uncertain
from magmapper.maps.slices import middle_mm
from magmapper.physics.arrays import Array, unit_vectors
from magmapper.physics.differences import central_gradient
from magmapper.progress import pulse

KAPPA_PER_MEV = 2.99792458e-7
"""κ in 1/(µT·mm) for one elementary charge at 1 MeV/c."""
_LONGEST, _FEWEST_STEPS, _TOLERANCE = 4, 10, 1e-9
"""A path of this many diagonals of the volume is trapped. No step is long enough to miss a magnet."""
_ENTRY_SAMPLES, _ENTRY_ROUNDS = 1000, 3
_CURVED = 0.1
"""A sagitta above this share of the scan's rms width is a curved magnet's."""


@dataclass(frozen=True)
class Path:
    """From where a particle enters a map, or starts, to where it leaves."""

    states: Callable[[Array], Array]
    """(n, 6): the places in mm and the headings, at (n,) lengths s from the given point."""
    range_mm: tuple[float, float]
    kappa: float

    @classmethod
    def through(
        cls, source: Uncertain, point: Array, heading: Array, kappa: float, both_ways: bool
    ) -> "Path":
        """`point` must be covered."""
        from scipy.integrate import solve_ivp

        def motion(_: float, state: Array) -> Array:
            pulse()
            field = source.field(state[None, :3], extrapolate=True)[0]
            return np.r_[state[3:], kappa * np.cross(state[3:], field)]

        def is_inside(_: float, state: Array) -> float:
            return source.covers(state[None, :3])[0] - 0.5

        is_inside.terminal = True  # type: ignore[attr-defined]
        size = diagonal_mm(source)
        options = {"rtol": _TOLERANCE, "atol": _TOLERANCE, "max_step": size / _FEWEST_STEPS}
        ways = [
            solve_ivp(motion, (0, end), np.r_[point, heading], "DOP853", None, True, is_inside, **options)
            for end in (-_LONGEST * size if both_ways else 0, _LONGEST * size)
        ]
        back, forth = ways
        if forth.status != 1 or (both_ways and back.status != 1):
            raise InputError("The particle circles within the map. Its momentum is too low for this field.")
        if forth.t[-1] - back.t[-1] < size / _ENTRY_SAMPLES:
            raise InputError("The particle leaves the map at once. Check its heading.")

        def states(at_mm: Array) -> Array:
            return np.array([(back if at < 0 else forth).sol(at) for at in at_mm])

        return cls(states, (float(back.t[-1]), float(forth.t[-1])), kappa)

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
    near, far = 0.0, float(np.linalg.norm(start - source.volume.center_mm)) + diagonal_mm(source)
    for _ in range(_ENTRY_ROUNDS):
        lengths = np.linspace(near, far, _ENTRY_SAMPLES)
        if not (first := source.covers(start + np.outer(lengths, heading)).argmax()):
            raise InputError(
                f"From that start and heading the particle misses the map, a {source.volume.describe()}."
            )
        near, far = lengths[first - 1 : first + 1]
    return start + far * heading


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
    return bool(np.linalg.norm(terms[0]) > _CURVED * width + 1e-3 * half_length)
