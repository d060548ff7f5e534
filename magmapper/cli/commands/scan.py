from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from magmapper.cli.console import JsonOption, note, print_json
from magmapper.cli.rig_options import SpeedOption
from magmapper.errors import InputError

app = typer.Typer()


@app.command()
def scan(
    plan: Annotated[Path, typer.Argument(metavar="PLAN.yaml", help="`magmapper init` writes one.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="SCAN.h5", help="By default PLAN.h5, beside the plan."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the limits, and predict the duration and the error.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Measure what a stored scan still lacks.")] = False,
    retake: Annotated[
        str | None, typer.Option(metavar="POINTS", help="Measure these points again, such as 4,17,20-25.")
    ] = None,
    speed: SpeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the points of a plan into a scan file."""
    from magmapper.acquire.faults import RigBusy
    from magmapper.acquire.file_info import file_info
    from magmapper.acquire.running.agenda import point_numbers
    from magmapper.acquire.scanning import Scan
    from magmapper.cli.scan_progress import run_in_terminal

    job = Scan(
        plan, output, resume=resume, retake=() if retake is None else point_numbers(retake), speed=speed
    )
    if dry_run:
        from magmapper.acquire.plans.forecast import forecast

        expected = forecast(job.prepared, job.agenda)
        if as_json:
            print_json(asdict(expected))
        else:
            print(f"{plan} is within the limits of its rig. Nothing was moved.", *expected.lines(), sep="\n")
        try:
            job.check_output()
        except (InputError, RigBusy) as refusal:
            note(f"Note: {refusal}")
        return
    _, last_words = run_in_terminal(job)
    if as_json:
        print_json(file_info(job.output).facts)
    else:
        print(last_words)
        if job.record.legs:
            note("`magmapper reconstruct` tests the moving readings against the still ones.")
    if (target := job.record.header["target"]) and not target["met"]:
        raise typer.Exit(1)
