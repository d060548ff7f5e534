"""Coil settings from currents that were measured on every row, and so jitter about what was set."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from magmapper.errors import InputError
from magmapper.files.tables.options import amended
from magmapper.physics.arrays import Array, Indices, Mask
from magmapper.physics.readings import Readings, Setting
from magmapper.remedies import Remedy

_STABILITY = 1e-3
"""Of a coil's largest current. Supplies wander by up to this, so smaller steps are not settings."""
_WORST_JITTER, _WORST_JITTER_A = 0.02, 0.005
"""No readback is worse than this share of the largest current, or than a bench supply's near zero."""
_LAST_DIGIT, _LAST_DIGIT_A = 0.0101, 0.0101
"""The last of three digits is up to this share of a current, and a bench supply's up to this much."""
_LONGEST_CYCLE = 32
"""Settings may take turns from row to row."""
_SAMPLE_ROWS = 20_000


def with_settings(readings: Readings, columns: str | None) -> Readings:
    """`setting` and `context.settings` from the `I_<coil>_A` in `logged`, in the order of first use.

    `columns` is the option of that name, to which a remedy adds.
    """
    currents = {name[2:-2]: values for name, values in readings.logged.items() if name.startswith("I_")}
    if not currents:
        return readings
    largest = max(np.abs(values).max() for values in currents.values())
    levels = np.column_stack(
        [_levels(values, largest, readings.positions_mm) for values in currents.values()]
    )
    for (coil, values), level in zip(currents.items(), levels.T, strict=True):
        ordered, ends = np.sort(values), np.cumsum(np.bincount(level))
        lowest, highest = ordered[np.r_[0, ends[:-1]]], ordered[ends - 1]
        if (widths := highest - lowest).max() > 2 * _worst_jitter(largest):
            raise InputError(
                f"The current in {coil} runs from {lowest[widths.argmax()]:g} "
                f"to {highest[widths.argmax()]:g} A with no steps, "
                "so the rows cannot be sorted into coil settings.",
                remedies=[Remedy("ignore that current", columns=amended(columns, f"I_{coil}_A=none"))],
            )
    _, first, inverse = np.unique(levels, axis=0, return_index=True, return_inverse=True)
    setting = np.argsort(np.argsort(first))[inverse.ravel()]
    # A level's current is the mean of all its rows, so it is the same in each setting that has it.
    means = [
        np.bincount(level, values) / np.bincount(level)
        for level, values in zip(levels.T, currents.values(), strict=True)
    ]
    settings = []
    for row in np.sort(first):
        held = {
            coil: float(f"{mean[level]:.9g}")
            for coil, mean, level in zip(currents, means, levels[row], strict=True)
        }
        settings.append(Setting(",".join(f"{coil}={current:.4g}" for coil, current in held.items()), held))
    return replace(readings, setting=setting).with_context(settings=tuple(settings))


def _worst_jitter(largest_A: float) -> float:
    return max(_WORST_JITTER * largest_A, _WORST_JITTER_A)


def _levels(values: Array, largest_A: float, positions_mm: Array) -> Indices:
    """Each row's level, counted from the lowest. Gaps among the sorted values are closed, smallest first.

    A gap stays if it is wide for the levels beside it. One that may be a flicker of the last digit also needs
    rows that follow a plan, in time or in space.
    """
    ordered, own_A = np.sort(values), np.abs(values).max()
    gaps, sample = np.diff(ordered), values[:_SAMPLE_ROWS]
    flicker_A = max(_LAST_DIGIT * own_A, _LAST_DIGIT_A, _STABILITY * largest_A)
    place = np.unique(positions_mm[:_SAMPLE_ROWS], axis=0, return_inverse=True)[1].ravel()

    def is_step(below: int, cut: int, above: int) -> bool:
        if gaps[cut] > _worst_jitter(largest_A):
            return True
        sides = [ordered[below + 1 : cut + 1], ordered[cut + 1 : above + 1]]
        if 2 * gaps[cut] <= max(side[-1] - side[0] for side in sides):
            return False
        rows = (sample >= (rarer := min(sides, key=len))[0]) & (sample <= rarer[-1])
        return gaps[cut] > flicker_A or (rows.sum() > 2 and (_recur(rows) or _are_balanced(rows, place)))

    edges, count = [-1, *np.flatnonzero(gaps > _STABILITY * own_A).tolist(), len(gaps)], 0
    while count != (count := len(edges)):
        for cut in sorted(edges[1:-1], key=lambda cut: gaps[cut]):
            index = bisect_left(edges, cut)
            if not is_step(*edges[index - 1 : index + 2]):
                del edges[index]
    return np.searchsorted(ordered[edges[1:-1]], values)


def _recur(rows: Mask) -> bool:
    """Whether they come in blocks, or once in each cycle, far more often than by chance."""
    cycles = range(1, min(_LONGEST_CYCLE, len(rows) // 2) + 1)
    return any(np.sum(rows[k:] & rows[:-k]) > (1 + rows.mean()) / 2 * rows.sum() for k in cycles)


def _are_balanced(rows: Mask, place: Indices) -> bool:
    """Whether each place has the same share of them. By chance, χ² would be near the number of places."""
    visits, share = np.bincount(place), rows.mean()
    chi_squared = np.sum((np.bincount(place, rows) - share * visits) ** 2 / (visits * share * (1 - share)))
    return len(visits) > 5 and bool(chi_squared < 0.1 * len(visits))
