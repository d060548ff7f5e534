"""Failures that are reported as a message, never as a traceback."""

from importlib.util import find_spec


class MagmapperError(Exception):
    """The job failed. The message names the cause and, where there is one, the remedy."""

    exit_status = 1


class InputError(MagmapperError, ValueError):
    """A file, option or argument cannot be used as given."""

    exit_status = 2


class MissingExtraError(MagmapperError):
    """An optional package is needed."""


def require_extra(extra: str, *modules: str) -> None:
    """Say in one line how to install `extra` unless all of `modules` are present."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(
                f'This needs {module}: in your clone of magmapper, run  pip install ".[{extra}]"'
            )
