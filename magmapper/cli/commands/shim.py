"""`magmapper shim`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from magmapper.cli import slot_options
from magmapper.cli.console import JsonOption, note
from magmapper.cli.data_options import Data, reads_data
from magmapper.cli.fit_options import AcceptOption, SymmetryOption, TolerancesOption, named_numbers
from magmapper.cli.output_options import OverwriteOption
from magmapper.cli.result_options import (
    RegionOption,
    ReportOption,
    UnitOption,
    VerboseOption,
    add_to_report,
    show,
)
from magmapper.cli.rig_options import SpeedOption, guided_rig
from magmapper.cli.shim_options import (
    READING_OPTIONS,
    DirectionOption,
    HoldoutOption,
    SelfCalibrationOption,
    fitting_options,
    load_coil_maps,
    numbers,
    parse_limits,
    show_shim,
)
from magmapper.cli.spelling import flag
from magmapper.errors import InputError

if TYPE_CHECKING:
    from magmapper.acquire.rigs.rig_file import RigSetup
    from magmapper.acquire.scanning import Scan
    from magmapper.physics.readings import Readings

app = typer.Typer()


@app.command()
@reads_data(
    "DATA...",
    "A scan or table with several coil settings; with --coil or --slots, a map.",
    only=READING_OPTIONS,
)
def shim(
    data: Data,
    goal: Annotated[str, typer.Option(metavar="NAME", help="zero, uniform or gradient.")] = "uniform",
    region: RegionOption = None,
    hold: Annotated[
        list[str] | None, typer.Option(metavar="COIL=AMPERES", help="Keep this current. May be repeated.")
    ] = None,
    limits: Annotated[
        list[str] | None,
        typer.Option(
            "--limits-A", "--limits-a", metavar="COIL=MOST|LOW:HIGH", help="Narrow a coil's limits."
        ),
    ] = None,
    rig: Annotated[
        str | None,
        typer.Option(metavar="RIG.yaml", help="Whose supplies set the limits. By default the scan's."),
    ] = None,
    coil: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COIL=MAP.h5[@AMPERES]", help="The map with this coil changed. Once for each coil."
        ),
    ] = None,
    field_uT: Annotated[
        tuple[float, float, float] | None,
        typer.Option(
            "--field-uT", "--field-ut", metavar="BX BY BZ", help="The field wanted. By default any."
        ),
    ] = None,
    gradient: Annotated[
        str | None,
        typer.Option(
            "--gradient-uT-per-mm",
            "--gradient-ut-per-mm",
            metavar="G[,G,G]",
            help="∂Bz/∂z of a gradient that is round about z, or the diagonal, or all nine.",
        ),
    ] = None,
    component: Annotated[
        str | None, typer.Option(metavar="strength|x|y|z", help="Count only this, not the whole vector.")
    ] = None,
    apply: Annotated[
        Path | None,
        typer.Option(
            metavar="PLAN.yaml", help="Drive the coils, measure this plan's points again, and refine."
        ),
    ] = None,
    rounds: Annotated[int, typer.Option(metavar="N", help="With --apply, measure at most so often.")] = 3,
    keep_on_s: Annotated[
        float,
        typer.Option(min=0, metavar="N", help="With --apply, then hold the currents so long, or `inf`."),
    ] = 0.0,
    resume: Annotated[
        bool, typer.Option("--resume", help="With --apply, first carry on the last round.")
    ] = False,
    speed: SpeedOption = None,
    slots: slot_options.Slots = None,
    states: slot_options.States = None,
    turn: slot_options.Turn = None,
    steps: slot_options.Steps = None,
    most_pieces: slot_options.MostPieces = None,
    piece: slot_options.Piece = None,
    scatter_percent: slot_options.ScatterPercent = None,
    scatter_deg: slot_options.ScatterDeg = None,
    placed: slot_options.Placed = None,
    before: slot_options.Before = None,
    placement: slot_options.Placement = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE.h5", help="Save the predicted map. With --apply, name the scans."
        ),
    ] = None,
    report: ReportOption = None,
    overwrite: OverwriteOption = False,
    holdout: HoldoutOption = None,
    self_calibration: SelfCalibrationOption = True,
    tolerances: TolerancesOption = None,
    symmetry: SymmetryOption = None,
    direction: DirectionOption = None,
    accept: AcceptOption = None,
    unit: UnitOption = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
) -> None:
    """Find the currents for a field, or with --slots place shim magnets. Only --apply drives any coil."""
    import magmapper as mm
    from magmapper.acquire.plans.plan_file import load_plan
    from magmapper.files.outputs import Content, content_of, require_output

    trays = slot_options.given(
        slots=slots, states=states, turn=turn, steps=steps, most_pieces=most_pieces, piece=piece,
        scatter_percent=scatter_percent, scatter_deg=scatter_deg, placed=placed, before=before,
    )  # fmt: skip
    fitting = holdout, self_calibration, tolerances, symmetry, direction, accept
    if slots is not None:
        if any(
            [goal != "uniform", hold, limits, rig, coil, field_uT, gradient, apply, output, keep_on_s, resume]
        ):
            raise InputError(
                "--slots makes a field uniform with magnets. It takes no options of coils or goals, nor -o."
            )
        if placement is not None:
            inputs = [
                *data.paths,
                *(Path(one) for one in (slots, placed, before) if one and "=" not in str(one)),
            ]
            require_output(placement, Content.PLACEMENT, inputs=inputs, overwrite=overwrite)
        if is_map := content_of(data.path) is Content.MAP and not data.more_paths:
            field_map = mm.load_map(data.path)
            if stray := fitting_options(field_map, *fitting):
                raise InputError(f"{data.path} is fitted already, so {flag(min(stray))} cannot change it.")
        else:
            readings = data.read()
            field_map = mm.reconstruct(readings, **fitting_options(readings, *fitting))
        found = mm.shim_slots(field_map, region=region, component=component, **trays)
        if placement is not None:
            found.save(placement, overwrite=overwrite)
            note(f"Wrote {placement}")
        add_to_report(found, field_map, data.path if is_map else None, report, unit)
        show(found, unit, as_json, verbose or not (placement or report))
        return
    if trays or placement:
        raise InputError(f"{flag(min(trays, default='placement'))} is for --slots.")
    if apply is None and (keep_on_s or speed or resume):
        raise InputError("--keep-on-s, --resume and --speed are for --apply.")
    if apply is not None and rig:
        raise InputError("With --apply the plan names the rig: leave out --rig.")
    if coil and data.more_paths:
        raise InputError("With --coil, give one map of the background.")
    if output is not None and apply is None:
        require_output(output, Content.MAP, inputs=data.paths, overwrite=overwrite)
    plan = None if apply is None else load_plan(apply)
    setup = plan.load_rig() if plan else None
    given = mm.load_map(data.path) if coil else data.read()
    best = mm.shim(
        given,
        goal,
        coils=load_coil_maps(coil or []),
        region=region,
        hold=named_numbers(",".join(hold), "--hold") if hold else None,
        limits_A=parse_limits(limits or []),
        rig=setup or rig,
        field_uT=field_uT,
        gradient_uT_per_mm=None if gradient is None else numbers(gradient, ",", "--gradient-uT-per-mm"),
        component=component,
        **fitting_options(given, *fitting),
    )
    if output is not None and not plan:
        best.field_map.save(output, overwrite=overwrite)
        note(f"Wrote {output}")
    if plan:
        best = mm.refine_shim(
            best,
            plan,
            output,
            rounds=rounds,
            speed=speed,
            resume=resume,
            run=_run_with_progress,
            accept=accept or (),
        )
    if report is not None:
        # Separate maps predict no map of their own, and after --apply the last one measured says more.
        fields = best.problem.fields
        add_to_report(best, best.field_map if fields.joint else fields.base.field_map, None, report, unit)
    show_shim(best, unit, as_json)
    if setup and keep_on_s:
        _keep_on(setup, best.currents_A, keep_on_s, speed)


def _run_with_progress(job: "Scan") -> "Readings":
    from magmapper.cli.scan_progress import run_in_terminal

    readings, last_words = run_in_terminal(job)
    note(last_words)
    return readings


def _keep_on(setup: "RigSetup", currents_A: dict[str, float], seconds: float, speed: float | None) -> None:
    from magmapper.acquire.field_control import hold_currents

    is_endless = seconds == float("inf")
    with guided_rig(setup, speed or (1.0 if setup.simulated and is_endless else None)) as (opened, _):
        note("Holding these currents. Ctrl-C ramps the coils down.")
        hold_currents(opened, currents_A, seconds)
    note("The coils are off.")
