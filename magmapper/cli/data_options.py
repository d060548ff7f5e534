"""The DATA argument with its options, once for every command that reads a scan or table.

@app.command()
@reads_data()
def check(data: Data, as_json: JsonOption = False) -> None:
    readings = data.read()
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import Field, dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from magmapper.cli.console import note
from magmapper.cli.spelling import flag
from magmapper.files.tables.options import ReadOptions

if TYPE_CHECKING:
    from magmapper.files.data import Points
    from magmapper.physics.readings import Readings

Command = Callable[..., None]

_TEXT_OPTIONS = ("columns", "decimal", "encoding", "sheet", "skip_bad_rows")
POINT_OPTIONS = (
    *_TEXT_OPTIONS,
    *("length_unit", "field_unit", "angle_unit", "fixed_mm", "relative_moves"),
    *("time_unit", "time_from_rows", "date_order", "clock"),
)
VECTOR_OPTIONS = (*_TEXT_OPTIONS, "field_unit")


@dataclass(frozen=True)
class Data:
    """Files and how to read them. Each way of reading prints what it took on standard error."""

    path: Path
    options: dict[str, Any]
    more_paths: tuple[Path, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return [self.path, *self.more_paths]

    def read(self) -> "Readings":
        from magmapper.files.data import read

        tell_how_read(readings := read(self.paths, **self.options))
        return readings

    def read_points(self, source: Mapping[str, Any]) -> "Points":
        from magmapper.files.data import read_points

        points = read_points(self.path, source=source, **self.options)
        _tell(points.summary, points.notes)
        return points


def reads_data(
    metavar: str = "DATA...",
    meaning: str = "Scans, tables or exported grids. Several are the runs of one measurement.",
    only: Collection[str] | None = None,
) -> Callable[[Command], Command]:
    """Turn a command's parameter `data` into an argument and its options: all of them, or `only` these.

    A `metavar` that ends in ... takes several files.
    """
    options = [option for option in fields(ReadOptions) if only is None or option.name in only]
    described = typer.Argument(metavar=metavar, help=meaning, show_default=False)
    argument = Annotated[list[Path], described] if metavar.endswith("...") else Annotated[Path, described]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(data: Path | list[Path], **values: Any) -> None:
            given = {option.name: values.pop(option.name) for option in options}
            paths = [data] if isinstance(data, Path) else data
            command(data=Data(paths[0], given, tuple(paths[1:])), **values)

        parameters = [
            own.replace(kind=own.KEYWORD_ONLY)
            if own.name != "data"
            else own.replace(kind=own.KEYWORD_ONLY, annotation=argument)
            for own in inspect.signature(command).parameters.values()
        ] + [_parameter(option) for option in options]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameter(option: Field[Any]) -> inspect.Parameter:
    kind, default = (list[Path] | None, None) if option.default == () else (option.type, option.default)
    described = typer.Option(
        flag(option.name),
        metavar=option.metadata["metavar"],
        help=option.metadata["help"],
        show_default=False,
    )
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, described]
    )


def tell_how_read(readings: "Readings") -> None:
    from magmapper.files.sources import summary_of

    _tell(summary_of(readings), readings.context.notes)


def _tell(summary: str, notes: Collection[str]) -> None:
    note(summary)
    for text in notes:
        note(f"Note: {text}")
