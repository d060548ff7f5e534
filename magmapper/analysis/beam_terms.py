"""Integrated multipoles, as the results of a straight beam and of a real path both hold and show them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from magmapper.analysis.results import Curve, Result, Table, cells, rows_of, si_unit
from magmapper.maps.posterior import above, with_errors
from magmapper.physics.arrays import AXES, Array

T, TM, TM2 = 1e6, 1e9, 1e12
"""In µT and mm."""
_POLES = ("dipole", "quadrupole", "sextupole", "octupole", "decapole", "dodecapole")
Series = dict[str, tuple[Array, Array | None]]


@dataclass(frozen=True, eq=False)
class AlongAxis:
    """The terms in each plane, as (planes, n) arrays, and the (planes, 3) field on the axis."""

    at_mm: Array
    normal_T: Array
    std_normal_T: Array | None
    skew_T: Array
    std_skew_T: Array | None
    field_T: Array
    std_field_T: Array | None

    def term(self, name: str) -> tuple[Array, Array | None]:
        """Such as B3 or A1, with its errors."""
        values, std = (self.skew_T, self.std_skew_T) if name[0] == "A" else (self.normal_T, self.std_normal_T)
        return values[:, int(name[1:]) - 1], None if std is None else std[:, int(name[1:]) - 1]


@dataclass(frozen=True, eq=False, kw_only=True)
class IntegratedTerms(Result):
    """Lists of terms start at n = 1. Vectors are along the map's x, y and z."""

    radius_mm: float
    main: int
    main_is_skew: bool
    normal_Tm: Array
    std_normal_Tm: Array | None
    skew_Tm: Array
    std_skew_Tm: Array | None
    normal_units: Array
    std_normal_units: Array | None
    skew_units: Array
    std_skew_units: Array | None
    effective_length_mm: float
    std_effective_length_mm: float | None
    along_axis: AlongAxis

    @property
    def _main_name(self) -> str:
        return f"{'A' if self.main_is_skew else 'B'}{self.main}"

    def _leading_rows(self, unit: str | None, others: int) -> list[tuple[str, ...]]:
        """The main term, its length, and those of the `others` that stand furthest above their errors."""
        count = len(self.normal_Tm)
        at, names = self.main - 1 + count * self.main_is_skew, _term_names(count)
        terms, units = np.r_[self.normal_Tm, self.skew_Tm], np.r_[self.normal_units, self.skew_units]
        std_terms, std_units = np.zeros((2, 2 * count))
        if self.std_normal_Tm is not None:
            std_terms = np.r_[self.std_normal_Tm, self.std_skew_Tm]
            std_units = np.r_[self.std_normal_units, self.std_skew_units]
        shown = si_unit(terms[at], unit, 1)
        largest = [k for k in np.argsort(3 * std_terms - np.abs(terms)) if k != at and terms[k]][:others]
        return [
            (f"Integrated {names[at]} ({shown.symbol})", *cells(terms[at], std_terms[at], shown)),
            ("Effective length (mm)", *cells(self.effective_length_mm, self.std_effective_length_mm)),
            *((f"{names[k].lower()} (units)", *cells(units[k], std_units[k])) for k in sorted(largest)),
        ]

    def _terms_table(self, unit: str | None, convention: str) -> Table:
        shown = si_unit(np.r_[self.normal_Tm, self.skew_Tm], unit, 1)
        remarks = [convention, f"A unit is 1e-4 of {self._main_name}."]
        if any(std is not None and not std.all() for std in (self.std_normal_Tm, self.std_skew_Tm)):
            remarks.append("A plain 0 is zero to rounding, as where a stated symmetry forbids the term.")
        return Table(
            f"Integrated multipoles at R = {self.radius_mm:g} mm",
            ("n", f"Bn ({shown.symbol})", f"An ({shown.symbol})", "bn (units)", "an (units)"),
            rows_of(
                (
                    f"{n} ({_POLES[n - 1]})" if n <= len(_POLES) else str(n)
                    for n in range(1, len(self.normal_Tm) + 1)
                ),
                cells(self.normal_Tm, self.std_normal_Tm, shown),
                cells(self.skew_Tm, self.std_skew_Tm, shown),
                cells(self.normal_units, self.std_normal_units),
                cells(self.skew_units, self.std_skew_units),
            ),
            " ".join(remarks),
        )

    def _term_curves(self, unit: str | None, x_label: str) -> list[Curve]:
        """The main term, the largest others, and the field on the axis."""
        local = self.along_axis
        terms = {name: local.term(name) for name in _term_names(len(self.normal_Tm))}
        main = {self._main_name: terms.pop(self._main_name)}
        others = dict(sorted(terms.items(), key=lambda item: -np.abs(item[1][0]).max())[:4])
        on_axis = {
            f"B{name}": (
                local.field_T[:, at],
                None if local.std_field_T is None else local.std_field_T[:, at],
            )
            for at, name in enumerate(AXES)
        }
        return [
            tesla_curve(title, x_label, local.at_mm, series, unit)
            for title, series in (("Main term", main), ("Largest others", others), ("On the axis", on_axis))
        ]


def tesla_curve(
    title: str, x_label: str, x: Array, series: Series, unit: str | None, power: int = 0
) -> Curve:
    """Of values in T·m^`power`, in a unit that suits them."""
    shown = si_unit([values for values, _ in series.values()], unit, power)
    scaled = {
        name: (shown.of(values), None if std is None else shown.of(std))
        for name, (values, std) in series.items()
    }
    return Curve(title, x_label, x, shown.symbol, scaled)


def circle(order: int) -> np.ndarray:
    """Enough points x + iy on the unit circle for the terms up to n = `order`."""
    count = 2 * (order + 5)
    return np.exp(2j * np.pi * np.arange(count) / count)


def local_terms(around: np.ndarray, order: int, rounding: float) -> np.ndarray:
    """(..., order) complex terms, from By + i Bx on a `circle` along the last axis."""
    terms = np.fft.fft(around)[..., :order] / around.shape[-1]
    return above(rounding, terms.real) + 1j * above(rounding, terms.imag)


def term_fields(integrated: np.ndarray, main: int, is_skew: bool) -> dict[str, Any]:
    """The fields of `IntegratedTerms` that follow from (fields, n) complex terms in µT·mm."""
    reference = (integrated.imag if is_skew else integrated.real)[:, main - 1, None]
    reference = np.where(reference, reference, np.nan)
    return {"main": main, "main_is_skew": is_skew} | with_errors(
        normal_Tm=integrated.real / TM,
        skew_Tm=integrated.imag / TM,
        normal_units=1e4 * (integrated.real / reference),
        skew_units=1e4 * (integrated.imag / reference),
    )


def main_term(integrated: np.ndarray, main: int | None) -> tuple[int, bool]:
    """Of (n,) complex terms: `main` or else the largest, and whether its skew part is the larger."""
    main = main or int(np.abs(integrated).argmax()) + 1
    return main, bool(abs(integrated[main - 1].imag) > abs(integrated[main - 1].real))


def _term_names(count: int) -> list[str]:
    return [f"{kind}{n + 1}" for kind in "BA" for n in range(count)]
