"""A field's zero, or the minimum of its strength, and the gradient tensor there.

With Gᵢⱼ = ∂Bᵢ/∂xⱼ, the place minimises ½|B|², whose gradient and Hessian are

    g = Gᵀ B        H = Gᵀ G + Σᵢ Bᵢ ∇∇Bᵢ

A change δB of the field moves it by −H⁻¹ (Gᵀ δB + δGᵀ B), which is −G⁻¹ δB at a zero. The errors come from
that linear response to each draw of the posterior, and hold while the move is small beside the map. A
direction in which the place is not fixed, as along a field-free line, is reported as open.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from magmapper.analysis.results import (
    NOT_IN_JSON,
    Curve,
    Result,
    Table,
    cells,
    matrix_rows,
    place_text,
    si_unit,
)
from magmapper.errors import InputError, MagmapperError
from magmapper.maps.posterior import Uncertain, origin_of, sampled, summed_up, with_errors
from magmapper.maps.slices import Cut, middle_mm
from magmapper.maps.summary import open_above_uT
from magmapper.maps.summary_types import Summary
from magmapper.physics.arrays import AXES, Array, as_vectors, nodes_of
from magmapper.physics.units import field_text, field_unit, field_vector_text, left_open, vector_text
from magmapper.progress import pulse, stage

_STEP = 1e-3
"""Of the volume's least half-size, for differences: truncation and rounding are both near 1e-6."""
_PULL = 1e-3
"""Of the gradient: a spring to the start, so that the search does not wander along a line of zeros."""
_OTHER_STARTS = 4
_PROFILE_POINTS = 101
_ZERO_SHARE = 1e-6
"""Of the gradient times the volume's size: a weaker field is zero to the search's precision."""
_STENCIL = nodes_of([np.array([-1.0, 0.0, 1.0])] * 3)
_CENTRAL_DIFFERENCES = np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]])
"""The weights of three points for the value, and for its first and second derivatives."""


class NoMinimumError(MagmapperError):
    """|B| falls all the way to the edge of the map."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FieldZero(Result):
    """What `field_zero` gives."""

    kind: str
    """Either zero, or minimum if a field remains there."""
    position_mm: Array
    std_position_mm: Array | None
    """Across any `open_directions`."""
    open_directions: Array
    """(k, 3) unit vectors along which the map does not fix the place."""
    field_uT: Array
    std_field_uT: Array | None
    """At that fixed place."""
    strength_uT: float
    std_strength_uT: float | None
    """At the minimum, wherever it is."""
    gradient_T_per_m: Array
    """[i, j] is ∂Bᵢ/∂xⱼ."""
    std_gradient_T_per_m: Array | None
    principal_gradients_T_per_m: Array
    """The gradient's eigenvalues, in rising order."""
    std_principal_gradients_T_per_m: Array | None
    principal_axes: Array
    """(3, 3): a unit vector in each row, for those."""
    curvatures_T_per_m2: Array
    """At a minimum, the eigenvalues of ∇∇|B| in rising order, which set a trap's frequencies. Else NaN."""
    std_curvatures_T_per_m2: Array | None
    profile: tuple[Array, Array] = field(metadata=NOT_IN_JSON)
    """(n,) distances from the place in mm, and (3, n) |B| in µT at those along x, y and z."""
    open_above_T_per_m: float = field(default=np.inf, metadata=NOT_IN_JSON)
    """A gradient with a larger error was not measured."""

    def tables(self, unit: str | None = None) -> list[Table]:
        """The place and the principal gradients, then the field and its whole gradient there."""
        slope, limit = si_unit(self.gradient_T_per_m, unit, -1), self.open_above_T_per_m
        principal, gradient = self.principal_gradients_T_per_m, self.gradient_T_per_m
        rows = [
            ("Position x, y, z (mm)", *cells(self.position_mm, self.std_position_mm)),
            (
                f"Principal gradients ({slope.symbol})",
                *cells(principal, left_open(principal, self.std_principal_gradients_T_per_m, limit), slope),
            ),
        ]
        title = "The field's zero"
        if self.kind == "minimum":
            title = f"The minimum of |B|, which is {field_text(self.strength_uT, self.std_strength_uT, unit)}"
            bend = si_unit(self.curvatures_T_per_m2, unit, -2)
            curvatures = cells(self.curvatures_T_per_m2, self.std_curvatures_T_per_m2, bend)
            rows.append((f"Principal curvatures of |B| ({bend.symbol})", *curvatures))
        there = field_vector_text(self.field_uT.round(9), self.std_field_uT, unit)
        axes = ", ".join(vector_text(axis.round(3)) for axis in self.principal_axes)
        tensor = Table(
            f"Gradient there ({slope.symbol})",
            ("", *(f"∂/∂{axis}" for axis in AXES)),
            matrix_rows(
                [f"B{axis}" for axis in AXES],
                gradient,
                left_open(gradient, self.std_gradient_T_per_m, limit),
                slope,
            ),
            f"Its principal axes are {axes}. The field there is {there}.",
        )
        return [Table(title, [""] * 4, rows), tensor]

    def curves(self, unit: str | None = None) -> list[Curve]:
        """|B| on three lines through the place."""
        distances_mm, strengths_uT = self.profile
        shown = field_unit(strengths_uT, unit)
        series = {
            f"Along {axis}": (shown.of(own), None) for axis, own in zip(AXES, strengths_uT, strict=True)
        }
        return [Curve(f"|B| about the {self.kind}", "Distance (mm)", distances_mm, shown.symbol, series)]


class _Local(NamedTuple):
    """The field about one point. Each may have a leading axis of draws."""

    field: Array
    gradient: Array
    """[i, j] is ∂Bᵢ/∂xⱼ."""
    second: Array
    """[i, j, k] is ∂²Bᵢ/∂xⱼ∂xₖ."""

    @classmethod
    def of(cls, on_stencil: Array, step_mm: float) -> "_Local":
        weights = _CENTRAL_DIFFERENCES / step_mm ** np.arange(3)[:, None]
        cube = on_stencil.reshape(*on_stencil.shape[:-2], 3, 3, 3, 3)
        derivatives = np.einsum("ax,by,cz,...xyzi->...iabc", weights, weights, weights, cube)
        once = np.eye(3, dtype=int)
        twice = once[:, :, None] + once[:, None, :]
        return cls(derivatives[..., 0, 0, 0], derivatives[(..., *once)], derivatives[(..., *twice)])

    @property
    def slope(self) -> Array:
        return np.einsum("...ij,...i->...j", self.gradient, self.field)

    @property
    def hessian(self) -> Array:
        squared = np.einsum("...ij,...ik->...jk", self.gradient, self.gradient)
        return squared + np.einsum("...i,...ijk->...jk", self.field, self.second)


@stage("Finding the zero")
def field_zero(field_map: Uncertain, near_mm: ArrayLike | None = None) -> FieldZero:
    """The lowest zero or minimum of |B| inside the map, or the one that lies downhill from `near_mm`.

    Raises:
        NoMinimumError: If |B| is least at the map's edge.
    """
    search = _Descent(
        field_map, middle_mm(field_map) if near_mm is None else as_vectors(near_mm, "near_mm")[0]
    )
    if not field_map.covers(search.home[None])[0]:
        raise InputError(f"{place_text(search.home)} is not in the map's {field_map.volume.describe()}.")
    point = search.lowest(only_from_home=near_mm is not None)
    drawn = _Local.of(sampled(field_map, point + search.step_mm * _STENCIL), search.step_mm)
    mean = _Local(*(part[0] for part in drawn))
    pulls = drawn.field @ mean.gradient + np.einsum("dij,i->dj", drawn.gradient, mean.field)
    stiffness, directions = np.linalg.eigh(mean.hessian)
    forces = (pulls[0] - pulls) @ directions
    # A place that the errors would move right across the map is not fixed by it.
    reach = np.abs(directions.T) @ field_map.volume.half_size_mm
    is_open = (stiffness <= search.spring) | (3 * forces.std(axis=0) > stiffness * reach)
    moves = forces[:, ~is_open] / stiffness[~is_open] @ directions[:, ~is_open].T
    gradients = drawn.gradient + np.einsum("ijk,dk->dij", mean.second, moves)
    strengths = np.linalg.norm(drawn.field + moves @ mean.gradient.T, axis=1)
    values, axes = np.linalg.eigh((gradients + gradients.swapaxes(1, 2)) / 2)
    doubt = summed_up(strengths).std if is_open.any() and field_map.has_std else 0.0
    is_zero = strengths[0] <= max(search.zero_uT, 3 * float(doubt or 0.0))
    curvatures = np.full((len(moves), 3), np.nan)
    if not is_zero:
        at_minimum = _Local(drawn.field + moves @ mean.gradient.T, gradients, drawn.second)
        curvatures = np.linalg.eigvalsh(at_minimum.hessian) / strengths[:, None]
    open_directions = _signed(directions[:, is_open].T)
    distances_mm = np.linspace(-search.size_mm, search.size_mm, _PROFILE_POINTS)
    lines = Cut(field_map, point + distances_mm[:, None] * np.eye(3)[:, None])
    return FieldZero(
        profile=(distances_mm, lines.values("strength")),
        open_above_T_per_m=open_above_uT(getattr(field_map, "summary", Summary())) / search.size_mm / 1e3,
        kind="zero" if is_zero else "minimum",
        open_directions=open_directions,
        principal_axes=_signed(axes[0].T),
        **with_errors(
            position_mm=point + moves,
            field_uT=drawn.field,
            strength_uT=strengths,
            gradient_T_per_m=gradients / 1e3,
            principal_gradients_T_per_m=values / 1e3,
            curvatures_T_per_m2=curvatures,
        ),
        **origin_of(
            field_map,
            *(
                f"|B| hardly changes along {vector_text(one.round(3))}, so the map does not fix the place in "
                "that direction. The position's errors are those across it."
                for one in open_directions
            ),
        ),
    )


class _Descent:
    """Newton's method in a trust region, on ½|B|² plus a faint spring to `home`."""

    def __init__(self, source: Uncertain, home: Array) -> None:
        self.source, self.home = source, home
        self._locals: dict[bytes, _Local] = {}
        self.size_mm = float(source.volume.half_size_mm.min())
        self.step_mm = _STEP * self.size_mm
        points = source.volume.even_points(2000)
        self._points = points[source.covers(points)]
        self._fields = source.field(self._points)
        variation = np.linalg.norm(self._fields.std(axis=0))
        self.zero_uT = _ZERO_SHARE * float(variation)
        self.spring = float(_PULL * variation / np.linalg.norm(self._points.std(axis=0))) ** 2

    def lowest(self, *, only_from_home: bool) -> Array:
        strengths = np.linalg.norm(self._fields, axis=1)
        others = [] if only_from_home else list(self._points[strengths.argsort()[:_OTHER_STARTS]])
        ends = [self._descend(start) for start in [self.home, *others]] if self.spring else []
        if inside := [(height, point) for height, point in ends if point is not None]:
            return min(inside, key=lambda end: end[0])[1]
        raise NoMinimumError(
            f"|B| has no zero or minimum inside the map{' downhill from there' if only_from_home else ''}. "
            f"It falls to about {field_text(strengths.min(), digits=3)} at the edge, near "
            f"{place_text(self._points[strengths.argmin()].round())}."
        )

    def _local(self, point: Array) -> _Local:
        """Each is kept, since the search asks for the slope and the Hessian apart."""
        pulse()
        if (key := point.tobytes()) not in self._locals:
            fields = self.source.field(point + self.step_mm * _STENCIL, extrapolate=True)
            self._locals[key] = _Local.of(fields, self.step_mm)
        return self._locals[key]

    def _descend(self, start: Array) -> tuple[float, Array | None]:
        """The height reached, and the place unless it is against the edge."""
        from scipy.optimize import minimize

        def height(point: Array) -> float:
            if not self.source.covers(point[None])[0]:
                return np.inf
            squares = np.sum(self.source.field(point[None]) ** 2) / self.spring
            return float(squares + np.sum((point - self.home) ** 2)) / 2

        found = minimize(
            height,
            start,
            method="trust-exact",
            jac=lambda point: self._local(point).slope / self.spring + point - self.home,
            hess=lambda point: self._local(point).hessian / self.spring + np.eye(3),
            options={
                "initial_trust_radius": self.size_mm / 4,
                "max_trust_radius": self.size_mm,
                "maxiter": 30,
            },
        )
        # Two plain steps take out the spring's bias. From the edge, they lead out of the map.
        point = found.x
        for _ in range(2):
            local = self._local(point)
            stiffness, directions = np.linalg.eigh(local.hessian)
            firm = directions[:, stiffness > self.spring]
            point = point - firm @ (local.slope @ firm / stiffness[stiffness > self.spring])
            rim = point + self.step_mm * 10 * _STENCIL
            if not self.source.covers(rim).all():
                return found.fun, None
        return found.fun, point


def _signed(vectors: Array) -> Array:
    """Each row with its largest entry positive."""
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1)[:, None], axis=1)
    return vectors * np.sign(largest) + 0.0
