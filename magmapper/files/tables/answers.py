"""Reading options in a small YAML file, for all the tables that a lab saves alike."""

import io
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from magmapper.errors import InputError
from magmapper.files.atomic import replacing, require_writable
from magmapper.files.tables.options import ReadOptions
from magmapper.files.yaml_file import Document

FORMAT, FORMAT_VERSION = "magmapper answers", 1
_OF_ONE_FILE = ("leave_out", "one_field")


def load_answers(path: str | PathLike[str]) -> dict[str, Any]:
    """As keywords of `read`."""
    content = dict(Document.read(path := Path(path)).data)
    if content.pop("format", None) != FORMAT:
        raise InputError(f"{path} holds no saved answers: it lacks the line `format: {FORMAT}`.")
    if (version := content.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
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


def save_answers(path: str | PathLike[str], options: Mapping[str, Any]) -> None:
    """Keep these keywords of `read`, but for those that concern single rows or files."""
    require_answers_path(path := Path(path))
    kept = {n: one for n, one in ReadOptions.of(options).keywords().items() if n not in _OF_ONE_FILE}
    if "calibration" in kept:
        kept["calibration"] = [str(Path(name).resolve()) for name in kept["calibration"]]
    YAML().dump({"format": FORMAT, "format_version": FORMAT_VERSION, **kept}, text := io.StringIO())
    with replacing(path) as draft:
        draft.write_text(text.getvalue(), encoding="utf-8")


def require_answers_path(path: Path) -> None:
    """Only earlier answers are ever replaced."""
    require_writable(path)
    try:
        if path.exists():
            load_answers(path)
    except InputError:
        raise InputError(f"{path} holds something else than saved answers. Choose another name.") from None
