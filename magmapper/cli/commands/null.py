"""`magmapper null`."""

from dataclasses import asdict
from typing import Annotated

import typer

from magmapper.cli.console import JsonOption, print_json
from magmapper.cli.data_options import Data, reads_data
from magmapper.cli.fit_options import AcceptOption

app = typer.Typer()


@app.command()
@reads_data("SCAN", "A scan with the coils off and each coil alone.", only=("calibration",))
def null(
    data: Data,
    region: Annotated[
        str | None,
        typer.Option(
            metavar="LIMITS", help="Such as x=-20:20,y=-20:20,z=0:40, or r=30. By default the whole volume."
        ),
    ] = None,
    accept: AcceptOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the currents that best null the field over a region. It drives no coil."""
    import magmapper as mm
    from magmapper.files.tables.regions import parse_region
    from magmapper.fit.selecting import volume_of

    readings = data.read()
    within = None if region is None else parse_region(region, volume_of(readings).bounds_mm)
    best = mm.coil_maps(readings, accept=accept or ()).nulling(within)
    if as_json:
        print_json({**asdict(best), "simulated": readings.context.simulated})
        return
    print(
        f"currents_A: {{{', '.join(f'{name}: {current:.5f}' for name, current in best.currents_A.items())}}}"
    )
    field = "SIMULATED field" if readings.context.simulated else "field"
    print(f"These leave a {field} of {best.remaining_uT:.3g} µT rms, known to {best.std_uT:.2g} µT.")
