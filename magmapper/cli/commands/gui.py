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
    """Open the window, to run the rig, scan, fit and see maps."""
    from magmapper.gui.launch import launch

    raise typer.Exit(launch(file))
