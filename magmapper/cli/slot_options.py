"""The options of `shim --slots`."""

from pathlib import Path
from typing import Annotated, Any

import typer

Slots = Annotated[
    str | None,
    typer.Option(
        metavar="SLOTS.csv|RINGS",
        help="Place shim magnets in these slots: a table, or such as "
        "radius=138,count=48,z=-150:150:13,moment=0.22,along=radial.",
    ),
]
States = Annotated[
    str | None,
    typer.Option(metavar="-1,0,1", help="What may multiply a slot's moment: reversed, empty, sizes."),
]
Turn = Annotated[str | None, typer.Option(metavar="x|y|z", help="Pieces can be turned about this axis.")]
Steps = Annotated[int | None, typer.Option(metavar="N", help="With --turn, the angles in a whole turn.")]
MostPieces = Annotated[int | None, typer.Option(metavar="N", help="Use no more pieces than this.")]
Piece = Annotated[
    str | None,
    typer.Option(metavar="SHAPE", help="cube=6, cuboid=6x6x3 or cylinder=6x3, in mm. By default a dipole."),
]
ScatterPercent = Annotated[
    float | None, typer.Option(metavar="N", help="Of the pieces' strength. By default 1.")
]
ScatterDeg = Annotated[
    float | None, typer.Option(metavar="N", help="Of the pieces' direction. By default 1.")
]
Placed = Annotated[
    Path | None,
    typer.Option(metavar="FILE.csv", help="For a second round: the placement that is in the magnet."),
]
Before = Annotated[
    Path | None,
    typer.Option(
        metavar="MAP.h5", help="With --placed, the map without pieces, to find any that are backwards."
    ),
]
Placement = Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Save what goes in each slot.")]


def given(**options: Any) -> dict[str, Any]:
    """Without those that were left out."""
    return {name: value for name, value in options.items() if value is not None}
