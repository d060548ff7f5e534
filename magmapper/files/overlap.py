"""Whether files may be joined: none repeats another, and where they meet they hold one field."""

import zlib
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from magmapper.errors import InputError
from magmapper.files.sources import seconds_between
from magmapper.physics.arrays import Array, Indices
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_text
from magmapper.remedies import Remedy

_JUDGED, _KNOWN = 200, 20_000
"""How many rows of a file are judged, and against how many of the others'."""
_NEIGHBOURS = (7, 18)
"""Few follow a steep field, and many reach across unequal steps."""
_FEWEST_SHARED = 3
_WORST_PROBE = 0.2
"""Of the field. No probe's gain and tilt change by as much from run to run."""
_FLAT = 0.05
"""Of their extent: points that are thinner than this tell nothing of the gradient that way."""


def require_no_repeats(parts: Sequence[Readings], names: Sequence[str]) -> None:
    """A copy may be packed, sorted, cut short, or saved in other units or another format."""
    keys = [np.sort(_row_keys(part, ())) for part in parts]
    for pair in combinations(range(len(parts)), 2):
        whole, copy = sorted(pair, key=lambda index: -len(parts[index]))
        if _is_among(keys[copy], keys[whole]) and not _are_told_apart(parts[copy], parts[whole]):
            raise InputError(
                f"All that {names[copy]} holds is in {names[whole]} too. Its readings must not count twice."
            )


def _are_told_apart(copy: Readings, whole: Readings) -> bool:
    """A coarse meter or a simulation may give the same values at another time or current."""
    mine, theirs = copy.context.source, whole.context.source
    if mine["kind"] == theirs["kind"] == "scan":
        return bool(mine.get("sha256", mine["path"]) != theirs.get("sha256", theirs["path"]))
    if mine.get("started") and theirs.get("started") and seconds_between(mine["started"], theirs["started"]):
        return True
    shared = sorted(_beside(copy).keys() & _beside(whole).keys())
    return not _is_among(_row_keys(copy, shared), np.sort(_row_keys(whole, shared)))


def _beside(part: Readings) -> dict[str, Array]:
    beside = {name: values for name, values in part.logged.items() if values.ndim == 1}
    if any(names := [sheet.name for sheet in part.context.probes]):
        beside["probe"] = np.array([zlib.crc32(name.encode()) for name in names], float)[part.probe]
    return beside | ({} if part.t_s is None else {"t_s": part.t_s})


def _row_keys(part: Readings, beside: Sequence[str]) -> np.ndarray:
    """One number for each row, the same for rows that agree to seven digits."""
    keys = np.zeros(len(part), np.uint64)
    magnitude = np.full(len(part), np.nan) if part.magnitude_uT is None else part.magnitude_uT
    for column in (
        *part.positions_mm.T,
        *part.field_uT.T,
        magnitude,
        *map(_beside(part).__getitem__, beside),
    ):
        rounded = np.where(np.isnan(column), np.inf, column.round(12) + 0.0).astype(np.float32)
        keys = (keys ^ rounded.view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def _is_among(keys: np.ndarray, ordered: np.ndarray) -> bool:
    """But for the odd value that was rounded the other way."""
    some = keys[:: len(keys) // _JUDGED + 1]
    return bool(np.mean(ordered[np.searchsorted(ordered[:-1], some)] == some) > 0.98)


def require_one_field(readings: Readings) -> None:
    """Each run against those before it that have its coil setting."""
    rng, names = np.random.default_rng(0), readings.context.runs
    strength = np.linalg.norm(readings.values_uT, axis=1)
    if readings.magnitude_uT is not None:
        strength = np.fmax(strength, readings.magnitude_uT)
    values = np.c_[readings.field_uT, strength]

    def some(rows: Indices, most: int) -> Indices:
        return rng.choice(rows, min(most, len(rows)), replace=False)

    for setting in np.unique(readings.setting):
        rows = np.flatnonzero(readings.setting == setting)
        for start, own in zip(*_runs_of(rows, readings.run[rows]), strict=True):
            later, earlier = some(own, _JUDGED), some(rows[:start], _KNOWN)
            clashes = (_clash(readings.positions_mm, values, later, earlier, count) for count in _NEIGHBOURS)
            if not (found := next(filter(None, clashes), None)):
                continue
            row, *sizes_uT = found
            mine, theirs, apart = (field_text(size, digits=3) for size in sizes_uT)
            raise InputError(
                f"{names[readings.run[row]]} and {names[readings.run[own[0]]]} hold two different fields: "
                f"where they meet, they read about {theirs} and {mine}, and differ by {apart}. Map each "
                "alone. If a current was changed, give each file a column such as I_main_A.",
                remedies=[
                    Remedy("join them all the same, as when the probe's offset changed", one_field=True)
                ],
            )


def _runs_of(rows: Indices, run: Indices) -> tuple[Indices, list[Indices]]:
    """Where each run but the first starts, and its rows."""
    starts = np.flatnonzero(np.diff(run)) + 1
    return starts, np.split(rows, starts)[1:]


def _clash(
    positions: Array, values: Array, later: Indices, earlier: Indices, neighbours: int
) -> tuple[int, float, float, float] | None:
    """An earlier row, the size of each field and that of their difference; None if they may be one field."""
    is_there = ~np.isnan(values)
    shared = (is_there[later].mean(axis=0) >= 0.5) & (is_there[earlier].mean(axis=0) > 0)
    shared[3] &= not shared[:3].all()
    later, earlier = (rows[is_there[rows][:, shared].all(axis=1)] for rows in (later, earlier))
    earlier = earlier[np.unique(positions[earlier], axis=0, return_index=True)[1]]
    if not shared.any() or min(len(later), len(earlier)) < _FEWEST_SHARED:
        return None
    mine, theirs = values[later][:, shared], values[earlier][:, shared]
    nearest, expected, doubt = _carried_over(positions[later], positions[earlier], theirs, neighbours)
    if (meet := np.isfinite(doubt)).sum() < _FEWEST_SHARED:
        return None
    sizes = [float(np.median(np.linalg.norm(one[meet], axis=1))) for one in (mine, expected)]
    apart = np.linalg.norm(mine - expected, axis=1)[meet]
    # Two runs of noise alone differ by as much as they hold.
    weaker = (positions[later], mine) if sizes[0] < sizes[1] else (positions[earlier], theirs)
    if np.median(apart - doubt[meet]) <= max(_WORST_PROBE * max(sizes), 5 * _scatter(*weaker)):
        return None
    return int(earlier[nearest[meet][0]]), sizes[0], sizes[1], float(np.median(apart))


def _carried_over(
    points: Array, positions: Array, values: Array, neighbours: int
) -> tuple[Indices, Array, Array]:
    """The nearest reading, its value moved to each point along the local gradient, and the doubt in that.

    The doubt is infinite beyond one step from the readings, and off their line or plane. Only for three
    components do Maxwell's equations bound the gradient across a plane by those within it.
    """
    from scipy.spatial import KDTree

    tree = KDTree(positions)
    distance, near = tree.query(points, k=min(neighbours, len(positions)))
    step = tree.query(positions[near[:, 0]], k=2)[0][:, 1]
    offsets, changes = (one[near] - one[near[:, :1]] for one in (positions, values))
    inverse = np.linalg.pinv(offsets, rcond=_FLAT)
    gradient, spanned = inverse @ changes, inverse @ offsets
    move = (points - positions[near[:, 0]])[:, None]
    across = np.linalg.norm(move - move @ spanned, axis=(1, 2))
    bending = np.linalg.norm(changes - offsets @ gradient, axis=2).max(axis=1)
    doubt = 2 * bending * distance[:, 0] / step + 2 * np.linalg.norm(gradient, axis=(1, 2)) * across
    is_bound = (np.trace(spanned, axis1=1, axis2=2) > 1.5) & (values.shape[1] == 3)
    is_near = (distance[:, 0] <= 1.01 * step) & (is_bound | (across <= _FLAT * step))
    return near[:, 0], values[near[:, 0]] + (move @ gradient)[:, 0], np.where(is_near, doubt, np.inf)


def _scatter(positions: Array, values: Array) -> float:
    """About a uniform gradient, which is no less than the noise."""
    design = np.c_[np.ones(len(positions)), positions - positions.mean(axis=0)]
    return float(np.median(np.linalg.norm(values - design @ np.linalg.lstsq(design, values)[0], axis=1)))
