"""`magmapper compare`."""

from pathlib import Path
from typing import Annotated

import typer

from magmapper.cli.console import JsonOption, note, print_json

app = typer.Typer()


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(metavar="MAP.h5", help="Map 1.")],
    second: Annotated[
        Path, typer.Argument(metavar="OTHER.h5", help="Map 2, from which map 1 is subtracted.")
    ],
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Also save slices of the difference.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Give the difference of two maps, against their error bars."""
    import magmapper as mm

    comparison = mm.compare(mm.load_map(first), mm.load_map(second))
    if picture is not None:
        from magmapper.report.pictures import save_picture

        save_picture(comparison.difference, picture)
        note(f"Wrote {picture}")
    if as_json:
        print_json(comparison.summary)
    else:
        print("\n".join(comparison.lines()))
