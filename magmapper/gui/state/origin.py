"""A result knows what it was made from, and so whether it still holds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from magmapper.errors import InputError
from magmapper.files.journal import journal_path

Value = TypeVar("Value")


class Origin:
    """The inputs of some work, as they were when it was asked for.

    Each is given as a function that looks at it, and is looked at again for every answer. So a result
    cannot be used out of date, even where no signal told of the change.
    """

    def __init__(self, **inputs: Callable[[], object]) -> None:
        self._inputs = {name: (look, look()) for name, look in inputs.items()}

    @property
    def change(self) -> str:
        """What is no longer as it was, as a sentence. It is empty while the result holds."""
        changed = (name for name, (look, then) in self._inputs.items() if look() != then)
        return next((f"Out of date, after a change of the {name}." for name in changed), "")

    def require_unchanged(self) -> None:
        if change := self.change:
            raise InputError(f"{change} Nothing was done.")


@dataclass(frozen=True, eq=False)
class Made(Generic[Value]):
    value: Value
    origin: Origin


def stamps(paths: Iterable[Path]) -> list[tuple[int, int] | None]:
    """What changes when these files do. A running scan changes only its journal."""
    return [_stamp(one) for path in paths for one in (path, journal_path(path))]


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
