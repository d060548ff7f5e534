"""Printing. Users' text is never taken for markup, and only results go to standard output."""

import json
import sys
from typing import Annotated, Any

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def note(message: str) -> None:
    print(message, file=sys.stderr)


def complain(message: str) -> None:
    note(f"Error: {message}")
