"""Which readings a fit uses, and in which volume."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from magmapper.errors import InputError
from magmapper.fit.extent import Extent
from magmapper.fit.flaws.flaw import ORDER
from magmapper.physics.arrays import Array, Indices, spread_sample
from magmapper.physics.geometry.outline import require_enough_points
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.model import channel_values
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.readings import Readings
from magmapper.remedies import Remedy

MOST_READINGS = 2_000_000
HOLDOUTS = ("interior",)
_MOST_OFFERED = 6
_LONG_STAY = 1.5
"""In units of the usual time from one position to the next."""
_QUICKEST_STOP_S = 1.0
"""No stage moves, settles and is read in less."""
_CREEP = 0.02
"""A share of the greatest speed, below which an axis's motion is the scatter of its positions."""
_LAYER, _DEEPEST_LAYER, _MOST_FOR_SPACING = 0.75, 0.3, 2000
"""The outermost layer is this many spacings thick, and at most this share of the least half side."""


class Selection(NamedTuple):
    """What a fit works with."""

    readings: Readings
    """All of one coil setting. Those that are held out have the role `check`."""
    training: Readings
    """The others, row by row, as the check of the wiring needs them."""
    distinct: Readings
    """The same `without_repeats`, as a fit needs them."""
    volume: Volume


def select(
    readings: Readings,
    symmetry: Iterable[str] = (),
    tolerances: Tolerances | None = None,
    setting: str | None = None,
    holdout: str | None = None,
) -> Selection:
    """The first step of a fit. The options are those of `reconstruct`."""
    readings = with_statements(readings, symmetry, tolerances)
    volume = volume_of(readings)
    readings = with_motion(with_holdout(at_setting(readings, setting), volume, holdout))
    training = training_part(readings)
    return Selection(readings, training, without_repeats(training), volume)


def volume_of(readings: Readings) -> Volume:
    """The plan's volume, or the one that the points outline. Refuses readings that cannot fix a field."""
    return Extent.of(readings).volume


def as_texts(given: Iterable[str]) -> list[str]:
    """One text, or several."""
    return [given] if isinstance(given, str) else list(given)


def with_statements(
    readings: Readings, symmetry: Iterable[str], tolerances: Tolerances | None = None
) -> Readings:
    """The readings with what the user says of the field and the probe. Every fit starts here."""
    if not isinstance(readings, Readings):
        raise InputError(
            f"Expected Readings, not {type(readings).__name__}. Open a file with magmapper.read."
        )
    if len(readings) > MOST_READINGS:
        raise InputError(f"{len(readings)} readings are more than the {MOST_READINGS} that a fit takes.")
    require_enough_points(readings.positions_mm)
    if stated := as_texts(symmetry):
        readings = readings.with_context(symmetry=tuple(dict.fromkeys([*readings.context.symmetry, *stated])))
    if tolerances is None:
        return readings
    if not isinstance(tolerances, Tolerances):
        raise InputError(f"Give tolerances as Tolerances(...) or Tolerances.ideal(), not {tolerances!r}.")
    probes = tuple(replace(sheet, tolerances=None) for sheet in readings.context.probes)
    return readings.with_context(tolerances=tolerances, probes=probes)


def training_part(readings: Readings) -> Readings:
    """All but the check points."""
    training = readings.select(readings.roles != "check")
    require_enough_points(training.positions_mm)
    return training


def without_repeats(readings: Readings) -> Readings:
    """Rows copied whole count once, and successive samples at one position become their mean.

    Such rows share their error of position and of the moment, so as separate readings they would claim too
    much. A parked probe gives one mean for each 1.5 median times between positions.
    """
    values, count = channel_values(readings), len(readings)
    turns = np.empty((count, 0)) if readings.orientation is None else readings.orientation.reshape(count, 9)
    state = readings.setting, readings.segment, readings.probe, readings.run
    where = np.column_stack([readings.positions_mm, *state, turns, np.isnan(values)])
    is_start = np.r_[True, np.diff(where, axis=0).any(axis=1)]
    if readings.t_s is not None and not is_start.all():
        is_start |= np.r_[True, np.diff(_stretches(readings.t_s, np.flatnonzero(is_start))) != 0]
    starts = np.flatnonzero(is_start)
    means = readings if len(starts) == count else _means(readings, starts)
    times = means.segment if means.t_s is None else means.t_s
    whole_rows = np.ascontiguousarray(np.c_[where[starts], np.nan_to_num(channel_values(means)), times] + 0.0)
    distinct = np.unique(whole_rows.view(f"V{whole_rows.strides[0]}"), return_index=True)[1]
    return means if len(distinct) == len(means) else means.select(np.sort(distinct))


def _stretches(t_s: Array, starts: Indices) -> Array:
    """(n,) how many of those periods have passed since the probe came to each reading's place."""
    stay_s = _LONG_STAY * np.median(np.abs(np.diff(t_s[starts]))) if len(starts) > 1 else 0.0
    since_s = t_s - np.repeat(t_s[starts], np.diff(starts, append=len(t_s)))
    return since_s // (stay_s or np.inf)


def _means(readings: Readings, starts: Indices) -> Readings:
    counts = np.diff(starts, append=len(readings))

    def mean(column: Array) -> Array:
        return (np.add.reduceat(column, starts).T / counts).T

    changes: dict[str, Any] = {"logged": {name: mean(column) for name, column in readings.logged.items()}}
    for name in ("values_uT", "magnitude_uT", "t_s"):
        if (column := getattr(readings, name)) is not None:
            changes[name] = mean(column)
    for name in ("sigma_uT", "sigma_magnitude_uT"):
        if (column := getattr(readings, name)) is not None:
            changes[name] = np.sqrt(mean(column**2).T / counts).T
    return replace(readings.select(starts), **changes)


def with_motion(readings: Readings) -> Readings:
    """A table gains the order of its rows, and velocities if it was logged too fast for a stop."""
    if readings.context.source.get("kind") != "scan" and ORDER not in readings.logged:
        readings = replace(readings, logged={**readings.logged, ORDER: np.arange(float(len(readings)))})
    t_s, points = readings.t_s, readings.positions_mm
    is_table = readings.context.source.get("kind") != "scan" and not readings.context.source.get(
        "options", {}
    ).get("time_from_rows")
    if t_s is None or not is_table or "velocity_mm_s" in readings.logged or readings.probe.any():
        return readings
    steps_s = np.diff(t_s)
    if len(t_s) < 3 or (steps_s <= 0).any() or np.median(steps_s) >= _QUICKEST_STOP_S:
        return readings
    velocities = np.gradient(points, t_s, axis=0)
    is_moving = np.abs(velocities) > _CREEP * np.abs(velocities).max()
    last_move = np.maximum.accumulate(np.where(is_moving, np.arange(len(t_s))[:, None], 0))
    approach = np.take_along_axis(np.sign(velocities) * is_moving, last_move, axis=0)
    return replace(readings, logged={**readings.logged, "velocity_mm_s": velocities, "approach": approach})


def with_holdout(readings: Readings, volume: Volume, holdout: str | None) -> Readings:
    """Mark as check points all that lie behind the outermost layer."""
    from scipy.spatial import KDTree

    if holdout is None:
        return readings
    if holdout not in HOLDOUTS:
        raise InputError(f"holdout must be {' or '.join(HOLDOUTS)}, not {holdout!r}.")
    points = np.unique(readings.positions_mm, axis=0)
    spacing = np.median(
        KDTree(points).query(points[spread_sample(len(points), _MOST_FOR_SPACING)], k=2)[0][:, 1]
    )
    core = volume.grown(-min(_LAYER * spacing, _DEEPEST_LAYER * volume.half_size_mm.min()))
    is_interior = core.contains(readings.positions_mm)
    if not is_interior.any():
        raise InputError("There are no interior points to hold out: all lie on the surface.")
    return replace(readings, roles=np.where(is_interior, "check", readings.roles))


def setting_names(readings: Readings) -> list[str]:
    """Of the coil settings that have readings."""
    settings = readings.context.settings
    return [settings[index].name if settings else str(index) for index in np.unique(readings.setting)]


def at_setting(readings: Readings, name: str | None) -> Readings:
    """The readings of one coil setting. It must be named if there are several."""
    names = setting_names(readings)
    if name is None and len(names) <= 1:
        return readings
    if name not in names:
        problem = "The data has several coil settings" if name is None else f"There is no setting {name!r}"
        remedies = [Remedy("fit one setting", setting=own) for own in names[:_MOST_OFFERED]]
        remedies += [
            Remedy("combine them all", **{way: None}) for way in ("currents_A", "per_ampere", "ambient")
        ]
        raise InputError(f"{problem}. Its settings are {', '.join(names)}.", remedies=remedies)
    return readings.select(readings.setting == np.unique(readings.setting)[names.index(name)])
