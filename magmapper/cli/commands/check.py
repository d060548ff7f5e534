"""`magmapper check`."""

import typer

from magmapper.cli.console import JsonOption, print_json
from magmapper.cli.data_options import Data, reads_data
from magmapper.cli.fit_options import SymmetryOption, findings_json
from magmapper.cli.spelling import advised

app = typer.Typer()


@app.command()
@reads_data()
def check(data: Data, symmetry: SymmetryOption = None, as_json: JsonOption = False) -> None:
    """Look for faults in a scan or table.

    These are wrong axes or units, lag, drift, probe flaws, outliers and a field that no fit follows.
    The exit status is 1 if there is a fault that the fit cannot correct.
    """
    import magmapper as mm

    readings = data.read()
    findings = mm.check(readings, symmetry=symmetry or ())
    has_fault = any(finding.severity == "fault" for finding in findings)
    if as_json:
        print_json({"findings": findings_json(findings), "simulated": readings.context.simulated})
    else:
        verdict = "cannot be fitted as they are" if has_fault else "have no fault that the fit cannot correct"
        print(f"The {len(readings)}{' SIMULATED' if readings.context.simulated else ''} readings {verdict}.")
        for one in sorted(findings, key=lambda one: ("fault", "warning", "info").index(one.severity)):
            print(f"{one.severity.capitalize()} ({one.kind}): {advised(one.message, one.remedies)}")
    raise typer.Exit(int(has_fault))
