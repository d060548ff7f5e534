"""The `magmapper` command: gathers the subcommands and turns failures into messages."""

import sys
from contextlib import suppress
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated

import typer

from magmapper.cli import commands
from magmapper.cli.console import complain, note, plain_streams
from magmapper.cli.job_progress import showing_progress
from magmapper.cli.spelling import advised
from magmapper.errors import MagmapperError
from magmapper.installation import require_own_drivers
from magmapper.version import VERSION

# The modules of `commands`, in the order of the job, which is how --help lists them.
COMMANDS = (
    *("demo", "gui", "init", "doctor", "calibrate", "field", "scan", "info", "check"),
    *("reconstruct", "null", "shim", "evaluate", "analyze", "compare", "export", "report", "paper"),
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for name in COMMANDS:
    app.add_typer(import_module(f"{commands.__name__}.{name}").app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(VERSION)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Map a magnetic field where no probe can go. New here? Run `magmapper demo`."""


def _dispatch(arguments: list[str]) -> None:
    try:
        app(arguments, prog_name="magmapper")
    except ImportError as error:
        if (error.name or "").partition(".")[0] == "drivers":
            require_own_drivers()
        raise


def _warn_of_coils(arguments: list[str]) -> None:
    with suppress(MagmapperError):  # a user's own `drivers` hides ours, which does not stop a fit
        from magmapper.acquire.rigs.left_on import left_on

        for mark in left_on(*arguments):
            note(f"Warning: {mark.message} {mark.advice}")


@plain_streams()
def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        _warn_of_coils(arguments)
        _dispatch(arguments)
    except SystemExit as ending:
        return int(ending.code or 0)
    except MagmapperError as error:
        complain(advised(error.message, error.remedies))
        return error.exit_status
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 2 if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError) else 1
    return 0


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        # Not every console can show µ. Whole lines keep their order with standard error's in a log, and meet
        # a closed pipe while typer can still handle that.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    with showing_progress(in_logs="--json" not in sys.argv):  # a script may read both streams as one
        status = run(sys.argv[1:])
    sys.exit(status)
