"""The result of `beam_multipoles`, with its tables and curves. `beam` defines the quantities."""

from dataclasses import dataclass

import numpy as np

from magmapper.fit.analysis.results import Curve, Result, Table, cells, matrix_rows, rows_of, si_unit
from magmapper.physics.arrays import AXES, Array
from magmapper.physics.units import vector_text

_POLES = ("dipole", "quadrupole", "sextupole", "octupole", "decapole", "dodecapole")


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


@dataclass(frozen=True, eq=False, kw_only=True)
class BeamMultipoles(Result):
    """What `beam_multipoles` gives. Lists of terms start at n = 1. Vectors are along the map's x, y and z."""

    axis: str
    transverse_axes: tuple[str, str]
    """The map's axes that serve as the beam's x and y."""
    center_mm: tuple[float, float]
    """Where the beam's axis lies along those."""
    radius_mm: float
    sampled_radius_mm: float
    """Less than `radius_mm` if the map is too thin for that circle. The terms are then scaled from here."""
    range_mm: tuple[float, float]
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
    is_solenoid: bool
    """The field along the axis outweighs every transverse term, and the effective length is of that."""
    effective_length_mm: float
    std_effective_length_mm: float | None
    axial_center_mm: float
    std_axial_center_mm: float | None
    magnetic_center_mm: Array
    """Along `transverse_axes`, in the map's frame. NaN for a dipole, which has none."""
    std_magnetic_center_mm: Array | None
    roll_mrad: float
    std_roll_mrad: float | None
    first_integral_Tm: Array
    std_first_integral_Tm: Array | None
    second_integral_Tm2: Array
    std_second_integral_Tm2: Array | None
    along_axis: AlongAxis

    def tables(self, unit: str | None = None) -> list[Table]:
        """The integrated terms, the magnet's place and length, and the field integrals."""
        (x, y), (start, end) = self.transverse_axes, self.range_mm
        shown = si_unit(np.r_[self.normal_Tm, self.skew_Tm], unit, 1)
        remarks = [f"A unit is 1e-4 of {self._main_name}."]
        if self.sampled_radius_mm < self.radius_mm:
            remarks.append(
                f"The map is too thin for R, so the terms are scaled from {self.sampled_radius_mm:g} mm."
            )
        if any(std is not None and not std.all() for std in (self.std_normal_Tm, self.std_skew_Tm)):
            remarks.append("A plain 0 is zero to rounding, as where a stated symmetry forbids the term.")
        terms = Table(
            f"Integrated multipoles at R = {self.radius_mm:g} mm",
            ("n", f"Bn ({shown.symbol})", f"An ({shown.symbol})", "bn (units)", "an (units)"),
            rows_of(
                (_term_name(n + 1) for n in range(len(self.normal_Tm))),
                cells(self.normal_Tm, self.std_normal_Tm, shown),
                cells(self.skew_Tm, self.std_skew_Tm, shown),
                cells(self.normal_units, self.std_normal_units),
                cells(self.skew_units, self.std_skew_units),
            ),
            f"∫(B{y} + i B{x}) d{self.axis} = Σ (Bn + i An) (({x} + i{y})/R)^(n−1), from {self.axis} = "
            f"{start:g} to {end:g} mm, about ({x}, {y}) = {vector_text(self.center_mm, digits=6)} mm. "
            + " ".join(remarks),
        )
        of = f"B{self.axis}" if self.is_solenoid else self._main_name
        across = cells(self.magnetic_center_mm, self.std_magnetic_center_mm)
        rows = [
            (
                f"Effective length of {of} (mm)",
                *cells(self.effective_length_mm, self.std_effective_length_mm),
            ),
            (f"Centre along {self.axis} (mm)", *cells(self.axial_center_mm, self.std_axial_center_mm)),
            *((f"Magnetic centre in {name} (mm)", cell) for name, cell in zip((x, y), across, strict=True)),
            (f"Roll about {self.axis} (mrad)", *cells(self.roll_mrad, self.std_roll_mrad)),
        ]
        note = (
            "The effective length is the integral over the local value at the centre. At the magnetic centre "
            "the term below the main one vanishes. The roll is right-handed."
        )
        first, second = si_unit(self.first_integral_Tm, unit, 1), si_unit(self.second_integral_Tm2, unit, 2)
        integrals = Table(
            "Field integrals on the axis",
            ("", *(f"B{name}" for name in AXES)),
            [
                (
                    f"First ({first.symbol})",
                    *cells(self.first_integral_Tm, self.std_first_integral_Tm, first),
                ),
                (
                    f"Second ({second.symbol})",
                    *cells(self.second_integral_Tm2, self.std_second_integral_Tm2, second),
                ),
            ],
            f"The second is the integral of the first, from {self.axis} = {start:g} to {end:g} mm.",
        )
        return [terms, Table("The magnet's length and place", ("", ""), rows, note), integrals]

    def profile(self, unit: str | None = None) -> Table:
        """The main term and the field on the axis, in each plane."""
        local = self.along_axis
        main, std = self._local(self.main, self.main_is_skew)
        values = np.c_[main, local.field_T]
        errors = None if std is None or local.std_field_T is None else np.c_[std, local.std_field_T]
        shown = si_unit(values, unit)
        names = [self._main_name, *(f"B{name}" for name in AXES)]
        return Table(
            "Along the axis",
            (f"{self.axis} (mm)", *(f"{name} ({shown.symbol})" for name in names)),
            matrix_rows([f"{at:z.6g}" for at in local.at_mm.round(6)], values, errors, shown),
        )

    def curves(self, unit: str | None = None) -> list[Curve]:
        """The main term, the largest others, and the field on the axis."""
        local = self.along_axis
        terms = {
            f"{'A' if is_skew else 'B'}{n + 1}": self._local(n + 1, is_skew)
            for is_skew in (False, True)
            for n in range(len(self.normal_Tm))
        }
        main = {self._main_name: terms.pop(self._main_name)}
        others = dict(sorted(terms.items(), key=lambda item: -np.abs(item[1][0]).max())[:4])
        on_axis = {
            f"B{name}": (
                local.field_T[:, at],
                None if local.std_field_T is None else local.std_field_T[:, at],
            )
            for at, name in enumerate(AXES)
        }
        curves = []
        for title, series in (("Main term", main), ("Largest others", others), ("On the axis", on_axis)):
            shown = si_unit([values for values, _ in series.values()], unit)
            scaled = {
                name: (shown.of(values), None if std is None else shown.of(std))
                for name, (values, std) in series.items()
            }
            curves.append(Curve(title, f"{self.axis} (mm)", local.at_mm, shown.symbol, scaled))
        return curves

    @property
    def _main_name(self) -> str:
        return f"{'A' if self.main_is_skew else 'B'}{self.main}"

    def _local(self, n: int, is_skew: bool) -> tuple[Array, Array | None]:
        local = self.along_axis
        values, std = (local.skew_T, local.std_skew_T) if is_skew else (local.normal_T, local.std_normal_T)
        return values[:, n - 1], None if std is None else std[:, n - 1]


def _term_name(n: int) -> str:
    return f"{n} ({_POLES[n - 1]})" if n <= len(_POLES) else str(n)
