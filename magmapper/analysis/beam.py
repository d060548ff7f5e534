"""What a beam sees of a magnet: multipoles, effective length, magnetic centre, roll and field integrals.

The beam runs along z, and w = x + iy is measured from its axis. For a beam along x or y, the other two axes
follow it cyclically. On a circle of the reference radius R,

    ∫(By + i Bx) dz = Σ Cₙ (w / R)ⁿ⁻¹        Cₙ = Bₙ + i Aₙ,  n = 1 for the dipole

with Bₙ normal and Aₙ skew. Each plane's Fourier coefficients give the same terms along the axis. They are
two-dimensional multipoles only where the field does not change with z, or once integrated over both
fringes. For the main term N, with M whichever of B_N and A_N is larger,

    units            10⁴ Cₙ / M
    effective length M / (its local value at its centroid along z)
    magnetic centre  the w at which the term N − 1 vanishes: about −R C_{N−1} / ((N − 1) C_N)
    roll             −arg(C_N / M) / N for a normal magnet, right-handed about z
    field integrals  I₁ = ∫B dz and I₂ = ∫(z_end − z) B dz, on the axis

A midplane's map is thinner than it is wide. Its terms are taken on the largest circle that it covers, of
radius r, and referred to a larger R by Cₙ(R) = Cₙ(r) (R / r)ⁿ⁻¹, errors and all.
"""

from math import comb

import numpy as np
from numpy.typing import ArrayLike

from magmapper.analysis.beam_path import is_curved
from magmapper.analysis.beam_pipe import CURVED, Pipe, planes_mm
from magmapper.analysis.beam_result import BeamMultipoles
from magmapper.analysis.beam_terms import (
    TM,
    TM2,
    AlongAxis,
    T,
    circle,
    local_terms,
    main_term,
    term_fields,
)
from magmapper.errors import InputError
from magmapper.maps.posterior import (
    ROUNDING,
    Uncertain,
    above,
    choice,
    origin_of,
    require_positive,
    sampled,
    with_errors,
)
from magmapper.maps.projection import require_order
from magmapper.physics.arrays import AXES, Array
from magmapper.progress import stage

DEFAULT_ORDER, MAX_ORDER = 15, 30
_OPEN_END = 0.01
"""A main term that keeps this share of its peak at an end has a fringe beyond the map."""
_CANCELLED = 0.1
"""A main term whose integral is below this share of its absolute integral cancels, as in an undulator."""
_NEWTON_STEPS = 6
_SOLENOID = "As in any solenoid, units, magnetic centre and roll refer to a minor term."


@stage("Finding the multipoles")
def beam_multipoles(
    field_map: Uncertain,
    radius_mm: float | None = None,
    *,
    axis: str = "z",
    center_mm: ArrayLike | None = None,
    range_mm: tuple[float, float] | None = None,
    order: int = DEFAULT_ORDER,
    main: int | None = None,
) -> BeamMultipoles:
    """Normal and skew multipoles up to n = `order`, along a straight beam and integrated.

    Args:
        radius_mm: The reference radius; by default two thirds of what the map covers. In a flat map it
            may reach the edge of the wider side, up to three times as far.
        axis: The beam's direction. The next two axes, cyclically, are its x and y.
        center_mm: Where the beam lies along those two. By default at zero, or in the map's middle if the
            map does not cover the reference circle about zero.
        range_mm: From where to where along the beam; by default the map's length.
        main: The n that units, centre and roll refer to; by default the largest term.
    """
    from scipy.integrate import simpson

    require_terms(radius_mm, order, main)
    pipe = Pipe.within(field_map, choice("axis", axis, AXES), center_mm, range_mm, radius_mm)
    at_mm, offsets = planes_mm(pipe.range_mm, pipe.aperture_mm), np.r_[pipe.radius_mm * circle(order), 0]
    fields = sampled(field_map, pipe.points(at_mm, offsets)).reshape(-1, len(at_mm), len(offsets), 3)
    (x, y, z), rounding = pipe.axes, ROUNDING * np.abs(fields[0]).max()
    on_axis = above(rounding, fields[:, :, -1])
    local = local_terms(fields[:, :, :-1, y] + 1j * fields[:, :, :-1, x], order, rounding)
    integrated, first = simpson(local, x=at_mm, axis=1), simpson(on_axis, x=at_mm, axis=1)

    main, is_skew = main_term(integrated[0], main)
    phase = -1j if is_skew else 1
    is_solenoid = bool(abs(first[0, z]) > np.abs(integrated[0]).max())
    profile = on_axis[:, :, z] if is_solenoid else (phase * local[:, :, main - 1]).real
    offset, centred = _magnetic_center(integrated, main)
    center = pipe.center + pipe.radius_mm * offset
    length, centroid = length_and_centroid(at_mm, profile)
    growth = (pipe.reference_mm / pipe.radius_mm) ** np.arange(order)
    local, integrated = local * growth, integrated * growth
    sign = np.sign((phase * integrated[0, main - 1]).real) or np.nan
    return BeamMultipoles(
        axis=AXES[z],
        transverse_axes=(AXES[x], AXES[y]),
        center_mm=(pipe.center.real, pipe.center.imag),
        radius_mm=pipe.reference_mm,
        sampled_radius_mm=pipe.radius_mm,
        range_mm=pipe.range_mm,
        is_solenoid=is_solenoid,
        along_axis=AlongAxis(
            at_mm, **with_errors(normal_T=local.real / T, skew_T=local.imag / T, field_T=on_axis / T)
        ),
        **term_fields(integrated, main, is_skew),
        **with_errors(
            effective_length_mm=length,
            axial_center_mm=centroid,
            magnetic_center_mm=np.c_[center.real, center.imag],
            roll_mrad=-1e3 * np.angle(phase * centred * sign) / main,
            first_integral_Tm=first / TM,
            second_integral_Tm2=simpson(on_axis * (at_mm[-1] - at_mm)[:, None], x=at_mm, axis=1) / TM2,
        ),
        **origin_of(
            field_map,
            CURVED * (main == 1 and is_curved(field_map, z)),
            _SOLENOID * is_solenoid,
            *profile_warnings(profile[0]),
        ),
    )


def require_terms(radius_mm: float | None, order: int, main: int | None) -> None:
    """Refuse what cannot describe a list of multipoles."""
    require_positive(radius=radius_mm)
    require_order(order, 1, MAX_ORDER)
    if main is not None and main not in range(1, order + 1):
        raise InputError(f"The main term must be from 1 to the order, {order}; not {main}.")


def _magnetic_center(terms: np.ndarray, main: int) -> tuple[np.ndarray, np.ndarray]:
    """For (fields, n) complex terms: the centre in units of R, and the main term about it."""

    def fed_down(n: int, offset: np.ndarray) -> np.ndarray:
        higher = range(n, terms.shape[1] + 1)
        return np.sum([comb(k - 1, n - 1) * terms[:, k - 1] * offset ** (k - n) for k in higher], axis=0)

    offset = np.zeros(len(terms), complex)
    if main > 1 and terms[:, main - 1].all():
        for _ in range(_NEWTON_STEPS):
            offset -= fed_down(main - 1, offset) / ((main - 1) * fed_down(main, offset))
            # The series holds only within the reference circle.
            if abs(offset[0]) > 1:
                break
            offset /= np.maximum(np.abs(offset), 1)
        else:
            return offset, fed_down(main, offset)
    return np.full(len(terms), complex(np.nan, np.nan)), terms[:, main - 1]


def length_and_centroid(at_mm: Array, profiles: Array) -> tuple[Array, Array]:
    """Of (fields, planes) profiles. NaN where the profile cancels itself."""
    from scipy.integrate import simpson
    from scipy.interpolate import CubicSpline

    if _cancels(profiles[0]):
        return np.full(len(profiles), np.nan), np.full(len(profiles), np.nan)
    integrals = simpson(profiles, x=at_mm)
    centroids = simpson(profiles * at_mm, x=at_mm) / integrals
    central = np.diag(CubicSpline(at_mm, profiles, axis=1)(np.clip(centroids, at_mm[0], at_mm[-1])))
    return integrals / central, centroids


def _cancels(profile: Array) -> bool:
    return bool(abs(profile.sum()) <= _CANCELLED * np.abs(profile).sum())


def profile_warnings(profile: Array) -> list[str]:
    """For the main term along the beam."""
    warnings = []
    if _cancels(profile):
        warnings.append(
            "The main term changes sign along the axis and its integral cancels, so it has no effective "
            "length, and units of it say little."
        )
    if profile.any() and (share := np.abs(profile[[0, -1]]).max() / np.abs(profile).max()) > _OPEN_END:
        warnings.append(
            f"At an end of the range the main field is still {100 * share:.0f} % of its peak. The integrals "
            "and the effective length leave out what lies beyond."
        )
    return warnings
