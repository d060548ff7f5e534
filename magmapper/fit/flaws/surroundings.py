"""What changes while a map is measured: drift, the room's wander, temperature, and the step between runs.

Each is a relative growth of the field and an added vector, zero at the first reading, to which the map
refers.
"""

from collections.abc import Iterator

import numpy as np

from magmapper.fit.flaws.flaw import (
    CERTAIN,
    EXPECTED,
    LINEAR,
    ORDER,
    RARE,
    Flaw,
    Setup,
    Sizes,
    at_least,
    exactly,
    in_error_bars,
    of_any_size,
)
from magmapper.fit.flaws.probe import TURNS
from magmapper.physics.arrays import Array, Indices, nodes_of
from magmapper.physics.measurement.regressors import Indicator, Logged, Polynomials, TimeCurves
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_text, size_text

_TREND, _TREND_BY_ORDER = 0.01, 0.003
"""Few fields drift by more during a map. Without a clock, the rows may not be in the order of time."""
_MISFIT = 1e-3
"""A typical share of the field's variation."""
_DRIFT, _WANDER = 3e-4, 3e-5
"""Typical shares of the field's strength, which the evidence may overrule."""
_BETWEEN_RUNS, _RUN_SHIFT, _RUN_TILT = 3e-3, 0.01, 0.01
"""Typical changes when a rig is set up again: a share of the field, one of the volume's size, and radians."""
_REFERENCE_COUPLING = 0.3
"""How much of any other axis of a reference sensor may show in the probe's, as with another mounting."""
_HIGHEST_DEGREE, _MOST_STEPS, _MOST_WAVES, _MOST_POLYNOMIALS = 24, 24, 100, 35
_READINGS_PER_CURVE = 6
"""Fewer, and curves in time could stand in for the field along the probe's path."""
_DRIFT_TERM_S = 90.0
"""A sweep's drift has a term for each so many seconds. What is quicker is left to its wander: as drift, it
would tie the map to the room's state at the first reading."""
_MOST_KNOTS = 2000


def drift(setup: Setup) -> Iterator[Flaw]:
    """Chebyshev polynomials in time, with a step at each resume."""
    readings = setup.readings
    has_clock = readings.t_s is not None
    if (clock := _clock_of(readings)) is None:
        return
    times, elapsed, breaks = _clock(clock, readings.segment)
    highest = int(np.clip(len(times) // _READINGS_PER_CURVE, min(len(times) - 1, 3), _HIGHEST_DEGREE))
    if readings.is_sweep:
        highest = min(highest, max(round(np.ptp(times) / _DRIFT_TERM_S), 2))
    curves = np.polynomial.chebyshev.chebvander(2 * elapsed - 1, highest)[:, 1:]
    curves = np.c_[curves - curves[0], np.arange(len(times))[:, None] > breaks]
    degree = np.arange(1.0, highest + 1)
    # From a random walk to a steady change.
    spectra = [1 / degree, degree**-2, *(ratio ** (degree - 1) for ratio in (0.5, 0.2, 1e-3))]
    shapes = np.pad(spectra, [(0, 0), (0, len(breaks))], constant_values=1)
    against = "" if has_clock else ORDER
    rise = TimeCurves(times, elapsed[:, None], against)
    for modes, own in _growth_and_vector(shapes, _DRIFT, setup):
        yield Flaw(
            "drift",
            "ambient",
            TimeCurves(times, curves, against),
            modes,
            own,
            lambda _, largest_uT: f"The readings drift by up to {field_text(largest_uT, digits=3)}.",
            kind="drift",
            cause="drift",
            log_odds=setup.expected if has_clock else setup.unexpected,
        )
    if setup.expected == EXPECTED:
        # In a raster, a steady drift passes for a gradient, unless revisits or Maxwell's equations show it.
        growth = (_TREND if has_clock else _TREND_BY_ORDER) * np.eye(4)[:1, None]
        yield in_error_bars("trend", "ambient", rise, growth, "drift")
    if readings.is_sweep and any(any(one.currents_A.values()) for one in readings.context.settings):
        # Coils that have just been switched on always warm, but minutes are too few to prove it against the
        # room's wander. Left out, it would make the map that of the sweep's middle.
        growth = _DRIFT * np.eye(4)[:1, None]
        yield Flaw("warming", "ambient", rise, growth, at_least(1), cause="drift", log_odds=CERTAIN)


def wander(setup: Setup) -> Iterator[Flaw]:
    """Noise that successive readings share: cosines in time, with a spectrum that the evidence shapes.

    It has zero mean over the scan, so the map is that of the steady field. A sweep is too short for
    that: its mean is one more term, as large as the slowest, which no reading shows and the error bars carry.
    """
    readings = setup.readings
    if (clock := _clock_of(readings)) is None:
        return
    times, elapsed, _ = _clock(clock, readings.segment)
    count = min(len(times) // _READINGS_PER_CURVE, _MOST_WAVES)
    if count <= 2 * _HIGHEST_DEGREE:
        return
    number = np.arange(count) + (0 if readings.is_sweep else 1)
    heights = np.where(number > 0, 1, np.sqrt(0.5))
    # White up to a corner, and a random walk beyond it.
    shapes = np.array([(corner / (corner**2 + number**2)) ** 0.5 for corner in np.geomspace(1, count, 4)])
    modes, sizes = _growth_and_vector(shapes, _WANDER, setup)[1]
    yield Flaw(
        "wander",
        "ambient",
        TimeCurves(
            times, heights * np.cos(np.pi * np.outer(elapsed, number)), ORDER if readings.t_s is None else ""
        ),
        modes,
        sizes,
        lambda _, largest_uT: f"The ambient field wanders by up to {field_text(largest_uT, digits=2)}.",
        kind="drift",
        cause="drift",
        # A sweep's readings follow so closely that no room is steady beside their noise.
        log_odds=CERTAIN if readings.is_sweep else setup.unexpected,
    )


def temperature(setup: Setup) -> Iterator[Flaw]:
    if (logged := _changing(setup, "T_C")) is None:
        return
    regressor, spreads = logged
    wordings = (
        lambda values, largest_uT: (
            f"The readings follow the temperature, by up to {field_text(largest_uT, digits=2)} "
            f"({size_text(1e6 * values[:, 0].sum())} ppm of the field per kelvin)."
        ),
        lambda _, largest_uT: (
            f"An offset follows the temperature, by up to {field_text(largest_uT, digits=2)}."
        ),
    )
    each = _growth_and_vector(np.ones((1, len(spreads))), _DRIFT, setup)
    for (modes, sizes), wording in zip(each, wordings, strict=True):
        yield Flaw(
            "temperature",
            "ambient",
            regressor,
            modes / spreads[:, None],
            sizes,
            wording,
            "drift",
            "drift",
            EXPECTED,
        )


def reference(setup: Setup) -> Iterator[Flaw]:
    """A fixed sensor sees the room's changes one to one, and a magnet's in proportion to its own field."""
    if (logged := _changing(setup, "reference_uT")) is None:
        return
    regressor, spreads = logged
    each = _growth_and_vector(np.ones((1, len(spreads))), _REFERENCE_COUPLING / setup.scale.strength, setup)
    for modes, sizes in [*each, (np.eye(4)[None, 1:], exactly(1))] if len(spreads) == 3 else each:
        yield Flaw(
            "reference",
            "ambient",
            regressor,
            modes,
            sizes,
            lambda _, largest_uT: (
                f"The readings follow the reference sensor, by up to {field_text(largest_uT, digits=2)}."
            ),
            kind="drift",
            cause="drift",
            log_odds=EXPECTED,
        )


def misfit(setup: Setup) -> Iterator[Flaw]:
    """What nobody named: an error that is smooth in space, and need not obey Maxwell's equations."""
    low, high = setup.readings.positions_mm.min(axis=0), setup.readings.positions_mm.max(axis=0)
    half_mm = np.maximum(high - low, 1e-6 * (high - low).max()) / 2
    degrees = nodes_of([np.arange(_HIGHEST_DEGREE + 1.0)] * 3)[1:]
    # A long axis counts for more, though not in proportion, since such errors come from the stage.
    roughness = np.linalg.norm(degrees / np.sqrt(half_mm / half_mm.max()), axis=1)
    count = np.clip(len(setup.readings) // _READINGS_PER_CURVE, 3, _MOST_POLYNOMIALS)
    smoothest = np.argsort(roughness, kind="stable")[:count]
    shapes = np.array([ratio ** (roughness[smoothest] - 1) for ratio in (0.3, 0.6, 1.0)])
    modes, sizes = _growth_and_vector(shapes, _MISFIT * setup.scale.variation / setup.scale.strength, setup)[
        1
    ]
    yield Flaw(
        "misfit",
        "ambient",
        Polynomials((low + high) / 2, half_mm, degrees[smoothest]),
        modes,
        sizes,
        lambda _, largest_uT: (
            f"A smooth error of up to {field_text(largest_uT, digits=2)} follows no source-free field."
        ),
        cause="misfit",
        # One flaw with a name says more than this one, which can stand in for most of them.
        log_odds=setup.unexpected + RARE,
        is_benign=False,
    )


def between_runs(setup: Setup) -> Iterator[Flaw]:
    """The offset, gain, tilt and placement of each later run against the first."""
    runs = np.unique(setup.readings.run)
    if len(runs) < 2:
        return
    each_run = Indicator("run", max(len(setup.readings.context.runs), int(runs[-1]) + 1))
    # A run that is named but not fitted keeps its prior, so that predictions for it allow for it.
    later = np.delete(np.eye(each_run.count), runs[0], axis=0)
    sorts = {
        "run-offset": (
            "ambient",
            _BETWEEN_RUNS * setup.scale.strength * np.eye(4)[1:],
            lambda values, _: (
                f"The runs differ in offset by up to {field_text(np.abs(values).max(), digits=2)}."
            ),
        ),
        "run-gain": (
            "ambient",
            _BETWEEN_RUNS * np.eye(4)[:1],
            lambda values, _: f"The runs differ in gain by up to {size_text(100 * np.abs(values).max())} %.",
        ),
        "run-tilt": (
            "matrix",
            _RUN_TILT * TURNS.reshape(3, 9),
            lambda values, _: (
                "The probe's tilt differs between runs by up to "
                f"{size_text(np.degrees(np.abs(values).max()))}°."
            ),
        ),
        "run-placement": (
            "shift",
            _RUN_SHIFT * setup.size_mm * np.eye(3),
            lambda values, _: f"The runs differ in placement by up to {size_text(np.abs(values).max())} mm.",
        ),
    }
    for name, (part, own, wording) in sorts.items():
        modes = np.einsum("rk,ai->raki", later, own).reshape(-1, each_run.count, own.shape[1])
        yield Flaw(name, part, each_run, modes, of_any_size(len(modes)), wording, "runs", "runs", EXPECTED)


def _growth_and_vector(shapes: Array, share: float, setup: Setup) -> list[tuple[Array, Sizes]]:
    """The modes and prior of a growth by `share`, and of that share of the field added along each axis.

    `shapes` is (spectra, regressors).
    """
    count, vectors = shapes.shape[1], setup.scale.strength * np.eye(4)[1:][setup.axes_read]
    return [
        (
            share * np.kron(np.eye(count), own).reshape(-1, count, 4),
            of_any_size(np.repeat(shapes, len(own), axis=1), most),
        )
        for own, most in ((np.eye(4)[:1], LINEAR / _DRIFT), (vectors, np.inf))
    ]


def _changing(setup: Setup, name: str) -> tuple[Logged, Array] | None:
    """A logged quantity from its first values, and each column's spread. None if it never changes."""
    readings = setup.readings
    if name not in readings.logged:
        return None
    order = slice(None) if readings.t_s is None else np.argsort(readings.t_s, kind="stable")
    values = readings.logged[name].reshape(len(readings), -1)[order]
    regressor = Logged(
        name, np.nan_to_num(values[np.isfinite(values).argmax(axis=0), np.arange(values.shape[1])])
    )
    spreads = np.nan_to_num(values - regressor.origin).std(axis=0)
    return (regressor, np.where(spreads > 0, spreads, np.inf)) if spreads.any() else None


def _clock_of(readings: Readings) -> Array | None:
    """Without a clock, the rows count for time."""
    clock = readings.logged.get(ORDER) if readings.t_s is None else readings.t_s
    return clock if clock is not None and np.ptp(clock) else None


def _clock(t_s: Array, segment: Indices) -> tuple[Array, Array, Indices]:
    """Knots in time, the share of the measuring done at each, and the knots after which there is a break."""
    times, first = np.unique(t_s, return_index=True)
    gaps = np.diff(times)
    # A night's pause must not squeeze the hours of measuring into a corner of the curves.
    longest = max(10 * np.median(gaps), 2 * np.quantile(gaps, 0.9))
    elapsed = np.r_[0, np.cumsum(np.minimum(gaps, longest))]
    breaks = np.flatnonzero((np.diff(segment[first]) != 0) | (gaps > 10 * longest))
    breaks = breaks[np.argsort(-gaps[breaks])[:_MOST_STEPS]]
    even = np.searchsorted(elapsed, np.linspace(0, elapsed[-1], _MOST_KNOTS))
    knots = np.arange(len(times)) if len(times) <= _MOST_KNOTS else np.unique(np.r_[even, breaks, breaks + 1])
    return times[knots], elapsed[knots] / elapsed[-1], np.searchsorted(knots, breaks)
