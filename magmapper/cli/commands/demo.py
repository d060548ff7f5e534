"""`magmapper demo`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where the results go.")] = Path(
        "magmapper-demo"
    ),
) -> None:
    """Scan a simulated rig, fit it three ways, and report."""
    from magmapper.studies.demo import run_demo

    run_demo(folder, lambda line: print(line, flush=True))
