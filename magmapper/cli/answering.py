"""What a file leaves open: asked in a terminal, and in a script printed as one command with gaps."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, zip_longest
from typing import Any

import typer

from magmapper.cli.console import complain, note
from magmapper.cli.spelling import advised, as_option
from magmapper.errors import InputError, MagmapperError
from magmapper.files.tables.options import OptionNeeded, Preview, Question
from magmapper.files.tables.questions import answered
from magmapper.remedies import Remedy
from magmapper.shell import quoted

Options = dict[str, Any]
_CHANGE_THE_TABLE = ("sheet", "encoding", "lines")
_ROWS, _COLUMNS, _CELL, _WIDTH = 4, 40, 24, 100


def is_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def answering(
    attempt: Callable[[Options], None],
    options: Options,
    context: typer.Context,
    is_about_data: Callable[[MagmapperError], bool],
) -> None:
    """Run `attempt` again and again with more options, for as long as the user can mend what it raises."""
    given, before = options, None
    try:
        while True:
            try:
                return attempt(options)
            except MagmapperError as error:
                if not is_about_data(error):
                    raise
                if not is_terminal():
                    raise _for_a_script(error, given, context) from None
                asked = error
                if not isinstance(error, OptionNeeded) and not _offers(error, options):
                    if before is None or not isinstance(error, InputError):
                        raise
                    complain(error.message)  # an answer may be mistyped
                    asked, options = before
                mended = _ask(asked, options) if isinstance(asked, OptionNeeded) else _offer(asked, options)
                if mended == options:
                    raise
                before, options = (asked, options), mended
    finally:
        if options != given:
            note(f"\nThe whole command:\n  {_command(context, given, options)}")
            note("With --save-answers FILE.yaml it keeps the answers, for --answers to use on like tables.")


def _for_a_script(error: MagmapperError, options: Options, context: typer.Context) -> MagmapperError:
    if not isinstance(error, OptionNeeded):
        return error
    _show(error.preview)
    gaps = answered(options, [(one, one.gap) for one in error.questions if not one.is_optional])
    if gaps == options:
        return error
    ways = [one for one in error.remedies if None not in one.values()]
    lines = [error.message, advised("", ways).strip()]
    lines.append("Fill in each ?, and run:" if "?" in str(gaps) else "If that is right, run:")
    return InputError("\n".join([*filter(None, lines), f"  {_command(context, options, gaps)}"]))


def _ask(needed: OptionNeeded, options: Options) -> Options:
    _show(needed.preview)
    note(f"{needed.message}\n\nEnter alone skips a question, and Ctrl-C stops.")
    if any(question.subject for question in needed.questions):
        note("You may name all the columns in one line, as in x,y,z,-,Bz or x=2,y=3,z=4,Bz=9.")
    answers, settled = list[tuple[Question, Any]](), set()
    for question in needed.questions:
        roles = re.findall(r"(?:^|,)\s*(x|y|z|r|phi|polar)\b", answered({}, answers).get("columns", ""))
        if question.is_optional and question.option in ("fixed_mm", "grid_axes") and len(roles) >= 3:
            continue
        if question.text in settled or (answer := _answer(question)) is None:
            continue
        answers.append((question, answer))
        if question.option in _CHANGE_THE_TABLE or (
            question.option == "side_by_side" and question.is_optional
        ):
            break
        if question.option == "columns" and "," in answer:  # all the columns in one line
            settled.add(question.text)
    return answered(options, answers)


def _answer(question: Question) -> Any:
    if question.gap is True:
        return _typed(f"{question.title}? (y/n)").lower() in ("y", "yes") or None
    hint = " | ".join(question.choice_titles.values()) or question.form
    typed = _typed(f"{question.title} ({hint})" if hint else question.title)
    return question.completed(typed) if typed else None


def _offers(error: MagmapperError, options: Options) -> list[Remedy]:
    """The remedies that are complete, and concern the reading."""
    return [one for one in error.remedies if one.keys() <= options.keys() and None not in one.values()]


def _offer(error: MagmapperError, options: Options) -> Options:
    note(error.message)
    offers = _offers(error, options)
    for purpose in dict.fromkeys(one.purpose for one in offers):
        ways = {str(n): way for n, way in enumerate((one for one in offers if one.purpose == purpose), 1)}
        note(f"To {purpose}:")
        for number, way in ways.items():
            note(f"  {number}  {' '.join(as_option(name, value) for name, value in way.items())}")
        while (typed := _typed("Its number, or Enter for none")) and typed not in ways:
            continue
        options = {**options, **ways.get(typed, {})}
    return options


def _typed(prompt: str) -> str:
    note(f"{prompt}:")
    return sys.stdin.readline().strip()


def _show(preview: Preview) -> None:
    """One line for each column, since a table may be far wider than a terminal."""
    if not preview.rows:
        return
    cells = zip_longest(preview.header, preview.ranges, *preview.rows[:_ROWS], fillvalue="")
    lines = [("", "Column", "Range", "First rows"), *((str(n), *one) for n, one in enumerate(cells, 1))]
    lines = lines if preview.ranges else [(*line[:2], *line[3:]) for line in lines]
    lines, more = lines[: _COLUMNS + 1], len(lines) - 1 - _COLUMNS
    widths = [min(max(map(len, column)), _CELL) for column in zip_longest(*lines, fillvalue="")]
    widths = [
        width for width, end in zip(widths, accumulate(widths), strict=True) if end + 2 * _ROWS < _WIDTH
    ]
    for line in lines:
        note("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=False)).rstrip())
    note(f"and {more} more columns\n" if more > 0 else "")


def _command(context: typer.Context, given: Options, options: Options) -> str:
    changed = {name: value for name, value in options.items() if value != given.get(name)}
    words = [*_typed_words(context, changed), *(as_option(name, value) for name, value in changed.items())]
    return " ".join([context.command_path, *words])


def _typed_words(context: typer.Context, replaced: Mapping[str, Any]) -> Iterator[str]:
    for parameter in context.command.params:
        source = context.get_parameter_source(name := str(parameter.name))
        if name in replaced or source is None or source.name != "COMMANDLINE":
            continue
        value, option = context.params[name], parameter.opts[0]
        for one in value if parameter.multiple or parameter.nargs < 0 else [value]:
            if parameter.param_type_name == "argument":
                yield quoted(f"./{one}" if str(one).startswith("-") else str(one))
            elif isinstance(one, bool):
                yield option if one else parameter.secondary_opts[0]
            elif isinstance(one, tuple):
                yield from map(quoted, (option, *map(str, one)))
            else:
                yield quoted(f"{option}={one}")
