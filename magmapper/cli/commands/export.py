"""`magmapper export`."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from magmapper.cli.console import JsonOption, print_json
from magmapper.cli.output_options import OverwriteOption
from magmapper.cli.result_options import FileUnitOption
from magmapper.cli.spelling import advised
from magmapper.errors import InputError
from magmapper.files.exports.formats import FORMATS

app = typer.Typer()


@app.command()
def export(
    map_file: Annotated[Path, typer.Argument(metavar="MAP.h5", help="A map from `reconstruct`.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write.")],
    format_name: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help=f"{', '.join(FORMATS)}. Default: by OUT's suffix."),
    ] = None,
    step_mm: Annotated[
        str | None,
        typer.Option(metavar="N[,N,N]", help="The grid's step. Default: 40 cells along the longest side."),
    ] = None,
    shape: Annotated[
        str | None, typer.Option(metavar="N[,N,N]", help="Nodes per axis, instead of a step.")
    ] = None,
    region: Annotated[
        str | None,
        typer.Option(
            metavar="SHAPE", help="Only this part, as in x=-9:9,z=10:40. For multipoles a sphere, as in r=9."
        ),
    ] = None,
    errors: Annotated[bool, typer.Option(help="Write error bars where the format allows.")] = True,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Fill the nodes that the map does not cover.")
    ] = False,
    order: Annotated[
        int | None, typer.Option(metavar="N", help="The highest multipole degree. Default: 8.")
    ] = None,
    unit: FileUnitOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a map as a grid or multipoles, for another program."""
    from magmapper.files.outputs import Content, require_output
    from magmapper.maps import exporting
    from magmapper.maps.field_map import load_map

    field_map = load_map(map_file)
    source = field_map.readings.context.source
    require_output(output, Content.EXPORT, inputs=[map_file], source=source, overwrite=overwrite)
    written = exporting.export(
        field_map,
        output,
        format_name,
        step_mm=_numbers(step_mm, "--step-mm"),
        shape=_numbers(shape, "--shape"),
        region=region,
        errors=errors,
        extrapolate=extrapolate,
        order=order,
        unit=unit,
        overwrite=overwrite,
    )
    if as_json:
        remedies = [dict(remedy) for remedy in written.remedies]
        print_json(asdict(written) | {"path": str(written.path), "remedies": remedies})
    else:
        print("\n".join(written.lines))
        if written.remedies:
            print(advised("", written.remedies).strip())


def _numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in re.split(r"[,x×\s]+", text.strip())]
    except ValueError:
        raise InputError(f"{option} must be one number, or three joined by commas, not {text}.") from None
