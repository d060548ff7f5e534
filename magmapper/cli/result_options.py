"""What the commands that print an analysis share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from magmapper.cli.console import note, print_json

if TYPE_CHECKING:
    from magmapper.analysis.results import Result
    from magmapper.maps.field_map import FieldMap


def _known_unit(unit: str | None) -> str | None:
    """So that a slip is found before any long work."""
    if unit is not None:
        from magmapper.physics.units import named_unit

        named_unit(unit)
    return unit


UnitOption = Annotated[
    str | None,
    typer.Option(
        "--unit",
        metavar="UNIT",
        callback=_known_unit,
        help="Show fields in `gauss`, or in one unit such as mT or G. By default nT, µT, mT or T, by size.",
    ),
]
VerboseOption = Annotated[bool, typer.Option("--verbose", "-v", help="Print the details too.")]
FileUnitOption = Annotated[
    str | None,
    typer.Option(
        "--unit",
        metavar="UNIT",
        callback=_known_unit,
        help="Write a CSV table's fields in nT, mT, T, mG, G or kG, not in uT. The header names the unit.",
    ),
]


def _usable_report(path: Path | None) -> Path | None:
    if path is not None:
        from magmapper.report.page import require_report_path

        require_report_path(path)
    return path


ReportOption = Annotated[
    Path | None,
    typer.Option(
        "--report",
        metavar="REPORT.html",
        callback=_usable_report,
        help="Also write the map's report, with this in it.",
    ),
]
RegionOption = Annotated[
    str | None,
    typer.Option(
        "--region",
        metavar="LIMITS",
        help="Such as x=-20:20,y=-20:20,z=0:40, or r=30. By default the whole volume.",
    ),
]
ComponentOption = Annotated[
    str | None,
    typer.Option(
        "--component",
        metavar="strength|x|y|z",
        help="|B| or one component. By default |B|, unless one component alone was measured.",
    ),
]


def add_to_report(
    result: "Result", field_map: "FieldMap", map_path: Path | None, report: Path | None, unit: str | None
) -> None:
    """Write the map's report with `result` in it, if one is wanted."""
    if report is not None:
        from magmapper.report.page import write_report

        write_report(field_map, report, map_path=map_path, unit=unit, results=[result])
        note(f"Wrote {report}")


def show(result: "Result", unit: str | None, as_json: bool, verbose: bool = True) -> None:
    """Print the result's tables, or its JSON form."""
    if as_json:
        print_json(result.to_json())
    else:
        print("\n".join(result.lines(unit, verbose=verbose)))
        if not verbose and result.details(unit):
            note("--verbose gives the rest.")
