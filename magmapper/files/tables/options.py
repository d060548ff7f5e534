"""What a user can say about a file of readings, and the error that asks them to."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from magmapper.errors import InputError
from magmapper.remedies import Remedy

CLOCKS = ("minutes", "12-hour", "24-hour", "set-back", "restarted", "as-written")
_MOST_REMEDIES = 8

ANSWERS_FORMAT, ANSWERS_VERSION = "magmapper answers", 1


def _option(
    default: Any, metavar: str | None, meaning: str, *, scans: bool = False, choices: tuple[str, ...] = ()
) -> Any:
    metadata = {"metavar": metavar, "help": meaning, "scans": scans, "choices": choices}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read`. The command line and the GUI are built from these fields."""

    length_unit: str | None = _option(
        None,
        "UNIT",
        "Of positions, if the table names none: mm, cm, m, in. One per axis (cm,mm,mm) overrules it.",
    )
    field_unit: str | None = _option(
        None, "UNIT", "Of the field, if the table names none: uT, mT, T, G, kG, MHz."
    )
    angle_unit: str | None = _option(None, "UNIT", "Of angles, if the table names none: deg, rad.")
    time_unit: str | None = _option(None, "UNIT", "Of times, if the table names none: s, ms, min, h.")
    columns: str | None = _option(
        None, "LIST", "Columns by name or number, as in z=Zmagnet,Bx=5,t=none; or in order: x,y,z,-,Bx,By,Bz."
    )
    fixed_mm: str | None = _option(
        None, "AXIS=MM", "Coordinates that have no column, as in z=0 or x=0,y=5. For each file: z=0/10/20."
    )
    element_positions_mm: str | None = _option(
        None,
        "X,Y,Z;X,Y,Z;X,Y,Z",
        "From the probe's data sheet: where the elements for Bx, By and Bz lie, from the logged position.",
        scans=True,
    )
    relative_moves: bool = _option(False, None, "Each row holds the move from the row before.")
    time_from_rows: bool = _option(False, None, "Take the row number for the time, so that drift is fitted.")
    date_order: str | None = _option(
        None, "dmy|mdy", "How to read a date such as 03/04/2027.", choices=("dmy", "mdy", "ymd")
    )
    clock: str | None = _option(
        None,
        "KIND",
        "Why times run backwards: 12-hour, 24-hour, minutes, set-back, restarted or as-written.",
        choices=CLOCKS,
    )
    decimal: str | None = _option(
        None,
        "point|comma",
        "The decimal mark, where the table leaves it in doubt.",
        choices=("point", "comma"),
    )
    encoding: str | None = _option(None, "NAME", "Of text that is not UTF-8, UTF-16 or Windows-1252.")
    sheet: str | None = _option(
        None, "NAME", "The sheet, array, struct or packed file, where there are several."
    )
    lines: str | None = _option(None, "FIRST-LAST", "Read only these lines, the header among them.")
    grid_axes: str | None = _option(
        None,
        "X,Y,Z",
        "The axes of a grid, slowest first: y,x; with limits, y=-5:5,x=0:20; for rows, y=-5:5:11,x=0:20:21.",
    )
    side_by_side: bool = _option(False, None, "The files hold different columns of the same rows.")
    one_field: bool = _option(
        False, None, "Join files even if they differ grossly where they meet.", scans=True
    )
    skip_bad_rows: bool = _option(False, None, "Leave out, and list, the rows that hold a bad cell.")
    keep_zeros: bool = _option(
        False, None, "Keep rows and components that are exactly zero, even if they look unmeasured."
    )
    leave_out: str | None = _option(
        None, "ROWS", "Lines of a table or points of a scan, as in 4,20-25. 2:17 is 17 of file 2.", scans=True
    )
    region: str | None = _option(
        None,
        "SHAPE",
        "Keep only this part, in mm. Box: x=-9:9,y=-9:9,z=10:40. Cylinder: r=9,z=10:40. Sphere: r=9,z=25.",
        scans=True,
    )
    axes: str | None = _option(
        None, "X,Y,Z", "The true field in logged components, as in z,y,-x.", scans=True
    )
    lag: int = _option(0, "ROWS", "Each position's field was logged this many rows later.", scans=True)
    calibration: Sequence[Path | str] = _option(
        (), "FILE", "A calibration to apply, in place of the stored one of its kind. Repeatable.", scans=True
    )

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "ReadOptions":
        """From keywords. None means not given; text may be a list or dict, `calibration` one path.

        The keyword `answers` names a file of saved options, which the others overrule.
        """
        given = with_saved_answers(given)
        known = [option.name for option in fields(cls)]
        if unknown := sorted(set(given) - set(known)):
            raise InputError(f"There is no option {unknown[0]}. The options are {', '.join(known)}.")
        values = {name: value for name, value in given.items() if value is not None}
        files = values.get("calibration", ())
        try:
            values["calibration"] = tuple(map(Path, [files] if isinstance(files, str | PathLike) else files))
        except TypeError:
            raise InputError(f"A calibration is given by the name of its file, not as {files!r}.") from None
        for option in fields(cls):
            if option.default is None and option.name in values:
                values[option.name] = _as_text(values[option.name])
            elif option.default is False and option.name in values:
                values[option.name] = bool(values[option.name])
        if not isinstance(lag := values.get("lag", 0), Integral):
            raise InputError(f"The lag must be a whole number of rows, not {lag!r}.")
        values["lag"] = int(lag)
        return cls(**values)

    def keywords(self) -> dict[str, Any]:
        """Those that are given, as JSON values."""
        values = {
            one.name: value for one in fields(self) if (value := getattr(self, one.name)) != one.default
        }
        return values | ({"calibration": list(map(str, self.calibration))} if self.calibration else {})

    def refuse_table_options(self, path: Path) -> None:
        for option in fields(self):
            if not option.metadata["scans"] and getattr(self, option.name) != option.default:
                raise InputError(f"The option {spoken(option.name)} is for tables, and {path} is a scan.")


def load_answers(path: str | PathLike[str]) -> dict[str, Any]:
    """As keywords of `read`."""
    from magmapper.files.yaml_file import Document

    content = dict(Document.read(path := Path(path)).data)
    if content.pop("format", None) != ANSWERS_FORMAT:
        raise InputError(f"{path} holds no saved answers: it lacks the line `format: {ANSWERS_FORMAT}`.")
    if (version := content.pop("format_version", ANSWERS_VERSION)) != ANSWERS_VERSION:
        raise InputError(
            f"{path} has format version {version}, which this magmapper cannot read. Upgrade it."
        )
    try:
        if "answers" in content:
            raise InputError("Saved answers cannot name other answers.")
        options = ReadOptions.of({str(name): value for name, value in content.items()}).keywords()
    except InputError as error:
        raise InputError(f"{path}: {error.message}") from None
    if "calibration" in options:
        options["calibration"] = [str(path.parent / name) for name in options["calibration"]]
    return options


def with_saved_answers(given: Mapping[str, Any]) -> dict[str, Any]:
    own = {name: value for name, value in given.items() if name != "answers"}
    if given.get("answers") is None:
        return own
    return load_answers(given["answers"]) | ReadOptions.of(own).keywords()


def spoken(option: str) -> str:
    """An option's name in words that suit every front."""
    return f"“{option.replace('_', ' ')}”"


def amended(earlier: str | None, choice: str) -> str:
    """For `columns` and `fixed_mm`. Among columns, what follows a semicolon overrules what is before it."""
    return f"{earlier};{choice}" if earlier else choice


def stored_options(stored: Mapping[str, Any] | Sequence[str]) -> dict[str, Any]:
    """The keywords in a stored map. Format 1 holds them as command-line words."""
    if isinstance(stored, Mapping):
        return dict(stored)
    options: dict[str, Any] = {}
    for word in stored:
        name, has_value, value = word.lstrip("-").partition("=")
        if name == "calibration":
            options.setdefault(name, []).append(value)
        else:
            options[name.replace("-", "_")] = int(value) if name == "lag" else value if has_value else True
    return options


def _as_text(value: Any) -> str:
    """A mapping as a=1,b=2; a list with commas; a list of lists with semicolons between them."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_as_text(item).replace(',', '/')}" for name, item in value.items())
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return str(value)
    items = [_as_text(item) for item in value]
    is_nested = any(not isinstance(item, str) and hasattr(item, "__len__") for item in value)
    return (";" if is_nested else ",").join(items)


@dataclass(frozen=True)
class Question:
    """One thing that a file leaves open."""

    option: str
    """The keyword of `read` that settles it."""
    text: str
    choices: tuple[str, ...] = ()
    """Values to offer; none for a switch. Answers about `columns` are joined with commas."""
    remedies: tuple[Remedy, ...] = ()
    """What to say where no dialog can offer the choices."""
    subject: str = ""
    """The column that it is about, where each has a question."""
    form: str = ""
    """Of an answer that only the user knows, with a ? for each gap."""
    is_optional: bool = False
    """It offers another way, or may not apply."""

    @property
    def gap(self) -> str | bool:
        """What stands for the answer in a command: True for a switch, else text with a ? for what is open."""
        if self.option == "columns" and self.choices:
            ways = [re.split("([=,])", one) for one in self.choices]
            if len({len(way) for way in ways}) == 1:
                return "".join(parts[0] if len(set(parts)) == 1 else "?" for parts in zip(*ways, strict=True))
        return getattr(ReadOptions, self.option) is False or self.form or "?"

    @property
    def title(self) -> str:
        if self.subject:
            return f"{self.subject} holds"
        if self.option == "columns" and (found := re.fullmatch(r"(\w+)=\?|\?=([^,]+)", str(self.gap))):
            return f"Column of {found[1]}" if found[1] else f"{found[2]} holds"
        return "Fixed position in mm" if self.option == "fixed_mm" else spoken(self.option)[1:-1].capitalize()

    def completed(self, typed: Any) -> Any:
        """An answer from what was typed for it: 5 for z=?, or the title of a choice."""
        if not isinstance(typed, str):
            return typed
        gap, titles = str(self.gap), self.choice_titles
        chosen = [
            one for one, title in titles.items() if typed == one or title.casefold() == typed.casefold()
        ]
        is_part = gap.count("?") == 1 and not {"=", ","} & set(typed)
        return chosen[0] if len(chosen) == 1 else gap.replace("?", typed) if is_part else typed

    @property
    def choice_titles(self) -> dict[str, str]:
        """Each choice by the part in which it differs from the others."""
        before, mark, after = str(self.gap).partition("?")
        is_part = mark and "?" not in after and "," not in before
        return {one: one.removeprefix(before).removesuffix(after) if is_part else one for one in self.choices}


def choice(option: str, text: str, purpose: str, choices: Sequence[str]) -> Question:
    """A question whose first few answers are each a remedy."""
    remedies = tuple(Remedy(purpose, **{option: one}) for one in choices[:_MOST_REMEDIES])
    return Question(option, text, tuple(choices), remedies)


@dataclass(frozen=True)
class Preview:
    header: tuple[str, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()
    ranges: tuple[str, ...] = ()
    """Of each column's numbers."""


class OptionNeeded(InputError):
    """The file can be read once these questions are answered."""

    def __init__(
        self, path: Path, questions: Sequence[Question], preview: Preview, notes: Sequence[str] = ()
    ) -> None:
        asked = dict.fromkeys(f"{path}: {question.text}" for question in questions)
        remedies = {repr(remedy): remedy for question in questions for remedy in question.remedies}
        super().__init__(
            "\n".join([*asked, *(f"Note: {note}" for note in notes)]), remedies=remedies.values()
        )
        self.path, self.questions, self.preview, self.notes = path, tuple(questions), preview, tuple(notes)

    @property
    def options(self) -> tuple[str, ...]:
        """The keywords of `read` that the questions ask for."""
        return tuple(dict.fromkeys(question.option for question in self.questions))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.path, self.questions, self.preview, self.notes)
