"""`magmapper gui`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def gui(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A scan, map, table, plan or rig file to open.")
    ] = None,
) -> None:
    """Open the operator's window: run the rig, scan, fit and look at maps."""
    from magmapper.gui.launch import launch

    raise typer.Exit(launch(file))
