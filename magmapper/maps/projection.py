"""The multipole coefficients of any map, by projecting its field on a sphere onto the solid harmonics.

With B = Σ cₗₘ R ∇Yₗₘ((r − centre) / R), and ⟨·⟩ the mean over the sphere of radius R,

    cₗₘ = ⟨B · R ∇Yₗₘ⟩ / l

since the gradients of Schmidt semi-normalised harmonics are orthogonal there, with mean square l.
"""

from typing import NamedTuple

import numpy as np

from magmapper.errors import InputError
from magmapper.files.exports.multipoles import Multipoles
from magmapper.maps.posterior import DRAWS, Uncertain, sampled
from magmapper.maps.regions import largest_sphere, sphere_quadrature
from magmapper.physics.arrays import Array
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.harmonics import degrees_and_orders
from magmapper.physics.geometry.volumes import Sphere

DEFAULT_ORDER = 8
MAX_ORDER = 20
_LATITUDES_OVER_ORDER, _FEWEST_LATITUDES = 12, 20
"""Only degrees above twice the latitudes, less the order, alias into the coefficients."""
_DRAWS_PER_TERM = 2
"""At least this many, so that the covariance has full rank."""


class OnSphere(NamedTuple):
    """A map and its draws at the nodes of a quadrature."""

    directions: Array
    """(n, 3) unit vectors."""
    weights: Array
    """(n,), which sum to 1."""
    fields: Array
    """(1 + draws, n, 3) in µT."""


def multipoles(field_map: Uncertain, order: int = DEFAULT_ORDER, sphere: Sphere | None = None) -> Multipoles:
    """Degrees 1 to `order`, on `sphere` or else on the largest sphere in the middle of the map.

    The harmonics' fields are orthogonal on a sphere, so no coefficient depends on `order`.
    """
    require_order(order, 1, MAX_ORDER)
    sphere = sphere or largest_sphere(field_map)
    samples = on_sphere(field_map, sphere, MAX_ORDER, _DRAWS_PER_TERM * order * (order + 2))
    drawn, remainder = projected(samples, order)
    scatter = drawn[1:] - drawn[0]
    covariance = scatter.T @ scatter / len(scatter) if len(scatter) else None
    degree, m = (indices[1:] for indices in degrees_and_orders(order))
    return Multipoles(sphere, degree, m, drawn[0], covariance, remainder)


def require_order(order: int, lowest: int, highest: int) -> None:
    """Refuse an order beyond these limits."""
    if order not in range(lowest, highest + 1):
        raise InputError(f"The order must be from {lowest} to {highest}, not {order}.")


def on_sphere(source: Uncertain, sphere: Sphere, order: int, fewest_draws: int = 0) -> OnSphere:
    """Enough for terms up to `order`. Refuses a sphere that the map does not cover."""
    directions, weights = sphere_quadrature(max(order + _LATITUDES_OVER_ORDER, _FEWEST_LATITUDES))
    points = sphere.center_mm + sphere.radius_mm * directions
    if not source.covers(points).all():
        raise InputError(
            f"The map does not cover the {sphere.describe()}. "
            f"It does cover the {largest_sphere(source).describe()}."
        )
    return OnSphere(directions, weights, sampled(source, points, draws=max(DRAWS, fewest_draws)))


def projected(samples: OnSphere, order: int) -> tuple[Array, float]:
    """(1 + draws, terms) coefficients cₗₘ in µT from l = 1, and the rms field that they leave out."""
    directions, weights, fields = samples
    members = Harmonics((0.0, 0.0, 0.0), 1.0, order).fields(directions)
    projector = weights[:, None, None] * members / degrees_and_orders(order)[0][1:]
    drawn = fields.reshape(len(fields), -1) @ projector.reshape(-1, members.shape[2])
    return drawn, float(np.sqrt(weights @ np.sum((fields[0] - members @ drawn[0]) ** 2, axis=1)))
