"""Flaws of the stage: axes out of square, steel that rides along, and what motion adds."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from magmapper.fit.flaws.flaw import (
    CERTAIN,
    EXPECTED,
    LINEAR,
    ORDER,
    RARE,
    Flaw,
    Setup,
    at_least,
    of_any_size,
    zero_sums,
)
from magmapper.fit.flaws.probe import TURNS
from magmapper.physics.arrays import AXES, Array, Indices, unit_vectors
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.measurement.regressors import Logged, Moving, Polynomials, Powers, TimeCurves
from magmapper.physics.units import field_text, size_text

CARRIAGE_DEGREE = 3
_STRAIN, _DROOP, _LINE_SCATTER, _CARRIAGE_FIELD, _MOTOR_FIELD = 5e-4, 1e-3, 3e-3, 1e-3, 3e-4
"""Typical sizes: a share of the travel, radians, a share of the step, and shares of the field's strength."""
_LATENCY_S, _BACKLASH_MM = 0.04, 0.03
"""Those of a serial link with a filter behind it, and of a belt or a lead screw."""
_AT_REST = 1e-3
"""A share of the greatest speed, below which an axis counts as still."""
_MOVE_TIMING_S = 1e-3
"""What is left of the jitter of a move's reports, once they are fitted."""
_SAME_HEADING = 0.99
"""A cosine. While the speed changes, the fitted axes do not quite keep in step."""
_SAME_LINE, _POINTS_PER_LINE, _MOST_LINES = 0.75, 4, 100
"""A cosine that eight steps round a circle just miss. More or shorter lines are left to the noise."""
_MOST_MOVES = 64
"""Of more, several in a row share their scatter, and the errors of timing are left to the noise."""


def skew(setup: Setup) -> Iterator[Flaw]:
    """The stage is displaced by a small matrix times its position from the volume's centre."""
    strains = np.concatenate([zero_sums(3)[:, :, None] * np.eye(3), np.abs(TURNS)])
    yield Flaw(
        "stage-skew",
        "shift",
        Powers(np.array(setup.volume.center_mm), np.ones(3), 1),
        _STRAIN * strains,
        of_any_size(len(strains), LINEAR / _STRAIN),
        lambda *_: "There are signs of stage axes that are out of square or scale.",
        cause="stage",
        log_odds=setup.unexpected,
        is_benign=False,
    )


def sag(setup: Setup) -> Iterator[Flaw]:
    """An arm that reaches out from either end of an axis droops: by u its tilt, and by u² its place.

    A weight at the tip of a beam lowers it by about half the reach times the tilt.
    """
    low, high = setup.readings.positions_mm.min(axis=0), setup.readings.positions_mm.max(axis=0)
    half_mm = np.maximum(high - low, 1e-9 * (high - low).max()) / 2
    degrees = np.r_[np.zeros((1, 3)), np.eye(3), 2 * np.eye(3)]
    modes = np.zeros((2, 3, 2, 3, len(degrees), 12))
    for (end, sign), axis in product(enumerate((1, -1)), range(3)):
        # u and u², in the Legendre polynomials of unit variance.
        terms = np.eye(len(degrees))[[0, 1 + axis, 4 + axis]]
        reach, square = np.array([[1 / 2, sign / 12**0.5, 0], [1 / 3, sign / 12**0.5, 1 / 180**0.5]]) @ terms
        modes[end, axis, 0, :, :, 3:] = (
            reach[:, None] * TURNS.reshape(3, 1, 9) * (setup.is_measured.sum() > 1)
        )
        modes[end, axis, 1, :, :, :3] = (
            square[:, None] * half_mm[axis] * np.diag(np.arange(3) != axis)[:, None]
        )
    yield Flaw(
        "sag",
        "shift+matrix",
        Polynomials((low + high) / 2, half_mm, degrees),
        _DROOP * modes.reshape(36, -1, 12),
        of_any_size(np.repeat(np.eye(6), 6, axis=1), LINEAR / _DROOP),
        lambda *_: "There are signs of a probe that sags or tilts as the stage travels.",
        cause="stage",
        log_odds=setup.unexpected,
        is_benign=False,
    )


def carriage(setup: Setup) -> Iterator[Flaw]:
    """An added field that is a polynomial in one stage axis."""
    position = Powers(np.array(setup.volume.center_mm), setup.volume.half_size_mm, CARRIAGE_DEGREE)
    widths = np.tile(0.5 ** np.arange(CARRIAGE_DEGREE), (1, setup.axes_read.sum()))
    for axis, name in enumerate(AXES):
        own_powers = np.eye(3 * CARRIAGE_DEGREE).reshape(3, CARRIAGE_DEGREE, -1)[axis]
        modes = np.einsum("ai,pk->apki", np.eye(4)[1:][setup.axes_read], own_powers).reshape(
            widths.size, -1, 4
        )
        text = f"Steel or a tilt may move with the stage's {name} axis."
        yield Flaw(
            f"carriage-{name}",
            "ambient",
            position,
            _CARRIAGE_FIELD * setup.scale.strength * modes,
            of_any_size(widths),
            lambda *_, text=text: text,
            cause="stage",
            log_odds=setup.unexpected,
            is_benign=False,
        )


def lines(setup: Setup) -> Iterator[Flaw]:
    """Each pass of the stage has an error of place of its own. A pass ends where the path turns."""
    readings = setup.readings
    if ORDER not in readings.logged or readings.probe.any():
        return
    order, steps = readings.logged[ORDER], np.diff(readings.positions_mm, axis=0)
    lengths, headings = np.linalg.norm(steps, axis=1), unit_vectors(steps)
    goes_on = np.vecdot(headings[1:], headings[:-1]) > _SAME_LINE
    # A step that continues neither of its neighbours leads from one pass to the next.
    starts = np.flatnonzero(np.r_[True, ~np.r_[False, goes_on] & ~np.r_[goes_on, False]])
    if (
        not 1 < len(starts) <= min(_MOST_LINES, len(readings) / _POINTS_PER_LINE)
        or (np.diff(order) <= 0).any()
    ):
        return
    knots = np.r_[order[0] - 1, np.c_[order[starts], order[np.r_[starts[1:], len(order)] - 1] + 0.5].ravel()]
    curves = np.pad(np.repeat(np.eye(len(starts)), 2, axis=0), [(1, 0), (0, 0)])
    yield Flaw(
        "line-scatter",
        "shift",
        TimeCurves(knots, curves, ORDER),
        _LINE_SCATTER * np.median(lengths) * np.eye(3 * len(starts)).reshape(-1, len(starts), 3),
        of_any_size(3 * len(starts), LINEAR / _LINE_SCATTER),
        lambda values, _: f"The lines of the scan are out of place by {size_text(values.std())} mm rms.",
        kind="motion",
        cause="stage",
        log_odds=setup.unexpected,
    )


def motion(setup: Setup) -> Iterator[Flaw]:
    """A reading stamped τ late was taken at r − v τ + a τ² / 2, and slack makes the probe trail."""
    logged = setup.readings.logged
    if "velocity_mm_s" not in logged or not (fastest := np.nanmax(np.abs(logged["velocity_mm_s"]))) > 0:
        return
    # A table does not say whether the stage moved while it read.
    odds = EXPECTED if setup.readings.context.source.get("kind") != "table" else RARE
    shared = {"kind": "motion", "cause": "stage", "log_odds": odds}
    # No sensor keeps perfect time with a stage, so in a sweep only the size is in question.
    timing = shared | {"log_odds": CERTAIN} if setup.readings.is_sweep else shared
    yield Flaw(
        "latency",
        "shift",
        Logged("velocity_mm_s", np.zeros(3)),
        -_LATENCY_S * np.eye(3)[None],
        at_least(1),
        lambda values, _: (
            f"The field is logged {size_text(abs(1e3 * values[0, 0]))} ms "
            f"{'later' if values[0, 0] < 0 else 'earlier'} than the position."
        ),
        is_tolerated=odds == EXPECTED,
        **timing,  # type: ignore[arg-type]
    )
    if "acceleration_mm_s2" in logged:
        acceleration, modes = Logged("acceleration_mm_s2", np.zeros(3)), _LATENCY_S**2 / 2 * np.eye(3)[None]
        yield Flaw("latency-curvature", "shift", acceleration, modes, at_least(1), **timing)  # type: ignore[arg-type]
    if "approach" in logged:
        yield Flaw(
            "backlash",
            "shift",
            Logged("approach", np.zeros(3)),
            -_BACKLASH_MM * np.eye(3)[:, :, None] * np.eye(3),
            at_least(3),
            lambda values, _: f"The stage has a backlash of up to {size_text(2 * np.abs(values).max())} mm.",
            **shared,  # type: ignore[arg-type]
        )
    each = np.einsum("kl,ai->kali", np.eye(4), np.eye(4)[1:]).reshape(12, 4, 4)
    of_axes = np.arange(12) < 9
    yield Flaw(
        "motor-field",
        "ambient",
        Moving(_AT_REST * float(fastest)),
        _MOTOR_FIELD * setup.scale.strength * each,
        of_any_size(np.array([of_axes, ~of_axes, of_axes | True])),
        lambda _, largest_uT: (
            "Moving and still readings disagree, as they do when running motors add a field: "
            f"here up to {field_text(largest_uT, digits=2)}."
        ),
        **shared,  # type: ignore[arg-type]
    )
    if setup.readings.is_sweep:
        yield from _of_each_move(setup, _AT_REST * float(fastest))


def _of_each_move(setup: Setup, least_mm_s: float) -> Iterator[Flaw]:
    """The stage's scatter, and the error of the time that its reports give a move, last all through the move.

    Taken for white noise, they would hide the changes along a leg, which the room's wander spoils least.
    """
    readings = setup.readings
    assert readings.t_s is not None
    times, first = np.unique(readings.t_s, return_index=True)
    velocity = readings.logged["velocity_mm_s"][first]
    speed = np.linalg.norm(velocity, axis=1)
    headings = unit_vectors(velocity) * (speed > least_mm_s)[:, None]
    has_turned = np.sum(headings[1:] * headings[:-1], axis=1) < _SAME_HEADING
    starts = np.flatnonzero(np.r_[True, has_turned & headings[1:].any(axis=1)])
    together = -(-len(starts) // _MOST_MOVES)
    starts = starts[::together]
    each, move = np.eye(len(starts)), np.searchsorted(starts, np.arange(len(times)), "right") - 1

    def flaw(name: str, knots: Indices | slice, heights: Array, modes: Array) -> Flaw:
        """It is zero before and after the sweep."""
        t_s = np.r_[times[0] - 1e-3, times[knots], times[-1] + 1e-3]
        curves = np.pad(each[move[knots]] * heights[knots, None], [(1, 1), (0, 0)])
        prior = of_any_size(len(modes))
        return Flaw(name, "shift", TimeCurves(t_s, curves), modes, prior, cause="stage", log_odds=CERTAIN)

    if scatter_mm := (readings.context.tolerances or Tolerances()).position_mm:
        ends = np.union1d(starts, np.r_[starts[1:], len(times)] - 1)
        modes = scatter_mm / np.sqrt(together) * np.eye(3 * len(each)).reshape(-1, len(each), 3)
        yield flaw("move-scatter", ends, np.ones(len(times)), modes)
    if together == 1:
        yield flaw("move-timing", slice(None), speed, _MOVE_TIMING_S * each[:, :, None] * headings[starts])
