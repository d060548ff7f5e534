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

from magmapper.cli.answering import answering
from magmapper.cli.console import note
from magmapper.cli.spelling import as_option, flag
from magmapper.errors import MagmapperError
from magmapper.files.tables.options import OptionNeeded, ReadOptions, with_saved_answers

if TYPE_CHECKING:
    from magmapper.files.data import Points
    from magmapper.physics.readings import Readings

Command = Callable[..., None]

_TEXT_OPTIONS = ("columns", "decimal", "encoding", "sheet", "lines", "skip_bad_rows")
POINT_OPTIONS = (
    *_TEXT_OPTIONS,
    *("length_unit", "field_unit", "angle_unit", "fixed_mm", "relative_moves"),
    *("time_unit", "time_from_rows", "date_order", "clock"),
)
VECTOR_OPTIONS = (*_TEXT_OPTIONS, "field_unit")
_OWN_PARAMETERS = [
    inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[Path | None, typer.Option(flag(name), metavar="FILE.yaml", help=meaning)],
    )
    for name, meaning in {
        "answers": "Reading options that were saved. Those given here overrule them.",
        "save_answers": "Save the reading options and your answers, for like tables.",
    }.items()
] + [inspect.Parameter("typer_context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]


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
        def run(
            data: Path | list[Path],
            typer_context: typer.Context,
            answers: Path | None,
            save_answers: Path | None,
            **values: Any,
        ) -> None:
            given = {option.name: values.pop(option.name) for option in options}
            saved = with_saved_answers({**given, "answers": answers})
            given |= {name: value for name, value in saved.items() if name in given}
            paths = [data] if isinstance(data, Path) else data

            def attempt(reading: dict[str, Any]) -> None:
                command(data=Data(paths[0], reading, tuple(paths[1:])), **values)

            def is_about_data(error: MagmapperError) -> bool:
                """A command that has driven coils is never run again unasked."""
                return error.path in paths if isinstance(error, OptionNeeded) else not values.get("apply")

            answering(
                _saving(attempt, save_answers) if save_answers else attempt,
                given,
                typer_context,
                is_about_data,
            )

        parameters = [
            own.replace(kind=own.KEYWORD_ONLY)
            if own.name != "data"
            else own.replace(kind=own.KEYWORD_ONLY, annotation=argument)
            for own in inspect.signature(command).parameters.values()
        ] + [*map(_parameter, options), *_OWN_PARAMETERS]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _saving(attempt: Callable[[dict[str, Any]], None], path: Path) -> Callable[[dict[str, Any]], None]:
    """Only answers that worked are kept."""
    from magmapper.files.tables.answers import require_answers_path, save_answers

    require_answers_path(path)

    def attempt_and_save(options: dict[str, Any]) -> None:
        try:
            attempt(options)
        except typer.Exit as ending:
            if ending.exit_code:
                raise
        save_answers(path, options)
        note(f"Wrote {path}. For like tables, give {as_option('answers', path)}")

    return attempt_and_save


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
