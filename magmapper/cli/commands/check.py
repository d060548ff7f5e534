"""`magmapper check`."""

from dataclasses import asdict

import typer

from magmapper.cli.console import JsonOption, print_json
from magmapper.cli.data_options import Data, reads_data

app = typer.Typer()


@app.command()
@reads_data()
def check(data: Data, as_json: JsonOption = False) -> None:
    """Look for faults in a scan or table.

    These are wrong axes, lag, drift, probe flaws, wild readings and sources inside the volume.
    The exit status is 1 if there is a fault that the fit cannot correct.
    """
    import magmapper as mm

    readings = data.read()
    findings = mm.check(readings)
    has_fault = any(finding.severity == "fault" for finding in findings)
    if as_json:
        print_json(
            {"findings": [asdict(finding) for finding in findings], "simulated": readings.context.simulated}
        )
    else:
        for finding in findings:
            print(f"{finding.severity.capitalize()} ({finding.kind}): {finding.message}")
        verdict = "cannot be fitted as they are" if has_fault else "have no fault that the fit cannot correct"
        print(f"The {len(readings)}{' SIMULATED' * readings.context.simulated} readings {verdict}.")
    raise typer.Exit(int(has_fault))
