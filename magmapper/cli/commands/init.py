from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Made if it does not exist.")] = Path(),
    flawed: Annotated[
        bool, typer.Option("--flawed", help="Give the simulated rig a flawed probe and a drifting field.")
    ] = False,
) -> None:
    """Write a commented plan and rig file to edit."""
    from magmapper.acquire.presets import write_starter_files

    plan, rig = write_starter_files(folder, flawed=flawed)
    print(f"Wrote {plan} and {rig}. The rig is simulated until you edit it.")
    print(f"Next: magmapper scan {plan}")
