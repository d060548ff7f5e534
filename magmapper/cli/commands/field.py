import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from magmapper.cli.console import note, plain, unfiltered
from magmapper.cli.rig_options import AtOption, RigArgument, SpeedOption, guided_rig

if TYPE_CHECKING:
    from magmapper.acquire.field_control import FieldState

app = typer.Typer()

LOG_EVERY_S = 60.0
OFF_TARGET = "  off target"


@app.command()
def field(
    rig: RigArgument,
    center_uT: Annotated[
        tuple[float, float, float],
        typer.Option("--center-uT", "--center-ut", metavar="BX BY BZ", help="The field. 0 0 0 nulls it."),
    ],
    at_mm: AtOption = (0.0, 0.0, 0.0),
    seconds: Annotated[float | None, typer.Option(min=0, help="Hold this long, not until Ctrl-C.")] = None,
    fixed_currents: Annotated[
        bool, typer.Option("--fixed-currents", help="Once the field is set, do not trim it against drift.")
    ] = False,
    speed: SpeedOption = None,
) -> None:
    """Set or null the field, and hold it until Ctrl-C. The coils are then ramped down."""
    from drivers.clock import SimulatedClock
    from magmapper.acquire.field_control import hold_field, set_field
    from magmapper.acquire.rigs.rig_file import load_rig

    with guided_rig(load_rig(rig), speed) as (opened, _):
        state = set_field(opened, center_uT, at_mm)
        label = "SIMULATED  " if opened.setup.simulated else ""
        print(f"{label}Set to within {state.tolerance_uT.max():.2g} µT: {_line(state)}", flush=True)
        if seconds is None:
            note("Holding. Ctrl-C ramps the coils down.")
            if isinstance(opened.clock, SimulatedClock):
                opened.clock.speed = speed or 1.0
        _show(hold_field(opened, state, seconds, regulate=not fixed_currents), opened.clock.now, label)
    note("The coils are off.")


def _show(states: Iterable["FieldState"], now: Callable[[], float], label: str) -> None:
    """A line that rewrites itself on a terminal; in a log, one a minute."""
    start, logged, live = now(), now(), sys.stderr.isatty()
    try:
        for state in states:
            line = f"{label}{now() - start:6.0f} s  {_line(state)}{'' if state.on_target else OFF_TARGET}"
            if live:
                # Blanks wipe out the end of a longer line before it.
                blanks = " " * (len(OFF_TARGET) + 2) if state.on_target else ""
                print(f"\r{plain(line)}{blanks}", end="", file=unfiltered(sys.stderr), flush=True)
            elif now() - logged >= LOG_EVERY_S:
                note(line)
                logged = now()
    finally:
        if live:
            note("")


def _line(state: "FieldState") -> str:
    vector = ", ".join(f"{value:z.2f}" for value in state.field_uT)
    currents = ", ".join(f"{name} {value:z.4f}" for name, value in state.currents_A.items())
    return f"({vector}) µT at {currents} A"
