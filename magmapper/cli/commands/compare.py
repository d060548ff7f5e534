"""`magmapper compare`."""

from pathlib import Path
from typing import Annotated

import typer

from magmapper.cli.console import JsonOption, note
from magmapper.cli.data_options import Data, reads_data, tell_how_read
from magmapper.cli.fit_options import named_numbers
from magmapper.cli.output_options import OverwriteOption
from magmapper.cli.result_options import ReportOption, UnitOption, add_to_report, show

app = typer.Typer()


@app.command()
@reads_data("OTHER", "Another map, a field solver's table, or a YAML file of coils.")
def compare(
    first: Annotated[Path, typer.Argument(metavar="MAP.h5", help="A map from `magmapper reconstruct`.")],
    data: Data,
    align: Annotated[
        bool, typer.Option("--align", help="Fit the shift, rotation and scale that bring OTHER closest.")
    ] = False,
    background: Annotated[
        bool,
        typer.Option("--background", help="With --align, also fit a uniform field, such as the Earth's."),
    ] = False,
    currents: Annotated[
        str | None,
        typer.Option(
            "--currents-A", "--currents-a", metavar="x=1,y=0.5", help="For coils. By default the map's."
        ),
    ] = None,
    component: Annotated[
        str | None,
        typer.Option(metavar="strength|x|y|z", help="Compare only this. By default all that both measured."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MAP.h5", help="Also save the difference as a map."),
    ] = None,
    overwrite: OverwriteOption = False,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Also save slices of the difference.")
    ] = None,
    report: ReportOption = None,
    unit: UnitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Hold a map against another, or against its design, and say whether they agree."""
    import magmapper as mm
    from magmapper.files.outputs import Content, require_output

    if output is not None:
        require_output(output, Content.MAP, inputs=[first, data.path], overwrite=overwrite)
    if picture is not None:
        from magmapper.report.figures import require_picture_path

        require_picture_path(picture)
    measured = mm.load_map(first)
    currents_A = None if currents is None else named_numbers(currents, "--currents-A")
    other = mm.load_model(data.path, currents_A=currents_A, measured=measured, **data.options)
    if isinstance(other, mm.Readings):
        tell_how_read(other)
    comparison = mm.compare(measured, other, align=align, background=background, component=component)
    if output is not None:
        comparison.to_map().save(output, overwrite=overwrite)
        note(f"Wrote {output}")
    if picture is not None:
        from magmapper.report.pictures import save_picture

        save_picture(comparison.difference, picture, unit=unit)
        note(f"Wrote {picture}")
    add_to_report(comparison, measured, first, report, unit)
    show(comparison, unit, as_json)
