import typer

from magmapper.cli.console import JsonOption, print_json
from magmapper.cli.data_options import Data, reads_data

app = typer.Typer()


@app.command()
@reads_data("FILE", "A scan (finished, running or killed), a map, a calibration file or a table.")
def info(data: Data, as_json: JsonOption = False) -> None:
    """Say what a file holds."""
    from magmapper.acquire.file_info import file_info

    described = file_info(data.path, **data.options)
    if as_json:
        print_json(described.facts)
    else:
        print("\n".join(described.lines))
