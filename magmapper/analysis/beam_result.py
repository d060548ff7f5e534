"""The result of `beam_multipoles`, with its tables and curves. `beam` defines the quantities."""

from dataclasses import dataclass

import numpy as np

from magmapper.analysis.beam_terms import IntegratedTerms
from magmapper.analysis.results import Curve, Table, cells, matrix_rows, si_unit
from magmapper.physics.arrays import AXES, Array
from magmapper.physics.units import vector_text


@dataclass(frozen=True, eq=False, kw_only=True)
class BeamMultipoles(IntegratedTerms):
    """What `beam_multipoles` gives. Lists of terms start at n = 1. Vectors are along the map's x, y and z."""

    axis: str
    transverse_axes: tuple[str, str]
    """The map's axes that serve as the beam's x and y."""
    center_mm: tuple[float, float]
    """Where the beam's axis lies along those."""
    sampled_radius_mm: float
    """Less than `radius_mm` if the map is too thin for that circle. The terms are then scaled from here."""
    range_mm: tuple[float, float]
    is_solenoid: bool
    """The field along the axis outweighs every transverse term, and the effective length is of that."""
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

    def headline(self, unit: str | None = None) -> Table:
        """The main term, the effective length, and the two largest other terms."""
        rows = self._leading_rows(unit, 2)
        if self.is_solenoid:
            along, errors = AXES.index(self.axis), self.std_first_integral_Tm
            shown = si_unit(integral := self.first_integral_Tm[along], unit, 1)
            cell = cells(integral, None if errors is None else errors[along], shown)
            rows = [(f"Integrated B{self.axis} ({shown.symbol})", *cell), rows[1]]
        return Table(f"Along {self.axis}, at R = {self.radius_mm:g} mm", ("", ""), rows)

    def tables(self, unit: str | None = None) -> list[Table]:
        """The integrated terms, the magnet's place and length, and the field integrals."""
        (x, y), (start, end) = self.transverse_axes, self.range_mm
        convention = (
            f"∫(B{y} + i B{x}) d{self.axis} = Σ (Bn + i An) (({x} + i{y})/R)^(n−1), from {self.axis} = "
            f"{start:g} to {end:g} mm, about ({x}, {y}) = {vector_text(self.center_mm, digits=6)} mm."
        )
        if self.sampled_radius_mm < self.radius_mm:
            convention += (
                f" The map is too thin for R, so the terms are scaled from {self.sampled_radius_mm:g} mm."
            )
        terms = self._terms_table(unit, convention)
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
        main, std = local.term(self._main_name)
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
        return self._term_curves(unit, f"{self.axis} (mm)")
