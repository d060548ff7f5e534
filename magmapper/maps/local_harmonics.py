"""Solid harmonics fitted to source-free fields on the surface of a small box."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from magmapper.physics.arrays import Array, nodes_of
from magmapper.physics.fields.harmonics import derivative_matrices, solid_harmonics
from magmapper.physics.geometry.volumes import Sphere

_PLACES_PER_HARMONIC = 1.6
"""That is about four values for each unknown, so the misfit at the places tells that between them."""
_FAINTEST = 1e-11
"""A thin box cannot tell some harmonics apart. Eigenvalues below this share of the largest are theirs."""


class BoxFit:
    """For all boxes with the (3,) sides `size_mm`. Places are from the box's centre."""

    def __init__(self, size_mm: Array, order: int) -> None:
        self.size_mm, self.longest, self._order = size_mm, int(size_mm.argmax()), order
        self._radius_mm = float(np.linalg.norm(size_mm)) / 2 or 1.0
        self.places_mm = _on_a_cube(round(_PLACES_PER_HARMONIC * order**2)) * size_mm / 2
        gradients = derivative_matrices(order)
        design = np.concatenate((self._scalars(self.places_mm) @ gradients).transpose(1, 0, 2))
        squares, directions = np.linalg.eigh(design.T @ design)
        kept = squares > _FAINTEST * squares[-1]
        to_harmonics = directions[:, kept] / np.sqrt(squares[kept])
        self._fields = design @ to_harmonics
        self._to_scalars = np.concatenate((gradients @ to_harmonics).transpose(1, 0, 2))

    @cached_property
    def half(self) -> "BoxFit":
        """For the two halves of the longest side."""
        return BoxFit(self.size_mm / (1 + np.eye(3)[self.longest]), self._order)

    def amplitudes(self, fields: Array) -> Array:
        """(k, m) of orthonormal sums of the harmonics, fitted to (places, 3, m) fields."""
        return self._fields.T @ fields.reshape(-1, fields.shape[2])

    def fields(self, amplitudes: Array) -> Array:
        """(places, 3, m)."""
        return (self._fields @ amplitudes).reshape(len(self.places_mm), 3, amplitudes.shape[1])

    def summed(self, amplitudes: Array) -> Callable[[Array], Array]:
        """The same fields as a function, from any (n, 3) places to (n, 3, m)."""
        weights, count = (self._to_scalars @ amplitudes).reshape(self._order**2, -1), amplitudes.shape[1]
        return lambda places_mm: (self._scalars(places_mm) @ weights).reshape(len(places_mm), 3, count)

    def _scalars(self, places_mm: Array) -> Array:
        """(n, order²): the scalar harmonics of which each component is a sum."""
        return solid_harmonics(places_mm / self._radius_mm, self._order - 1).T


def _on_a_cube(count: int) -> Array:
    """Its corners, and points that crowd towards its edges, where a polynomial strays most."""
    directions = Sphere((0.0, 0.0, 0.0), 1.0).surface_points(count)
    on_faces = np.sin(np.pi / 2 * directions / np.abs(directions).max(axis=1, keepdims=True))
    return np.concatenate([nodes_of([np.array([-1.0, 1.0])] * 3), on_faces])
