"""Coil settings from currents that were measured on every row, and so jitter about what was set."""

from dataclasses import replace

import numpy as np

from magmapper.errors import InputError
from magmapper.physics.arrays import Array, Indices, Mask
from magmapper.physics.readings import Readings, Setting
from magmapper.remedies import Remedy

_STABILITY = 1e-3
"""Of a coil's largest current. Supplies wander by up to this, so smaller steps are not settings."""
_WORST_JITTER, _WORST_JITTER_A = 0.02, 0.005
"""No readback is worse than this share of the largest current, or than a bench supply's near zero."""
_LONGEST_CYCLE = 32
"""Settings may take turns from row to row. Rows one cycle apart then differ by jitter alone."""
_STRAYS = 0.1
"""A level that has less than this share of its neighbour's rows is a flicker of the last digit.

Where n coils take turns, each is on in n times fewer rows. Those rows are regular, which a flicker's are not.
"""
_SAMPLE_ROWS = 20_000


def with_settings(readings: Readings) -> Readings:
    """`setting` and `context.settings` from the `I_<coil>_A` in `logged`, in the order of first use."""
    currents = {name[2:-2]: values for name, values in readings.logged.items() if name.startswith("I_")}
    if not currents:
        return readings
    worst = max(_WORST_JITTER * max(np.abs(values).max() for values in currents.values()), _WORST_JITTER_A)
    levels = np.column_stack(
        [_levels(coil, values, worst, len(currents)) for coil, values in currents.items()]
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


def _levels(coil: str, values: Array, worst: float, coils: int) -> Indices:
    """Each row's level, counted from the lowest."""
    sample = values[:_SAMPLE_ROWS]
    cycles = range(1, min(_LONGEST_CYCLE, len(sample) // 2) + 1)
    # Nine in ten differences of normal jitter are below 2.3 σ, and its values have no gap of 1.5 times that.
    jitter = 1.5 * min((np.quantile(np.abs(sample[k:] - sample[:-k]), 0.9) for k in cycles), default=0.0)
    ordered = np.sort(values)
    gaps = np.diff(ordered)
    cuts = np.flatnonzero(gaps > min(max(jitter, _STABILITY * np.abs(values).max()), worst))
    sizes = np.diff([-1, *cuts, len(gaps)])
    shares = np.minimum(sizes[:-1], sizes[1:]) / np.maximum(sizes[:-1], sizes[1:])
    is_step, level = (shares >= _STRAYS) | (gaps[cuts] > worst), np.searchsorted(ordered[cuts], values)
    for cut in np.flatnonzero(~is_step & (shares >= _STRAYS / coils)):
        is_step[cut] = _are_regular(level == cut + sizes[cut : cut + 2].argmin(), cycles)
    cuts = cuts[is_step]
    lowest, highest = ordered[np.r_[0, cuts + 1]], ordered[np.r_[cuts, -1]]
    if (widths := highest - lowest).max() > 2 * worst:
        raise InputError(
            f"The current in {coil} runs from {lowest[widths.argmax()]:g} to {highest[widths.argmax()]:g} A "
            "with no steps, so the rows cannot be sorted into coil settings.",
            remedies=[Remedy("ignore that current", columns=f"I_{coil}_A=none")],
        )
    return np.searchsorted(lowest, values, side="right") - 1


def _are_regular(rows: Mask, cycles: range) -> bool:
    """Whether they come in blocks, or once in each cycle."""
    return any(2 * np.sum(rows[k:] & rows[:-k]) > rows.sum() for k in cycles)
