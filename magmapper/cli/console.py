"""Printing. Users' text is never taken for markup or control codes. Only results go to standard output."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TextIO

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""All that can move the cursor, recolour or reorder a line, but for tabs and line feeds."""


def plain(text: str) -> str:
    """With control characters spelt out, in the way that JSON allows too."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


class _PlainStream:
    def __init__(self, stream: TextIO) -> None:
        self.unfiltered = stream

    def write(self, text: str) -> int:
        return self.unfiltered.write(plain(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


@contextmanager
def plain_streams() -> Iterator[None]:
    """Whatever is printed meanwhile is `plain`, so that no command can forget it."""
    sys.stdout, sys.stderr = (stream and _PlainStream(stream) for stream in (sys.stdout, sys.stderr))
    try:
        yield
    finally:
        # After a broken pipe, typer has put wrappers of its own round them, which have to stay.
        sys.stdout, sys.stderr = unfiltered(sys.stdout), unfiltered(sys.stderr)


def unfiltered(stream: "TextIO | _PlainStream") -> TextIO:
    """For our own control codes, as of a progress bar."""
    return stream.unfiltered if isinstance(stream, _PlainStream) else stream


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def note(message: str) -> None:
    print(plain(message), file=sys.stderr)  # a bar that is showing takes the stream over


def complain(message: str) -> None:
    note(f"Error: {message}")
