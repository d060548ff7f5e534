"""A map's expansion about a point, in the conventions that three fields of work publish.

Write Sₗₘ(r) = rˡ Pₗ^|m|(cos θ) × cos mφ, or × sin |m|φ for m < 0, with no Condon–Shortley phase, r measured
from the centre, and R for the reference radius.

    schmidt   B = Σ cₗₘ R ∇[Nₗₘ Sₗₘ(r / R)]      Nₗₘ = √((2 − δₘ₀) (l − |m|)! / (l + |m|)!)       l ≥ 1
    nedm      B = Σ Gₗₘ ∇[Cₗ₊₁,ₘ Sₗ₊₁,ₘ(r)]      Cₗₘ = 2^|m| (l − 1)! / (l + |m|)!               l ≥ 0
    mri       b = b₀ (1 + 10⁻⁶ Σ aₗₘ Sₗₘ(r / R))                                                 l ≥ 1

`nedm` is the convention of Abel et al., Phys. Rev. A 99, 042112, so that Π₁,₀ = (−x/2, −y/2, z). In `mri`,
b is |B| or one component, and Z2 = z² − (x² + y²)/2, ZX = 3zx and XY = 6xy.

Each is a projection on the sphere of radius R, so no term depends on how many are asked for. |B| is not
exactly harmonic: its terms hold on that sphere, and inside it to (transverse field / |B|)².
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import factorial, hypot
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from magmapper.analysis.results import NOT_IN_JSON, Curve, Result, Table, cells, place_text
from magmapper.maps.posterior import (
    ROUNDING,
    Uncertain,
    above,
    choice,
    chosen_component,
    component_name,
    drawn_component,
    origin_of,
    ppm_warning,
    require_positive,
    summed_up,
)
from magmapper.maps.projection import MAX_ORDER, OnSphere, on_sphere, projected, require_order
from magmapper.maps.regions import largest_sphere
from magmapper.maps.summary import open_above_uT
from magmapper.maps.summary_types import Summary
from magmapper.physics.arrays import AXES, Array, Vector
from magmapper.physics.fields.harmonics import degrees_and_orders, solid_harmonics
from magmapper.physics.geometry.volumes import Sphere
from magmapper.physics.labels.units import PROTON_HZ_PER_uT
from magmapper.physics.units import NOT_MEASURED, field_text, field_unit, left_open, size_text
from magmapper.progress import stage

if TYPE_CHECKING:
    from pandas import DataFrame

CONVENTIONS = ("schmidt", "nedm", "mri")
DEFAULT_ORDER = 4
_HEADLINE_TERMS = 4
_LEGENDRE = "P_l^m is the associated Legendre function with no Condon–Shortley phase; m < 0 is sin |m|φ."
_DEFINITIONS = {
    "schmidt": "B = Σ c_lm R ∇Y_lm(r/R), with Y_lm the Schmidt semi-normalised solid harmonics. "
    "The uniform field is (c_1,1, c_1,−1, c_1,0), and m < 0 is sin |m|φ.",
    "nedm": "B = Σ G_lm Π_lm(r), as in Abel et al., Phys. Rev. A 99, 042112: Π_1,0 = (−x/2, −y/2, z).",
    "mri": "b / b₀ − 1 = Σ a_lm (r/R)^l P_l^|m|(cos θ) cos mφ, so that Z2 = z² − (x² + y²)/2, ZX = 3zx and "
    f"XY = 6xy. {_LEGENDRE} Hz are for protons in water.",
}
_AROUND = {1: "X", -1: "Y", 2: "X2-Y2", -2: "XY"}


@dataclass(frozen=True)
class Term:
    """One coefficient. Its `unit` is uT, uT/mm^l or ppm."""

    l: int  # noqa: E741 (the name in every source)
    m: int
    name: str
    value: float
    std: float | None
    unit: str
    rms_uT: float
    """Its field's rms on the reference sphere, by which terms of any degree can be ranked."""


@dataclass(frozen=True)
class ShimTerm(Term):
    """A term of the `mri` convention, also as a shift of the proton's frequency."""

    value_Hz: float
    std_Hz: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class HarmonicTerms(Result):
    """What `harmonics` gives."""

    convention: str
    definition: str
    center_mm: Vector
    radius_mm: float
    axis: str
    terms: tuple[Term, ...]
    remainder_uT: float
    """The rms on the sphere of what these terms leave out."""
    component: str | None = None
    """What the `mri` terms expand."""
    mean_uT: float | None = None
    """b₀ of the `mri` convention."""
    std_mean_uT: float | None = None
    open_above_uT: float = field(default=np.inf, metadata=NOT_IN_JSON)
    """A term with a larger error at the radius was not measured."""

    def term(self, degree: int, m: int) -> Term:
        """The one with these indices."""
        return {(one.l, one.m): one for one in self.terms}[degree, m]

    def headline(self, unit: str | None = None) -> Table:
        """The largest terms that make the field uneven."""
        lowest = 2 if self.convention == "schmidt" else 1
        uneven = [one for one in self.terms if one.l >= lowest] or self.terms
        largest = sorted(uneven, key=lambda one: (self._is_open(one), -one.rms_uT))[:_HEADLINE_TERMS]
        note = f"The {len(largest)} largest of {len(uneven)} non-uniform terms. {self._frame_text()}"
        return self._table(largest, unit, note) if len(self.terms) > _HEADLINE_TERMS else self.tables(unit)[0]

    def tables(self, unit: str | None = None) -> list[Table]:
        """One row for each term."""
        remainder = field_text(self.remainder_uT, None, unit, 2)
        note = f"{self.definition} {self._frame_text()} These terms leave out {remainder} rms on that sphere."
        return [self._table(self.terms, unit, note)]

    def curves(self, unit: str | None = None) -> list[Curve]:
        """How quickly the expansion falls off."""
        degrees = np.unique([one.l for one in self.terms])
        sizes = np.array(
            [hypot(*(one.rms_uT for one in self.terms if one.l == degree)) for degree in degrees]
        )
        shown = field_unit(sizes, unit)
        series = {"All terms of that degree": (shown.of(sizes), None)}
        return [Curve("Size by degree", "Degree l", degrees, f"rms at R ({shown.symbol})", series, True)]

    def to_dataframe(self) -> "DataFrame":
        """One row for each term, by its name."""
        from pandas import DataFrame

        return DataFrame(self.to_json()["terms"]).set_index("name")

    def _frame_text(self) -> str:
        text = f"About {place_text(self.center_mm)}, with R = {size_text(self.radius_mm, 4)} mm"
        own = ", ".join(np.roll(list(AXES), _roll(self.axis)))
        return f"{text}." if self.axis == "z" else f"{text}, and with x, y, z standing for the map's {own}."

    def _table(self, terms: Sequence[Term], unit: str | None, note: str) -> Table:
        title, values = f"Harmonics ({self.convention})", ["Value"]
        if self.component and self.mean_uT is not None:
            mean = field_text(self.mean_uT, self.std_mean_uT, unit)
            title, values = f"Shim terms of {component_name(self.component)}, with b₀ = {mean}", ["ppm", "Hz"]
        rows = [(one.name, str(one.l), str(one.m), *self._cells(one, unit)) for one in terms]
        return Table(title, ("Term", "l", "m", *values, "rms at R"), rows, note)

    def _is_open(self, term: Term) -> bool:
        at_radius_uT = {"mri": 1e-6 * abs(self.mean_uT or 0), "nedm": self.radius_mm**term.l}.get(
            self.convention, 1
        )
        return bool(
            left_open(term.value * at_radius_uT, (term.std or 0) * at_radius_uT, self.open_above_uT) == np.inf
        )

    def _cells(self, term: Term, wanted: str | None) -> list[str]:
        if self._is_open(term):
            return [NOT_MEASURED, *["–"] * (2 if isinstance(term, ShimTerm) else 1)]
        rms = field_text(term.rms_uT, None, wanted, 3) if term.rms_uT else "0"
        if isinstance(term, ShimTerm):
            return [*cells(term.value, term.std), *cells(term.value_Hz, term.std_Hz), rms]
        value = field_text(term.value, term.std, wanted, 5, -term.l if self.convention == "nedm" else 0)
        return [value if term.value or term.std else "0", rms]


@stage("Finding the harmonics")
def harmonics(
    field_map: Uncertain,
    convention: str = "schmidt",
    *,
    order: int = DEFAULT_ORDER,
    center_mm: ArrayLike | None = None,
    radius_mm: float | None = None,
    axis: str = "z",
    component: str | None = None,
) -> HarmonicTerms:
    """The field's harmonic terms up to l = `order`.

    Args:
        convention: "schmidt" (µT at the radius), "nedm" (µT/mm^l) or "mri" (ppm at the radius).
        center_mm: By default the volume's centre.
        radius_mm: The reference radius; by default the largest that the map covers.
        axis: The map's axis that serves as z. The other two follow it cyclically as x and y.
        component: For "mri": "strength", or the map's "x", "y" or "z". By default |B|, unless one
            component alone was measured.
    """
    convention, axis = choice("convention", convention, CONVENTIONS), choice("axis", axis, AXES)
    require_order(order, 0 if convention == "nedm" else 1, MAX_ORDER)
    require_positive(radius=radius_mm)
    largest = largest_sphere(field_map, center_mm)
    sphere = Sphere(largest.center_mm, float(radius_mm or largest.radius_mm))
    directions, weights, fields = on_sphere(field_map, sphere, order)
    directions = np.roll(directions, _roll(axis), axis=-1)
    particulars, warning = {}, None
    if convention == "mri":
        component = chosen_component(field_map, component)
        values = drawn_component(fields, component)
        terms, remainder = _shim_terms(OnSphere(directions, weights, values), order)
        particulars = {"component": component, **summed_up(values @ weights).named("mean_uT")}
        warning = ppm_warning(component, values[0] @ weights, np.ptp(values[0]))
    else:
        turned = OnSphere(directions, weights, np.roll(fields, _roll(axis), axis=-1))
        terms, remainder = _vector_terms(turned, order, sphere.radius_mm, convention)
    return HarmonicTerms(
        convention=convention,
        definition=_DEFINITIONS[convention],
        center_mm=sphere.center_mm,
        radius_mm=sphere.radius_mm,
        axis=axis,
        terms=tuple(terms),
        remainder_uT=remainder,
        open_above_uT=open_above_uT(getattr(field_map, "summary", Summary())),
        **particulars,
        **origin_of(field_map, warning),
    )


def _roll(axis: str) -> int:
    """The roll of (x, y, z) that brings `axis` last."""
    return 2 - AXES.index(axis)


def _indices(order: int) -> list[tuple[int, int]]:
    degrees, orders = degrees_and_orders(order)
    return list(zip(degrees[1:].tolist(), orders[1:].tolist(), strict=True))


def _schmidt_norm(degree: int, m: int) -> float:
    return ((2 if m else 1) * factorial(degree - abs(m)) / factorial(degree + abs(m))) ** 0.5


def _value_and_std(drawn: Array) -> tuple[float, float | None]:
    value, std = summed_up(drawn)
    return float(value), None if std is None else float(std)


def _vector_terms(
    samples: OnSphere, order: int, radius_mm: float, convention: str
) -> tuple[list[Term], float]:
    highest = order + 1 if convention == "nedm" else order
    drawn, remainder = projected(samples, highest)
    drawn, terms = above(ROUNDING * np.abs(drawn[0]).max(), drawn), []
    for (degree, m), own in zip(_indices(highest), drawn.T, strict=True):
        rms = float(abs(own[0]) * degree**0.5)
        if convention == "schmidt":
            terms.append(Term(degree, m, f"c({degree},{m})", *_value_and_std(own), "uT", rms))
            continue
        abel = 2 ** abs(m) * factorial(degree - 1) / factorial(degree + abs(m))
        value, std = _value_and_std(own * _schmidt_norm(degree, m) / abel / radius_mm ** (degree - 1))
        unit = {1: "uT", 2: "uT/mm"}.get(degree, f"uT/mm^{degree - 1}")
        terms.append(Term(degree - 1, m, f"G({degree - 1},{m})", value, std, unit, rms))
    return terms, remainder


def _shim_terms(samples: OnSphere, order: int) -> tuple[list[Term], float]:
    """From a scalar on the sphere, where a Schmidt harmonic has the mean square 1 / (2l + 1)."""
    directions, weights, values = samples
    members, degrees = solid_harmonics(directions, order), degrees_and_orders(order)[0]
    drawn = values @ (members * weights).T * (2 * degrees + 1)
    drawn = above(ROUNDING * np.abs(drawn[0]).max(), drawn)
    mean = np.where(drawn[:, 0], drawn[:, 0], np.nan)
    terms: list[Term] = []
    for (degree, m), own in zip(_indices(order), drawn.T[1:], strict=True):
        share = own * _schmidt_norm(degree, m) / mean
        ppm, hertz = _value_and_std(1e6 * share), _value_and_std(PROTON_HZ_PER_uT * np.abs(mean) * share)
        rms = float(abs(own[0]) / (2 * degree + 1) ** 0.5)
        terms.append(ShimTerm(degree, m, _shim_name(degree, m), *ppm, "ppm", rms, *hertz))
    terms.sort(key=lambda term: (term.l, abs(term.m), -term.m))
    return terms, float(np.sqrt(weights @ (values[0] - drawn[0] @ members) ** 2))


def _shim_name(degree: int, m: int) -> str:
    """Z, X, Y, Z2, ZX, ZY, X2-Y2, XY, Z3, Z2X, Z2Y, Z(X2-Y2), ZXY, X3, Y3, and so on."""
    power = degree - abs(m)
    along = {0: "", 1: "Z"}.get(power, f"Z{power}")
    around = _AROUND.get(m, f"{'X' if m > 0 else 'Y'}{abs(m)}") if m else ""
    return f"{along}({around})" if along and m == 2 else along + around
