"""Saving reading options in a small YAML file, for all the tables that a lab saves alike."""

import io
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from magmapper.errors import InputError
from magmapper.files.atomic import replacing, require_writable
from magmapper.files.tables.options import ANSWERS_FORMAT, ANSWERS_VERSION, ReadOptions, load_answers

_OF_ONE_FILE = ("leave_out", "one_field")


def save_answers(path: str | PathLike[str], options: Mapping[str, Any]) -> None:
    """Keep these keywords of `read`, but for those that concern single rows or files."""
    require_answers_path(path := Path(path))
    kept = {n: one for n, one in ReadOptions.of(options).keywords().items() if n not in _OF_ONE_FILE}
    if "calibration" in kept:
        kept["calibration"] = [str(Path(name).resolve()) for name in kept["calibration"]]
    YAML().dump({"format": ANSWERS_FORMAT, "format_version": ANSWERS_VERSION, **kept}, text := io.StringIO())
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
