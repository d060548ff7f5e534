import typer

from magmapper.cli.console import JsonOption, print_json
from magmapper.cli.data_options import Data, reads_data
from magmapper.errors import InputError

app = typer.Typer()


@app.command()
@reads_data(
    "FILE...",
    "A scan (finished, running or killed), a map, a calibration file or a table. "
    "Several scans or tables are joined, as for a fit.",
)
def info(data: Data, as_json: JsonOption = False) -> None:
    """Say what a file holds."""
    from magmapper.acquire.file_info import NoCalibration, file_info, joined_info

    try:
        described = (
            joined_info(data.paths, **data.options)
            if data.more_paths
            else file_info(data.path, **data.options)
        )
    except NoCalibration as error:
        advice = "To check a plan, run `magmapper scan PLAN --dry-run`; for a rig, `magmapper doctor RIG`."
        raise InputError(f"{error} {advice}") from None
    if as_json:
        print_json(described.facts)
    else:
        for line in described.lines:
            resumable = described.can_resume and line.startswith("Status:")
            print(f"{line}; carry on with --resume" if resumable else line)
