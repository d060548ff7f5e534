"""The result of `undulator`, with its tables and curves. `undulator` defines the quantities."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np

from magmapper.analysis.beam_pipe import Pipe
from magmapper.analysis.beam_terms import tesla_curve
from magmapper.analysis.kick_map import write_kick_map
from magmapper.analysis.results import (
    NOT_IN_JSON,
    Curve,
    Result,
    Table,
    cells,
    figures_table,
    matrix_rows,
    rows_of,
    si_unit,
)
from magmapper.maps.posterior import Uncertain
from magmapper.physics.arrays import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Undulator(Result):
    """What `undulator` gives. Pairs are along `transverse_axes`, with NaN for what was not measured."""

    axis: str
    transverse_axes: tuple[str, str]
    center_mm: tuple[float, float]
    main_component: str
    """The stronger one, which has the poles."""
    period_mm: float
    std_period_mm: float | None
    K: float
    """The effective one, from the rms slope in the regular part."""
    std_K: float | None
    phase_error_deg: float
    """The rms over the regular poles."""
    std_phase_error_deg: float | None
    peak_field_T: float
    """The mean size over the regular poles."""
    std_peak_field_T: float | None
    peaks_mm: Array
    """Where the field peaks, at the end poles too."""
    peak_fields_T: Array
    std_peak_fields_T: Array | None
    poles_mm: Array
    """The regular ones."""
    phase_errors_deg: Array
    std_phase_errors_deg: Array | None
    harmonics_T: Array
    """(7, 2) amplitudes, from the fundamental up."""
    std_harmonics_T: Array | None
    first_integral_Tm: Array
    std_first_integral_Tm: Array | None
    second_integral_Tm2: Array
    std_second_integral_Tm2: Array | None
    energy_GeV: float
    at_mm: Array
    trajectory_mm: Array
    """(len(at_mm), 2), of an electron that enters on the axis."""
    std_trajectory_mm: Array | None
    field_map: Uncertain = field(metadata=NOT_IN_JSON)
    pipe: Pipe = field(metadata=NOT_IN_JSON)

    def save_kick_map(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the second-order kicks: for elegant if the name ends in .sdds, or else as Radia does."""
        write_kick_map(self.field_map, self.pipe, self.period_mm, Path(path), overwrite)

    def tables(self, unit: str | None = None) -> list[Table]:
        """The headline, the field integrals, the harmonics, and the regular poles."""
        shown, names = si_unit(self.peak_field_T, unit), [f"B{name}" for name in self.transverse_axes]
        peak = (shown.of(self.peak_field_T), self.std_peak_field_T and shown.of(self.std_peak_field_T))
        headline = figures_table(
            f"Undulator along {self.axis}, over {len(self.poles_mm)} regular poles of {len(self.peaks_mm)}",
            ("Period (mm)", self.period_mm, self.std_period_mm),
            ("Effective K", self.K, self.std_K),
            (f"Peak B{self.main_component} ({shown.symbol})", *peak),
            ("Phase error, rms (°)", self.phase_error_deg, self.std_phase_error_deg),
        )
        first, second = si_unit(self.first_integral_Tm, unit, 1), si_unit(self.second_integral_Tm2, unit, 2)
        integrals = [
            (f"First ({first.symbol})", *cells(self.first_integral_Tm, self.std_first_integral_Tm, first)),
            (
                f"Second ({second.symbol})",
                *cells(self.second_integral_Tm2, self.std_second_integral_Tm2, second),
            ),
        ]
        orders = [str(n + 1) for n in range(len(self.harmonics_T))]
        own, errors = np.abs(self.peaks_mm - self.poles_mm[:, None]).argmin(axis=1), self.std_peak_fields_T
        return [
            headline,
            Table(
                "Field integrals",
                ("", *names),
                integrals,
                f"From {self.axis} = {self.at_mm[0]:g} to {self.at_mm[-1]:g} mm. A dash was not measured.",
            ),
            Table(
                f"Harmonics ({shown.symbol})",
                ("n", *names),
                matrix_rows(orders, self.harmonics_T, self.std_harmonics_T, shown),
            ),
            Table(
                "Regular poles",
                (f"{self.axis} (mm)", f"Peak ({shown.symbol})", "Phase error (°)"),
                rows_of(
                    (f"{at:z.2f}" for at in self.poles_mm),
                    cells(self.peak_fields_T[own], None if errors is None else errors[own], shown),
                    cells(self.phase_errors_deg, self.std_phase_errors_deg),
                ),
                "A pole lies where the electron's slope is zero. A straight line is taken out of the phases.",
            ),
        ]

    def curves(self, unit: str | None = None) -> list[Curve]:
        """The trajectory, the phase errors, and the sizes of the peaks."""
        along, errors = f"{self.axis} (mm)", self.std_trajectory_mm
        trajectory = {
            name: (1e3 * self.trajectory_mm[:, at], None if errors is None else 1e3 * errors[:, at])
            for at, name in enumerate(self.transverse_axes)
            if np.isfinite(self.trajectory_mm[0, at])
        }
        phases = {"Phase error": (self.phase_errors_deg, self.std_phase_errors_deg)}
        peaks = {f"|B{self.main_component}|": (np.abs(self.peak_fields_T), self.std_peak_fields_T)}
        return [
            Curve(f"Trajectory at {self.energy_GeV:g} GeV", along, self.at_mm, "µm", trajectory),
            Curve("Phase errors", along, self.poles_mm, "°", phases),
            tesla_curve("Peak fields", along, self.peaks_mm, peaks, unit),
        ]
