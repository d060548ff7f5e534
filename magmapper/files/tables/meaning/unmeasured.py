"""Telling a zero that stands for "not measured" from a true null of the field."""

from functools import reduce

import numpy as np

from magmapper.physics.arrays import Array, Mask, chunks

_NEIGHBOURS, _ADJACENT = 18, 6
_MOST_NULLS = 2000
"""A field vanishes at points or along lines, so more zeros than this fill a region."""
_SMALL = 0.2
"""Of the neighbours' size: a field that they extrapolate to less than this may pass through zero."""
_LAST_DIGITS = 10
"""One component that is within this many steps of its last digit may well read as zero."""
_FAR_BELOW = 1e-3
_ZEROS_AT_ONCE = 20_000
_FEWEST_VALUES = 20
"""A component with fewer distinct values may be read so coarsely that the others truly round to zero."""


def placeholders(positions_mm: Array, values_uT: Array) -> Mask:
    """Which of the three components only fill the columns that a probe of one axis left empty.

    With div B = curl B = 0, one component cannot vary in a volume while the others vanish. It can on a mirror
    plane, but there no probe reads exactly zero. A line is left as it is.
    """
    is_zero = np.array([not column[:1].any() and not column.any() for column in values_uT.T])
    if is_zero.sum() == 2 and len(np.unique(values_uT[:, ~is_zero])) >= _FEWEST_VALUES:
        extents = np.linalg.svd(positions_mm - positions_mm.mean(axis=0), compute_uv=False)
        return is_zero & (extents[1] > 1e-3 * extents[0])
    return np.zeros(3, bool)


def with_padding_as_zeros(values_uT: Array) -> Array:
    """Some programs pad with 1e-9 or the like: one value, over and over, and far below every other."""
    sizes = reduce(np.fmax, np.abs(values_uT).T)
    is_least = sizes == (least := sizes.min())
    if _FEWEST_VALUES <= is_least.sum() < len(sizes) and 0 < least < _FAR_BELOW * sizes[~is_least].min():
        return values_uT * ~is_least[:, None]
    return values_uT


def unmeasured(positions_mm: Array, values_uT: Array) -> Mask:
    """The rows of exact zeros, except where the readings around them pass through zero too.

    `values_uT` is (n, k), with NaN for what was not measured. Only the most fully measured rows are judged.
    """
    zeros = ~(np.abs(values_uT[:, 0]) > 0)
    zeros[zeros] = ~np.nan_to_num(values_uT[zeros]).any(axis=1)
    if zeros.all() or not zeros.any():
        return np.zeros(len(zeros), bool)
    is_measured = ~np.isnan(values_uT)
    fullest = is_measured[is_measured.sum(axis=1).argmax()]
    alike = (is_measured == fullest).all(axis=1)
    zeros, others, is_vector = zeros & alike, alike & ~zeros, fullest.sum() >= 3
    if not zeros.any() or not others.any():
        return np.zeros(len(zeros), bool)
    if is_vector and zeros.sum() > _MOST_NULLS:
        return zeros
    values = values_uT[others][:, fullest]
    least = 0.0 if is_vector else _LAST_DIGITS * np.diff(np.unique(np.append(values, 0))).min()
    points, positions = positions_mm[zeros], positions_mm[others]
    zeros[zeros] = _with_their_patches(
        points, positions, _is_away_from_zero(points, positions, values, least)
    )
    return zeros


def _with_their_patches(points: Array, positions: Array, is_blank: Mask) -> Mask:
    """Somewhere in a patch of padding the field may extrapolate to zero. A true null lies among readings."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    if is_blank.all() or not is_blank.any():
        return is_blank
    count, every = len(points), np.r_[points, positions]
    near = KDTree(every).query(points, k=min(_ADJACENT + 1, len(every)))[1]
    is_zero = near < count
    links = coo_array((np.ones(is_zero.sum()), (is_zero.nonzero()[0], near[is_zero])), shape=(count, count))
    patch = connected_components(links, directed=False)[1]
    is_padding = (np.bincount(patch, is_blank) > np.bincount(patch) / 2)[patch]
    return is_blank | (is_padding & (is_zero.mean(axis=1) > 0.5))


def _is_away_from_zero(points: Array, positions: Array, values: Array, least: float) -> Mask:
    from scipy.spatial import KDTree

    tree, verdicts = KDTree(positions, balanced_tree=False, compact_nodes=False), []
    for part in chunks(len(points), _ZEROS_AT_ONCE):
        near = tree.query(points[part], k=list(range(1, min(_NEIGHBOURS, len(positions)) + 1)))[1]
        offsets = positions[near] - points[part][:, None]
        center, mean = offsets.mean(axis=1, keepdims=True), values[near].mean(axis=1, keepdims=True)
        gradient = np.linalg.pinv(offsets - center, rcond=1e-2) @ (values[near] - mean)
        expected = np.linalg.norm(mean - center @ gradient, axis=(1, 2))
        if least:  # one component has nulls wherever it changes sign
            expected *= (np.ptp(np.sign(values[near]), axis=1) == 0).any(axis=1)
        verdicts.append(
            expected > np.maximum(_SMALL * np.linalg.norm(values[near], axis=2).mean(axis=1), least)
        )
    return np.concatenate(verdicts)
