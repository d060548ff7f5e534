import sys
from typing import TYPE_CHECKING, Annotated

import typer

from magmapper.cli.console import note
from magmapper.cli.rig_options import AtOption, RigArgument, SpeedOption

if TYPE_CHECKING:
    from magmapper.acquire.field_control import FieldState

app = typer.Typer()

LOG_EVERY_S = 60.0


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
    from magmapper.acquire.rig import open_rig

    with open_rig(rig, speed, note) as opened:
        state = set_field(opened, center_uT, at_mm)
        label = "SIMULATED  " * opened.setup.simulated
        print(f"{label}Set to within {state.tolerance_uT.max():.2g} µT: {_line(state)}", flush=True)
        if seconds is None:
            note("Holding. Ctrl-C ramps the coils down.")
            if isinstance(opened.clock, SimulatedClock):
                opened.clock.speed = speed or 1.0
        start = logged = opened.clock.now()
        was_on_target, live = True, sys.stderr.isatty()
        for state in hold_field(opened, state, seconds, regulate=not fixed_currents):  # noqa: B020
            now = opened.clock.now()
            line = f"{label}{now - start:6.0f} s  {_line(state)}{'' if state.on_target else '  OFF TARGET'}"
            if live:
                print(f"{line}            ", end="\r", file=sys.stderr, flush=True)
            elif now - logged >= LOG_EVERY_S or state.on_target != was_on_target:
                note(line)
                logged, was_on_target = now, state.on_target
    note("\n" * live + "The coils are off.")


def _line(state: "FieldState") -> str:
    vector = ", ".join(f"{value:z.2f}" for value in state.field_uT)
    currents = ", ".join(f"{name} {value:z.4f}" for name, value in state.currents_A.items())
    return f"({vector}) µT at {currents} A"
