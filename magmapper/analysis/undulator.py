"""An undulator's period, strength and phase errors, from the field on its axis.

The beam runs along z. An electron's slope, times its γ, follows from the first field integrals alone:

    γx′ = (e / mc) ∫By dz        γy′ = −(e / mc) ∫Bx dz

The regular part is what lies between the end poles. There the mean slope is taken out, as steering does, and

    K² = 2 ⟨(γx′)² + (γy′)²⟩        φ(z) = (2π / λᵤ) ∫(1 + (γx′)² + (γy′)²) dz / (1 + K²/2)

is the phase by which the electron lags its fundamental light (Walker, "Interference effects in undulator and
wiggler radiation sources"). A pole lies where the slope is zero. Its phase error is φ there, less the
straight line that fits φ at all the regular poles, as in LNLS's imaids.
"""

import numpy as np
from numpy.typing import ArrayLike

from magmapper.analysis.beam_path import KAPPA_PER_MEV, longest_axis
from magmapper.analysis.beam_pipe import Pipe
from magmapper.analysis.beam_terms import TM, TM2, T
from magmapper.analysis.undulator_result import Undulator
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
from magmapper.physics.arrays import AXES, Array
from magmapper.progress import stage

_ELECTRON_MEV = 0.51099895
_FIRST_LOOK, _STEPS_PER_PERIOD = 8192, 32
_HARMONICS = 7
_POLE, _FULL_STRENGTH, _SETTLING = 0.1, 0.05, 2
"""Shares of the usual peak: the least that is a pole, and the most by which a regular one at an end differs.

The next `_SETTLING` poles still feel the end.
"""
_FEWEST_POLES = 4
_OPEN_END = 0.01


@stage("Analysing the undulator")
def undulator(
    field_map: Uncertain,
    *,
    axis: str | None = None,
    center_mm: ArrayLike | None = None,
    energy_GeV: float = 3.0,
    skip_poles: int | None = None,
) -> Undulator:
    """The period, K, harmonics, field integrals, trajectory and phase errors along one line.

    Args:
        axis: The beam's direction; by default the map's longest. The next two axes are its x and y.
        center_mm: Where the beam lies along those two, as for `beam_multipoles`.
        energy_GeV: Of the electron. Only the trajectory depends on it.
        skip_poles: How many at each end are not regular. By default the weak ones, and two more.
    """
    from scipy.interpolate import CubicSpline

    require_positive(energy=energy_GeV)
    axis = AXES[longest_axis(field_map)] if axis is None else choice("axis", axis, AXES)
    pipe = Pipe.within(field_map, axis, center_mm, None, 1e-3 * field_map.volume.half_size_mm.min())
    across, is_known = list(pipe.axes[:2]), _known_components(field_map)[list(pipe.axes[:2])]

    def on_axis(at_mm: Array) -> Array:
        return pipe.points(at_mm, np.zeros(1))

    at_mm = np.linspace(*pipe.range_mm, _FIRST_LOOK)
    look = field_map.field(on_axis(at_mm), extrapolate=True)[:, across] * is_known
    main = int(look.std(axis=0).argmax())
    peaks_mm, regular = _poles(at_mm, look[:, main], skip_poles)
    steps = np.ptp(at_mm) / (2 * np.diff(peaks_mm[regular]).mean()) * _STEPS_PER_PERIOD
    at_mm = np.linspace(*pipe.range_mm, int(steps) + 1)
    fields = sampled(field_map, on_axis(at_mm))[:, :, across] * is_known
    fields = above(ROUNDING * np.abs(fields[0]).max(), fields)
    field = CubicSpline(at_mm, fields, axis=1)
    first, second = field.antiderivative(), field.antiderivative(2)

    # Over each whole period the wiggle cancels, and leaves the mean slope.
    near = peaks_mm[regular]
    lengths = (near[2:] - near[:-2])[:, None]
    steering = np.mean((second(near[2:]) - second(near[:-2])) / lengths, axis=1, keepdims=True)
    poles = near
    for _ in range(3):
        poles = poles - (first(poles) - steering)[0, :, main] / field(poles)[0, :, main]
    if np.abs(poles - near).max() > lengths.min() / 4:
        raise InputError("The electron is steered more than it wiggles, so this field has no phase errors.")
    shifts = -(first(poles) - steering)[..., main] / field(poles)[..., main]
    places = poles + shifts
    squares = np.sum((KAPPA_PER_MEV / _ELECTRON_MEV * (first(at_mm) - steering)) ** 2, axis=2)
    slippage = CubicSpline(at_mm, 1 + squares, axis=1)
    lags = slippage.antiderivative()(poles) + slippage(poles) * shifts
    period = 2 * _line(np.arange(len(poles), dtype=float), places)[0]
    rate = (lags[:, -1] - lags[:, 0]) / (places[:, -1] - places[:, 0])
    phase_errors = 360 * _line(places, lags)[1] / (period * rate)[:, None]

    whole = np.linspace(poles[0], poles[-1 - (len(poles) - 1) % 2], _STEPS_PER_PERIOD * len(poles) + 1)[:-1]
    waves = np.exp(-2j * np.pi * np.outer(np.arange(1, _HARMONICS + 1), whole) / period[0])
    harmonics = 2 * np.abs(waves @ field(whole)) / len(whole)
    pole_fields, unknown = field(peaks_mm)[..., main], np.where(is_known, 1, np.nan)
    ends = np.abs(fields[0, [0, -1], main]).max() / np.abs(pole_fields[0]).max()
    return Undulator(
        axis=axis,
        transverse_axes=(AXES[across[0]], AXES[across[1]]),
        center_mm=(pipe.center.real, pipe.center.imag),
        main_component=AXES[across[main]],
        energy_GeV=energy_GeV,
        at_mm=at_mm,
        peaks_mm=peaks_mm,
        poles_mm=poles,
        **with_errors(
            period_mm=period,
            K=np.sqrt(2 * (rate - 1)),
            phase_error_deg=np.sqrt(np.mean(phase_errors**2, axis=1)),
            phase_errors_deg=phase_errors,
            peak_field_T=np.abs(pole_fields[:, regular]).mean(axis=1) / T,
            peak_fields_T=pole_fields / T,
            harmonics_T=harmonics * unknown / T,
            first_integral_Tm=first(at_mm[-1]) * unknown / TM,
            second_integral_Tm2=second(at_mm[-1]) * unknown / TM2,
            trajectory_mm=(second(at_mm) * unknown)[..., ::-1] * [1, -1] * KAPPA_PER_MEV / (1e3 * energy_GeV),
        ),
        **origin_of(
            field_map,
            f"At an end the field is still {100 * ends:.0f} % of its peak, so the integrals and the "
            "trajectory leave out what lies beyond." * bool(ends > _OPEN_END),
        ),
        field_map=field_map,
        pipe=pipe,
    )


def _known_components(source: Uncertain) -> Array:
    """(3,): 1 for each that was read, or is fixed by a symmetry. One line of By says nothing of Bx."""
    readings = getattr(source, "readings", None)
    if readings is None or readings.context.symmetry or readings.orientation is not None:
        return np.ones(3)
    is_read = ~np.isnan(readings.values_uT).all(axis=0)
    return (is_read | ~is_read.any()).astype(float)


def _poles(at_mm: Array, field: Array, skip: int | None) -> tuple[Array, slice]:
    """Where the field peaks, once for each change of its sign, and which of those are regular."""
    from scipy.interpolate import CubicSpline

    strong = np.flatnonzero(np.abs(field) > _POLE * np.abs(field).max())
    lobes = np.split(strong, np.flatnonzero(np.diff(np.sign(field[strong]))) + 1)
    if len(lobes) < _FEWEST_POLES:
        raise InputError("The field across this line does not alternate as an undulator's does.")
    tops = np.array([lobe[np.abs(field[lobe]).argmax()] for lobe in lobes])
    tops = tops[(tops > 0) & (tops < len(field) - 1)]
    spline = CubicSpline(at_mm, field)
    peaks_mm = at_mm[tops] - spline(at_mm[tops], 1) / spline(at_mm[tops], 2)
    if skip is None:
        sizes = np.abs(spline(peaks_mm))
        full = np.flatnonzero(np.abs(sizes / np.sort(sizes)[len(sizes) // 2] - 1) < _FULL_STRENGTH)
        spare = int(np.clip((full[-1] + 1 - full[0] - _FEWEST_POLES) // 2, 0, _SETTLING))
        regular = slice(full[0] + spare, full[-1] + 1 - spare)
    else:
        regular = slice(skip, len(tops) - skip)
    if regular.start < 0 or regular.stop - regular.start < _FEWEST_POLES:
        raise InputError(f"Of the {len(tops)} poles, at least {_FEWEST_POLES} must be regular. Skip fewer.")
    return peaks_mm, regular


def _line(x: Array, y: Array) -> tuple[Array, Array]:
    """The slopes of least squares along the last axis, and what the lines leave."""
    x, y = x - x.mean(axis=-1, keepdims=True), y - y.mean(axis=-1, keepdims=True)
    slopes = np.sum(x * y, axis=-1) / np.sum(x * x, axis=-1)
    return slopes, y - slopes[:, None] * x
