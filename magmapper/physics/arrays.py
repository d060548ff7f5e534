"""Array types and the checks that every entry point shares."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from magmapper.errors import InputError
from magmapper.physics.arguments import in_axis_order

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Vector = tuple[float, float, float]
FieldFunction = Callable[[Array], Array]
"""(n, 3) positions in mm to (n, 3) fields in µT."""

AXES = "xyz"
_ABSURD_GAP, _MOST_ABSURD = 30.0, 0.15
"""A dipole's field changes by this factor when the distance triples; and the largest absurd share."""


def as_vectors(values: ArrayLike, name: str, *, may_be_missing: bool = False) -> Array:
    """`values` as an (n, 3) array, finite but for NaN if it `may_be_missing`. A lone vector is one row."""
    vectors = np.atleast_2d(in_axis_order(values, name))
    if vectors.ndim != 2 or vectors.shape[1] != 3:
        raise InputError(f"{name} must have shape (n, 3), not {np.shape(values)}.")
    is_bad = np.isinf(vectors) if may_be_missing else ~np.isfinite(vectors)
    if is_bad.any():
        row = int(np.argmax(is_bad.any(axis=1)))
        raise InputError(f"{name}[{row}] is not finite: {vectors[row].tolist()}.")
    return vectors


def as_triple(values: ArrayLike) -> Vector:
    x, y, z = np.asarray(values, dtype=float).tolist()
    return x, y, z


def transformed(matrices: Array, vectors: Array) -> Array:
    """One (3, 3) matrix, or n of them, times (n, 3) vectors. NaN spreads only to what depends on it."""
    is_missing = np.isnan(vectors)
    products = np.einsum("...ij,...j->...i", matrices, np.where(is_missing, 0, vectors))
    if is_missing.any():
        products[np.einsum("...ij,...j->...i", np.abs(matrices), is_missing) > 1e-12] = np.nan
    return products


def unit_vectors(vectors: Array) -> Array:
    """The rows of an (n, k) array at length 1. A row of zeros stays so."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)


def chunks(count: int, size: int) -> Iterator[slice]:
    """Slices that cover range(count), to keep work arrays small."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def cross_matrix(vector: ArrayLike) -> Array:
    """The matrix K for which K @ v is vector × v."""
    return np.cross(np.eye(3), np.asarray(vector, dtype=float))


def rotation_matrix(angles_rad: ArrayLike) -> Array:
    """The right-handed rotation about the vector `angles_rad` by its length."""
    cross = cross_matrix(angles_rad)
    turns = np.linalg.norm(np.asarray(angles_rad)) / np.pi
    return np.eye(3) + np.sinc(turns) * cross + 0.5 * np.sinc(turns / 2) ** 2 * cross @ cross


def spread_sample(count: int, most: int) -> Indices:
    """Up to `most` of range(count) in order, at random so as not to fall in step with a grid."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def random_signs(count: int, draws: int) -> Array:
    """(count, draws) of ±1, the same at every call."""
    return np.random.default_rng(0).choice([-1.0, 1.0], (count, draws))


def mixing(count: int, most: int) -> Array:
    """(count, at most `most`) Q for which Q Qᵀ is the identity, exactly or on average."""
    return np.eye(count) if count <= most else random_signs(count, most) / np.sqrt(most)


def interpolated(wanted: Array, known: Array, values: Array) -> Array:
    """`values` along their first axis, linear between the rising `known` and constant beyond them."""
    place = np.interp(wanted, known, np.arange(len(known)))
    below, share = place.astype(int), (place % 1).reshape(-1, *[1] * (values.ndim - 1))
    return (1 - share) * values[below] + share * values[np.ceil(place).astype(int)]


def absurd_rows(values: Array) -> Mask:
    """Which rows of (n, k) values would swamp any fit, as a logger's 9999999 does. NaN is ignored.

    A real field may be strong in a small part of the volume, but it gets there by degrees. So rows are absurd
    only beyond a wide gap in the distances from the median.
    """
    values = values[:, ~np.isnan(values).all(axis=0)]
    distances = np.sqrt(np.nansum((values - np.nanmedian(values, axis=0)) ** 2, axis=1))
    largest = np.sort(distances)[int((1 - _MOST_ABSURD) * (len(distances) - 1)) :]
    gaps = np.flatnonzero((largest[1:] > _ABSURD_GAP * largest[:-1]) & (largest[:-1] > 0))
    return distances > (largest[gaps[0]] if len(gaps) else np.inf)


def thinned(points: Array, gaps: Array | float) -> Indices:
    """Those of the (n, 3) points that lie beyond the gap of each earlier one that is kept."""
    from scipy.spatial import KDTree

    is_free, kept = np.ones(len(points), bool), []
    for index, near in enumerate(KDTree(points).query_ball_point(points, gaps, return_sorted=False)):
        if is_free[index]:
            kept.append(index)
            is_free[near] = False
    return np.array(kept, dtype=np.intp)


def nodes_of(ticks: list[Array]) -> Array:
    """(n, 3), with the last axis running fastest."""
    return np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1).reshape(-1, 3)
