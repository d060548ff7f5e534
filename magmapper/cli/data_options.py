"""The DATA argument with its options, once for every command that reads a scan or table.

@app.command()
@reads_data()
def check(data: Data, as_json: JsonOption = False) -> None:
    readings = data.read()
"""

import inspect
from collections.abc import Callable, Collection
from dataclasses import Field, dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from magmapper.cli.console import note
from magmapper.files.tables.options import ReadOptions, flag

if TYPE_CHECKING:
    from magmapper.files.data import Points, Vectors
    from magmapper.physics.readings import Readings

Command = Callable[..., None]

_TEXT_OPTIONS = ("columns", "decimal", "encoding", "sheet", "skip_bad_rows")
POINT_OPTIONS = (*_TEXT_OPTIONS, "length_unit", "angle_unit", "time_unit", "date_order", "relative_moves")
VECTOR_OPTIONS = (*_TEXT_OPTIONS, "field_unit")


@dataclass(frozen=True)
class Data:
    """A file and how to read it. Each way of reading prints the reader's notes on standard error."""

    path: Path
    options: dict[str, Any]

    def read(self) -> "Readings":
        from magmapper.files.data import read

        readings = read(self.path, **self.options)
        _print_notes(readings.context.notes)
        return readings

    def read_points(self, started: str | None = None) -> "Points":
        from magmapper.files.data import read_points

        points = read_points(self.path, started=started, **self.options)
        _print_notes(points.notes)
        return points

    def read_vectors(self) -> "Vectors":
        from magmapper.files.data import read_vectors

        vectors = read_vectors(self.path, **self.options)
        _print_notes(vectors.notes)
        return vectors


def reads_data(
    metavar: str = "DATA",
    meaning: str = "A scan, a table or an exported grid.",
    only: Collection[str] | None = None,
    required: bool = True,
) -> Callable[[Command], Command]:
    """Turn a command's parameter `data` into an argument and its options: all of them, or `only` these.

    Unless `required`, the argument may be left out, and `data` is then None.
    """
    options = [option for option in fields(ReadOptions) if only is None or option.name in only]
    argument = Annotated[Path, typer.Argument(metavar=metavar, help=meaning, show_default=False)]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(data: Path | None, **values: Any) -> None:
            given = {option.name: values.pop(option.name) for option in options}
            command(data=None if data is None else Data(data, given), **values)

        parameters = [
            own.replace(kind=own.KEYWORD_ONLY)
            if own.name != "data"
            else own.replace(
                kind=own.KEYWORD_ONLY, annotation=argument, default=own.empty if required else None
            )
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


def _print_notes(notes: Collection[str]) -> None:
    for text in notes:
        note(f"Note: {text}")
