"""`magmapper null`."""

import typer

from magmapper.cli.console import JsonOption
from magmapper.cli.data_options import Data, reads_data
from magmapper.cli.fit_options import AcceptOption, SymmetryOption, TolerancesOption
from magmapper.cli.result_options import RegionOption, UnitOption
from magmapper.cli.shim_options import READING_OPTIONS, SelfCalibrationOption, fitting_options, show_shim

app = typer.Typer()


@app.command()
@reads_data("DATA...", "A scan or table with the coils off and each coil alone.", only=READING_OPTIONS)
def null(
    data: Data,
    region: RegionOption = None,
    self_calibration: SelfCalibrationOption = True,
    tolerances: TolerancesOption = None,
    symmetry: SymmetryOption = None,
    accept: AcceptOption = None,
    unit: UnitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the currents that best null the field: short for `shim --goal zero`. It drives no coil."""
    import magmapper as mm

    readings = data.read()
    fitting = fitting_options(readings, None, self_calibration, tolerances, symmetry, None, accept)
    show_shim(mm.shim(readings, "zero", region=region, **fitting), unit, as_json)
