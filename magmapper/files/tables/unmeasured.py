"""Telling a zero that stands for "not measured" from a true null of the field."""

import numpy as np

from magmapper.physics.arrays import Array, Mask

_NEIGHBOURS = 18
_MOST_NULLS = 2000
"""A field vanishes at points or along lines, so more zeros than this fill a region."""
_SMALL = 0.2


def unmeasured(positions_mm: Array, field_uT: Array) -> Mask:
    """The rows of exact zeros, except where the readings around them pass through zero too."""
    zeros = field_uT[:, 0] == 0
    zeros[zeros] = ~field_uT[zeros].any(axis=1)
    if zeros.all() or not zeros.any():
        return np.zeros(len(zeros), bool)
    if zeros.sum() > _MOST_NULLS:
        return zeros
    from scipy.spatial import KDTree

    positions, field = positions_mm[~zeros], field_uT[~zeros]
    tree = KDTree(positions, balanced_tree=False, compact_nodes=False)
    near = tree.query(positions_mm[zeros], k=list(range(1, min(_NEIGHBOURS, len(positions)) + 1)))[1]
    offsets = positions[near] - positions_mm[zeros][:, None]
    center, mean = offsets.mean(axis=1, keepdims=True), field[near].mean(axis=1, keepdims=True)
    gradient = np.linalg.pinv(offsets - center, rcond=1e-2) @ (field[near] - mean)
    expected = np.linalg.norm(mean - center @ gradient, axis=(1, 2))
    zeros[zeros] = expected > _SMALL * np.linalg.norm(field[near], axis=2).mean(axis=1)
    return zeros
