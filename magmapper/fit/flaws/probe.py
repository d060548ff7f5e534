"""Flaws of the probes: tilt, gains, element positions, offsets and nonlinearity.

A gain, an offset or a position that all elements share obeys Maxwell's equations, so no fit can see it and
the modes here leave it out. Turning a probe, or reading |B| beside components, brings some of that into view.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from magmapper.fit.flaws.flaw import (
    CERTAIN,
    DENIED,
    EXPECTED,
    LINEAR,
    Flaw,
    Setup,
    at_least,
    exactly,
    in_error_bars,
    of_any_size,
    zero_sums,
)
from magmapper.physics.arrays import Array, Mask, cross_matrix, spread_sample
from magmapper.physics.geometry.outline import spread_of
from magmapper.physics.measurement.model import MAGNITUDE
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.units import field_text, size_text

TURNS = np.array([cross_matrix(axis) for axis in np.eye(3)])
"""(3, 3, 3): the matrices of a small rotation about each axis."""
_UNKNOWN_ELEMENT_OFFSET, _LARGEST_ELEMENT_OFFSET = 0.025, 0.2
"""As shares of the volume's size: people choose a probe that is small against what it maps."""
_OFFSET, _NONLINEARITY, _CROSS_TALK = 0.03, 3e-3, 3e-3
"""Typical shares of the field's strength, which the evidence may overrule. A probe's offset does not shrink
with the field, and would pass for an absurd tilt if its prior started small."""
_FOR_SHAPE, _SQUARE = 3000, 0.99
"""Readings that show whether all lie in a plane, and the cosine from which that is one of the stage's."""
_VISIBLE_TURN = 0.05
"""The variance that turning must give a unit vector for an error along it to show."""


def tilt_deg(matrix: Array) -> Array:
    """(3, ...): the small rotation in a (3, 3, ...) probe matrix."""
    return np.degrees((matrix - matrix.swapaxes(0, 1))[[2, 0, 1], [1, 2, 0]] / 2)


def gain_percent(change: Array) -> Array:
    """(3, 3, ...): the symmetric part of a change in a probe matrix."""
    return 50 * (change + change.swapaxes(0, 1))


def calibration(setup: Setup) -> Iterator[Flaw]:
    """What a stored calibration leaves open, which takes the place of the tolerances."""
    if (stored := setup.readings.context.probe_calibration) is None:
        return
    spread = np.sqrt(stored.covariance.diagonal())
    spread[spread == 0] = 1
    variances, directions = np.linalg.eigh(stored.covariance / np.outer(spread, spread))
    modes = (spread[:, None] * directions * np.sqrt(np.maximum(variances, 0))).T
    of_first = np.eye(setup.each_probe.count)[0][:, None] * modes[:, None]
    yield Flaw(
        "calibration",
        "matrix+elements",
        setup.each_probe,
        of_first,
        exactly(18),
        log_odds=CERTAIN,
        is_tolerated=True,
    )


def tilt(setup: Setup) -> Iterator[Flaw]:
    """A lone element maps the component along itself, so it has no tilt."""
    if setup.is_measured.sum() == 1:
        return
    with_axes = np.flatnonzero(setup.is_measured[:, :3].any(axis=1))
    modes = np.einsum("pq,aij->paqij", np.eye(setup.each_probe.count)[with_axes], TURNS) * np.radians(1)

    def wording(values: Array, _: float) -> str:
        largest = np.linalg.norm(tilt_deg(values.T.reshape(3, 3, -1)), axis=0).max()
        return f"{_subject(values)} tilted by {'up to ' if len(values) > 1 else ''}{size_text(largest, 3)}°."

    flaw = Flaw("tilt", "matrix", setup.each_probe, modes, at_least(3 * len(modes)), wording, "tilt")
    for own in _tolerated(setup, "tilt_deg", flaw):
        yield own
        if own.is_tolerated:
            # A gain may be stated along the element or along the probe's nominal axis. They differ by cos α.
            shares = np.square(own.modes).max(axis=(0, 2))[None, :, None] * np.eye(3).ravel()
            yield in_error_bars("cosine", "matrix", setup.each_probe, shares, "probe")


def gain(setup: Setup) -> Iterator[Flaw]:
    reads = setup.is_measured[:, :3]
    probes, axes = np.nonzero(reads)
    each = np.zeros((len(probes), len(reads), 3, 3))
    each[np.arange(len(probes)), probes, axes, axes] = 1
    ratios = each if setup.is_measured[:, MAGNITUDE].any() else np.tensordot(zero_sums(len(each)), each, 1)
    has_pair = np.roll(reads, 1, axis=1) & np.roll(reads, 2, axis=1)
    skews = np.einsum("pq,aij->paqij", np.eye(len(reads)), np.abs(TURNS))[has_pair]

    def wording(values: Array, _: float) -> str:
        largest = np.abs(gain_percent(values.T.reshape(3, 3, -1))).max()
        return f"The axes have gain and skew errors of up to {size_text(largest)} %."

    modes = np.concatenate([ratios, skews]) / 100
    flaw = Flaw("gain", "matrix", setup.each_probe, modes, at_least(len(modes)), wording, "tilt")
    yield from _tolerated(setup, "gain_percent", flaw)


def element_offset(setup: Setup) -> Iterator[Flaw]:
    reads = setup.is_measured[:, :3]
    each = np.eye(reads.size)[reads.ravel()]
    apart = np.kron(zero_sums(len(each)) @ each, np.eye(3))
    together = np.kron(each.mean(axis=0)[None], _turning_directions(setup)) if len(each) else apart

    def wording(values: Array, _: float) -> str:
        largest = np.linalg.norm(values.reshape(-1, 3), axis=1).max()
        return f"The sensing elements lie up to {size_text(largest)} mm from where they were taken to be."

    modes = np.concatenate([apart, together], dtype=float)
    prior = at_least(len(modes))
    flaw = Flaw("element-offset", "elements", setup.each_probe, modes, prior, wording, "element-offset")
    yield from _tolerated(setup, "element_offset_mm", flaw)


def offset(setup: Setup) -> Iterator[Flaw]:
    """Offsets that differ between probes, or that turn with them."""
    reads = setup.is_measured
    modes = []
    for channel in np.flatnonzero(reads.any(axis=0)):
        between = zero_sums(int(reads[:, channel].sum())) @ np.eye(len(reads))[reads[:, channel]]
        modes += list(between[:, :, None] * np.eye(4)[channel])
    modes += [reads * np.r_[direction, 0] for direction in _turning_directions(setup)]
    if modes:
        yield Flaw(
            "offset",
            "offset",
            setup.each_probe,
            _OFFSET * setup.scale.strength * np.array(modes),
            of_any_size(len(modes)),
            lambda values, _: (
                f"The sensors have offsets of up to {field_text(np.abs(values).max(), digits=2)}."
            ),
            kind="offset",
            log_odds=EXPECTED,
        )


def nonlinearity(setup: Setup) -> Iterator[Flaw]:
    """One cubic term for all axes, and a smaller one for each."""
    values = np.abs(setup.readings.values_uT)
    if setup.is_measured.sum() < 2:  # some source-free field gives almost any values of one component
        return
    strongest_uT = float(np.nanquantile(values, 0.95)) or 1.0
    cubic = np.r_[np.ones((1, 3)), 0.3 * np.eye(3)] * _NONLINEARITY / strongest_uT**2
    yield Flaw(
        "nonlinearity",
        "cubic",
        setup.each_probe,
        np.repeat(cubic[:, None], setup.each_probe.count, axis=1),
        of_any_size(len(cubic), LINEAR / _NONLINEARITY),
        lambda *_: "There are signs of a nonlinear sensor.",
        log_odds=setup.unexpected,
        is_benign=False,
    )


def cross_talk(setup: Setup) -> Iterator[Flaw]:
    """A Hall plate also reads the product of the two components in its plane: the planar Hall effect.

    A plate that is turned in that plane reads their squares too.
    """
    if not setup.is_measured[:, :3].all():
        return
    strongest_uT = float(np.nanquantile(np.abs(setup.readings.values_uT), 0.95)) or 1.0
    is_planar, is_across = np.eye(3, 6).ravel(), np.c_[np.eye(3), 1 - np.eye(3)].ravel() > 0
    modes = np.eye(18)[is_across, None] * _CROSS_TALK / strongest_uT
    yield Flaw(
        "cross-talk",
        "products",
        setup.each_probe,
        np.repeat(modes, setup.each_probe.count, axis=1),
        of_any_size(np.array([is_planar[is_across], np.ones(len(modes))]), LINEAR / _CROSS_TALK),
        lambda _, largest_uT: (
            f"The axes pick up products of each other, up to {field_text(largest_uT, digits=2)}."
        ),
        kind="cross-talk",
        log_odds=setup.unexpected,
    )


def _tolerated(setup: Setup, tolerance: str, unit_flaw: Flaw) -> Iterator[Flaw]:
    """The flaw with its modes, given for one unit of a tolerance, scaled to each probe's.

    A flaw with no tolerance is still looked for, at the usual size, since a stated zero can be wrong.
    """
    if not unit_flaw.modes.size:
        return
    usual = Tolerances(element_offset_mm=min(_UNKNOWN_ELEMENT_OFFSET * setup.size_mm, Tolerances.LARGEST / 2))
    stated = np.array([getattr(own or usual, tolerance) for own in setup.tolerances])
    if setup.readings.context.probe_calibration:
        stated[0] = 0
    sizes = np.where(stated > 0, stated, getattr(usual, tolerance))
    if tolerance == "element_offset_mm":
        sizes = np.minimum(sizes, _LARGEST_ELEMENT_OFFSET * setup.size_mm)
    modes = unit_flaw.modes.reshape(-1, len(sizes), 9) * sizes[:, None]
    odds = EXPECTED if stated.any() else DENIED
    flaw = replace(unit_flaw, modes=modes, log_odds=odds, family="probe", is_tolerated=bool(stated.any()))
    yield flaw if (along := _axes_along_a_plane(setup)) is None else _seen_in_a_plane(flaw, along)


def _axes_along_a_plane(setup: Setup) -> Mask | None:
    """(3,), if one fixed probe reads all components in a plane of the stage, and no symmetry ties them."""
    readings = setup.readings
    is_plain = setup.is_measured.tolist() == [[True, True, True, False]]
    if not is_plain or readings.orientation is not None or readings.context.symmetry:
        return None
    across = spread_of(np.unique(readings.positions_mm[spread_sample(len(readings), _FOR_SHAPE)], axis=0))[0]
    return np.abs(across[0]) < _SQUARE if len(across) == 1 and np.abs(across).max() > _SQUARE else None


def _seen_in_a_plane(flaw: Flaw, along: Mask) -> Flaw:
    """Of Maxwell's equations, a plane shows only that the two components along it have no curl.

    So any error is as good a field, if it is of the third element, or a gain or a place that the two share.
    Only the field's prior could tell it apart. It gets no slope, and modes of its own in the error bars.
    """
    seen = flaw.modes.reshape(-1, 3, 3) * along[:, None]
    if flaw.part == "elements":
        seen -= along[:, None] * seen.sum(axis=1, keepdims=True) / 2
    else:
        seen -= np.diag(along) * np.trace(seen, axis1=1, axis2=2)[:, None, None] / 2
    hidden = flaw.modes - (seen := seen.reshape(flaw.modes.shape))
    prior = at_least(np.repeat([[1, 0]], len(seen), axis=1))
    return replace(flaw, modes=np.r_[flaw.modes, hidden], slope_modes=np.r_[seen, hidden], prior=prior)


def _turning_directions(setup: Setup) -> Array:
    """(k, 3) unit vectors in the probe's frame that point different ways in different readings."""
    if (orientation := setup.readings.orientation) is None:
        return np.empty((0, 3))
    mean = orientation.mean(axis=0)
    variances, directions = np.linalg.eigh(np.eye(3) - mean.T @ mean)
    return directions.T[variances > _VISIBLE_TURN]


def _subject(values: Array) -> str:
    return "The probes are" if len(values) > 1 else "The probe is"
