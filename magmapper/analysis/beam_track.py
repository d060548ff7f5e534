"""What a magnet does to a particle: its bend, and the multipoles of `beam` along its real path.

The frame moves with the particle. It starts as that of a straight beam along the map's axis nearest to the
first heading, and turns with the heading and never about it. Each field drawn from the posterior has its own
path, and so its own frames.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from magmapper.analysis.beam import DEFAULT_ORDER, length_and_centroid, profile_warnings, require_terms
from magmapper.analysis.beam_path import (
    KAPPA_PER_MEV,
    Path,
    angle_between,
    diagonal_mm,
    entry_mm,
    gradient_of,
    scan_middle,
)
from magmapper.analysis.beam_pipe import MOST_ENLARGED, USUAL_SHARE, planes_mm
from magmapper.analysis.beam_terms import (
    AlongAxis,
    IntegratedTerms,
    T,
    circle,
    local_terms,
    main_term,
    term_fields,
)
from magmapper.analysis.results import Curve, Table, cells, figures_table, place_text
from magmapper.errors import InputError
from magmapper.maps.posterior import (
    ROUNDING,
    Uncertain,
    above,
    origin_of,
    require_positive,
    sampled,
    with_errors,
)
from magmapper.maps.regions import largest_radius
from magmapper.physics.arrays import AXES, Array, as_vectors
from magmapper.progress import stage

_TRIAL_PLANES, _MOST_ROUNDS, _SETTLED = 41, 30, 1e-7
_PLANES_PER_GRADIENT = 3
_DRAWS = 100
"""Fewer than usual, since each has a path of its own. They give a standard error to 7 %."""
_WELL_COVERED = 0.9
"""The share of the path on which the reference circle's width should lie in the map."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Track(IntegratedTerms):
    """What `track` gives. `along_axis` is against the length along the path, in the moving frame."""

    momentum_MeV: float
    std_momentum_MeV: float | None
    charge: float
    bend_deg: float
    """The angle between the first heading and the last."""
    std_bend_deg: float | None
    start_mm: Array
    heading: Array
    exit_mm: Array
    std_exit_mm: Array | None
    """Across the path."""
    exit_heading: Array
    std_exit_heading: Array | None
    path_mm: Array
    """(planes, 3), at `along_axis.at_mm`."""
    std_path_mm: Array | None
    transverse_axes: tuple[str, str]
    """The map's axes nearest to the beam's x and y at the start."""

    def headline(self, unit: str | None = None) -> Table:
        """The bend, the momentum, the main term and its length."""
        rows = [
            ("Bend (°)", *cells(self.bend_deg, self.std_bend_deg, digits=7)),
            ("Momentum (MeV/c)", *cells(self.momentum_MeV, self.std_momentum_MeV, digits=7)),
        ]
        return Table("Along the particle's path", ("", ""), rows + self._leading_rows(unit, 0))

    def tables(self, unit: str | None = None) -> list[Table]:
        """The headline, the integrated terms, and the path's ends."""
        convention = (
            "∫(By + i Bx) ds = Σ (Bn + i An) ((x + iy)/R)^(n−1), in the frame that moves with the particle. "
            f"At the start its x and y are nearest to the map's {' and '.join(self.transverse_axes)}."
        )
        ends = figures_table(
            f"The path, for a charge of {self.charge:+g}",
            ("Start (mm)", self.start_mm.round(6), None),
            ("Heading", self.heading.round(9), None),
            ("Exit (mm)", self.exit_mm, self.std_exit_mm),
            ("Heading there", self.exit_heading, self.std_exit_heading),
            ("Length (mm)", np.ptp(self.along_axis.at_mm), None),
        )
        return [self.headline(unit), self._terms_table(unit, convention), ends]

    def curves(self, unit: str | None = None) -> list[Curve]:
        """The path, the main term, and the largest others."""
        at_mm, errors = self.along_axis.at_mm, self.std_path_mm
        path = {
            name: (self.path_mm[:, at], None if errors is None else errors[:, at])
            for at, name in enumerate(AXES)
            if name in self.transverse_axes
        }
        return [Curve("Path", "s (mm)", at_mm, "mm", path), *self._term_curves(unit, "s (mm)")[:2]]


@stage("Following the particle")
def track(
    field_map: Uncertain,
    momentum_MeV: float | None = None,
    *,
    bend_deg: float | None = None,
    start_mm: ArrayLike | None = None,
    heading: ArrayLike | None = None,
    charge: float = 1.0,
    radius_mm: float | None = None,
    order: int = DEFAULT_ORDER,
    main: int | None = None,
) -> Track:
    """Follow a particle to where it leaves the map, and take the multipoles along its path.

    Args:
        momentum_MeV: In MeV/c.
        bend_deg: In place of the momentum, which is then found.
        start_mm: From outside the map, the particle flies straight to it. By default the path is the one
            through the middle of the scan, from edge to edge.
        heading: At the start; by default along the scan.
        charge: In elementary charges: −1 for an electron.
        radius_mm: The reference radius; by default two thirds of what the map covers about the path.
        order: The highest n.
        main: The n that units and the effective length refer to; by default the largest term.
    """
    from scipy.integrate import simpson
    from scipy.interpolate import CubicSpline

    require_terms(radius_mm, order, main)
    path = path_of(field_map, momentum_MeV, bend_deg, start_mm, heading, charge)
    trial = path.states(np.linspace(*path.range_mm, _TRIAL_PLANES))
    z = int(np.abs(trial[0, 3:]).argmax())
    x, y = (z + 1) % 3, (z + 2) % 3
    aperture, radius, too_wide = _radii(field_map, trial[:, :3], _frames(trial[:, 3:], y), radius_mm)
    inner = min(radius, max(aperture, radius / MOST_ENLARGED))
    at_mm, offsets = planes_mm(path.range_mm, max(aperture, inner)), np.r_[inner * circle(order), 0]
    states = path.states(at_mm)
    points = _around(states[:, :3], _frames(states[:, 3:], y), offsets)
    fields = sampled(field_map, points.reshape(-1, 3), draws=_DRAWS).reshape(-1, *points.shape)

    # The last change stands for one of κ: the field itself, which bends as if κ were twice as large.
    moves = path.moves(field_map, at_mm, np.r_[fields[:, :, -1] - fields[0, :, -1], fields[:1, :, -1]])
    moves, per_kappa, kappa_changes = moves[:-1], moves[-1], np.zeros(len(fields))
    if bend_deg is not None:
        kappa_changes = (path.bend_rad - _bends(states + moves)) * _SETTLED
        kappa_changes /= _bends(states + _SETTLED * per_kappa) - path.bend_rad
    states = states + moves + kappa_changes[:, None, None] * per_kappa
    frames = _frames(states[..., 3:], y)
    if len(fields) > 1:
        # Only the errors depend on the gradient, so some of the planes give it well enough.
        few = np.linspace(0, len(at_mm) - 1, len(at_mm) // _PLANES_PER_GRADIENT).round().astype(int)
        slopes = gradient_of(field_map, points[few].reshape(-1, 3)).reshape(len(few), -1, 3, 3)
        slopes = CubicSpline(at_mm[few], slopes)(at_mm)
        for field, own, frame in zip(fields, states, frames, strict=True):
            field += np.einsum("paij,paj->pai", slopes, _around(own[:, :3], frame, offsets) - points)
    fields = fields @ frames.swapaxes(-1, -2)
    rounding = ROUNDING * np.abs(fields[0]).max()
    local = local_terms(fields[:, :, :-1, 1] + 1j * fields[:, :, :-1, 0], order, rounding)
    main, is_skew = main_term(simpson(local[0], x=at_mm, axis=0), main)
    local *= (radius / inner) ** np.arange(order)
    profile = (local.imag if is_skew else local.real)[:, :, main - 1]
    return Track(
        charge=charge,
        start_mm=states[0, 0, :3],
        heading=states[0, 0, 3:],
        transverse_axes=(AXES[x], AXES[y]),
        radius_mm=radius,
        along_axis=AlongAxis(
            at_mm - at_mm[0],
            **with_errors(
                normal_T=local.real / T, skew_T=local.imag / T, field_T=above(rounding, fields[:, :, -1]) / T
            ),
        ),
        **term_fields(simpson(local, x=at_mm, axis=1), main, is_skew),
        **with_errors(
            momentum_MeV=(momentum_MeV or path.momentum_MeV(charge)) / (1 + kappa_changes),
            bend_deg=np.degrees(_bends(states)) if bend_deg is None else np.full(len(states), bend_deg),
            exit_mm=above(ROUNDING, states[:, -1, :3]),
            exit_heading=above(ROUNDING, states[:, -1, 3:]),
            path_mm=states[..., :3],
            effective_length_mm=length_and_centroid(at_mm, profile)[0],
        ),
        **origin_of(
            field_map, _left_early(profile[0], states[0, -1, :3]), *profile_warnings(profile[0]), too_wide
        ),
    )


def path_of(
    source: Uncertain,
    momentum_MeV: float | None,
    bend_deg: float | None,
    start_mm: ArrayLike | None,
    heading: ArrayLike | None,
    charge: float,
) -> Path:
    """The arguments are those of `track`."""
    require_positive(momentum=momentum_MeV, bend=bend_deg, size_of_the_charge=abs(charge))
    if (momentum_MeV is None) == (bend_deg is None):
        raise InputError(
            "Give either the momentum, to find the bend, or the bend, to find the momentum. With both, "
            "`analyze excitation` finds the current from the readings at several currents."
        )
    point, direction = scan_middle(source)
    if heading is not None:
        if not (direction := as_vectors(heading, "heading")[0]).any():
            raise InputError("The heading must be a vector that is not zero.")
        direction = direction / np.linalg.norm(direction)
    point = entry_mm(source, point if start_mm is None else as_vectors(start_mm, "start_mm")[0], direction)

    @cache
    def path(size: float) -> Path:
        return Path.through(source, point, direction, np.sign(charge) * size, start_mm is None)

    if momentum_MeV is not None:
        return path(KAPPA_PER_MEV * abs(charge) / momentum_MeV)
    assert bend_deg is not None
    line = point + np.outer(np.linspace(*path(0.0).range_mm, _TRIAL_PLANES), direction)
    across = np.linalg.norm(np.cross(direction, source.field(line, extrapolate=True)), axis=1).mean()
    size = np.radians(bend_deg) / (across * np.ptp(path(0.0).range_mm) or np.inf)
    return path(_kappa_for(lambda size: path(size).bend_rad, bend_deg, size))


def _kappa_for(bend_rad: Callable[[float], float], bend_deg: float, guess: float) -> float:
    """Where `bend_rad`, which is roughly proportional to its argument, is `bend_deg`: the secant method."""
    wanted, last, last_bend = np.radians(bend_deg), 0.0, 0.0
    for _ in range(_MOST_ROUNDS):
        if abs((bend := bend_rad(guess)) - wanted) < _SETTLED * wanted:
            return guess
        if bend == last_bend:
            break
        step = (wanted - bend) * (guess - last) / (bend - last_bend)
        last, last_bend, guess = guess, bend, float(np.clip(guess + step, guess / 2, 2 * guess))
    raise InputError(f"No momentum bends this particle by {bend_deg:g}° within the map.")


def _bends(states: Array) -> Array:
    return angle_between(states[..., 0, 3:], states[..., -1, 3:])


def _frames(headings: Array, y: int) -> Array:
    """(..., planes, 3, 3), whose rows are the beam's x, y and heading."""
    headings = headings / np.linalg.norm(headings, axis=-1, keepdims=True)
    ups, up = np.empty_like(headings), np.eye(3)[y]
    for plane in range(headings.shape[-2]):
        along = headings[..., plane, :]
        up = up - along * np.sum(up * along, axis=-1, keepdims=True)
        ups[..., plane, :] = up = up / np.linalg.norm(up, axis=-1, keepdims=True)
    return np.stack([np.cross(ups, headings), ups, headings], axis=-2)


def _around(places: Array, frames: Array, offsets: np.ndarray) -> Array:
    """(planes, offsets, 3), for complex `offsets` x + iy."""
    return places[:, None] + np.c_[offsets.real, offsets.imag] @ frames[:, :2]


def _radii(
    source: Uncertain, places: Array, frames: Array, wanted: float | None
) -> tuple[float, float, str | None]:
    """The aperture about most of the path, the reference radius, and a warning if the map is too narrow."""

    def share(offsets: np.ndarray) -> float:
        covered = source.covers(_around(places, frames, offsets).reshape(-1, 3))
        return float(covered.reshape(len(places), -1).all(axis=1).mean())

    def spanned(radius: float) -> float:
        return max(share(radius * np.array([way, -way])) for way in (1, 1j))

    aperture = largest_radius(lambda radius: share(radius * circle(3)) > 0.5, diagonal_mm(source))
    radius = float(wanted or f"{USUAL_SHARE * aperture:.2g}")
    if not radius:
        raise InputError("The path runs along the map's edge, so it has no multipoles. Check its start.")
    if (spans := spanned(radius)) >= _WELL_COVERED:
        return aperture, radius, None
    warning = (
        f"On {100 - 100 * spans:.0f} % of the path the map does not reach {radius:g} mm to each side. "
        "Check the start and the momentum, or take a smaller radius."
    )
    return aperture, radius, warning


def _left_early(profile: Array, exit_mm: Array) -> str | None:
    if abs(profile[-1]) <= np.abs(profile).max() / 2:
        return None
    return (
        f"The particle leaves the map within the magnet, at {place_text(exit_mm.round(1))}. Check the sign "
        "of its charge, its momentum and its start."
    )
