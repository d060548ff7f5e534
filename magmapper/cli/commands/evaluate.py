"""`magmapper evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from magmapper.cli.console import note
from magmapper.cli.data_options import POINT_OPTIONS, Data, reads_data
from magmapper.cli.output_options import OverwriteOption
from magmapper.cli.result_options import FileUnitOption
from magmapper.errors import InputError

app = typer.Typer()

NOT_TABLES = (".h5", ".hdf5", ".nxs", ".vti", ".xlsx", ".xls", ".json", ".yaml", ".yml", ".html")


@app.command()
@reads_data("POINTS.csv", "A table of positions: x_mm, y_mm, z_mm.", only=POINT_OPTIONS)
def evaluate(
    map_path: Annotated[Path, typer.Argument(metavar="MAP.h5", help="A map from `reconstruct`.")],
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.csv", help="The table to write.")],
    as_probe: Annotated[
        bool,
        typer.Option(
            "--as-probe",
            help="Give what the fitted probe would read. POINTS may then be any data file, whose probe, "
            "angle and time are used row for row.",
        ),
    ] = False,
    with_noise: Annotated[
        bool, typer.Option("--with-noise", help="With --as-probe: count a reading's own noise in the sigmas.")
    ] = False,
    extrapolate: Annotated[bool, typer.Option("--extrapolate", help="Allow points outside the map.")] = False,
    unit: FileUnitOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a map's field and error bars at given points."""
    from magmapper.analysis.summary_text import finding_line
    from magmapper.files.outputs import Content, require_output
    from magmapper.files.tables.writing import write_table
    from magmapper.fit.checks.findings import Finding
    from magmapper.maps.evaluation import as_probe_at, field_at
    from magmapper.maps.field_map import load_map

    if output.suffix.casefold() in NOT_TABLES:
        raise InputError(f"The output is a CSV table, so its name should end in .csv, unlike {output}.")
    if with_noise and not as_probe:
        raise InputError("--with-noise goes with --as-probe: the field itself has no noise.")
    field_map = load_map(map_path)
    source = field_map.readings.context.source
    require_output(output, Content.EXPORT, inputs=[map_path, *data.paths], source=source, overwrite=overwrite)
    points = data.read_points(source=source)
    if as_probe:
        values = as_probe_at(field_map, points, extrapolate=extrapolate, with_noise=with_noise)
    else:
        values = field_at(field_map, points.positions_mm, extrapolate=extrapolate)
    write_table(
        output,
        points.positions_mm,
        values.field_uT,
        values.sigma_uT,
        points.t_s if as_probe else None,
        strength_uT=values.strength_uT,
        unit=unit or "uT",
        computed=True,
        overwrite=overwrite,
    )
    for finding in map(Finding.from_json, field_map.summary.get("findings", [])):
        if finding.severity != "info":
            note(finding_line(finding, None))
    if as_probe and field_map.has_std:
        included = "include" if with_noise else "leave out"
        note(f"The sigmas {included} a reading's own noise{'.' if with_noise else '; --with-noise adds it.'}")
    origin = " of a SIMULATED field" if field_map.simulated else ""
    note(f"Wrote {len(points.positions_mm)} points{origin} to {output}")
