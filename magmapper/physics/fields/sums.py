"""The fields of several bases side by side, in bounded memory."""

from collections.abc import Callable, Sequence

import numpy as np

from magmapper.physics.arrays import Array, chunks
from magmapper.physics.fields.bases import Basis

_CHUNK_VALUES = 400_000
"""Basis values worked on at once: few enough to stay in the processor's cache."""
_POINTS_FOR_MODES = 2048
"""With many coefficients at once, the product wants longer blocks."""


def combined(bases: Sequence[Basis], points: Array, coefficients: Array) -> Array:
    """(n, 3, m): the fields of several bases side by side, for (size, m) coefficients."""
    return _summed(lambda basis: basis.combine, (3,), bases, points, coefficients)


def combined_gradients(bases: Sequence[Basis], points: Array, coefficients: Array) -> Array:
    """(n, 3, 3, m): their gradients."""
    return _summed(lambda basis: basis.gradients, (3, 3), bases, points, coefficients)


def _summed(
    method: Callable[[Basis], Callable[[Array, Array], Array]],
    shape: tuple[int, ...],
    bases: Sequence[Basis],
    points: Array,
    coefficients: Array,
) -> Array:
    total, start = np.zeros((len(points), *shape, coefficients.shape[1])), 0
    for basis in bases:
        own, start = coefficients[start : start + basis.size], start + basis.size
        block = _POINTS_FOR_MODES if own.shape[1] > basis.size / 10 else _CHUNK_VALUES // basis.size + 1
        within = basis.support(points)
        for part in chunks(len(within) if len(within) and own.any() else 0, block):
            rows = part if len(within) == len(points) else within[part]
            total[rows] += method(basis)(points[rows], own)
    return total
