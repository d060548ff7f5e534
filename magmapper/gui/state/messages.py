"""What the operator is told. Everything goes to the log, and what needs attention to the banner too."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from PySide6.QtCore import QObject, Signal

from magmapper.acquire.faults import RigUnsafe, Stopped
from magmapper.gui.background.channel import Unexpected, explained
from magmapper.gui.state.origin import Origin
from magmapper.gui.titles import Action, in_words


@dataclass(frozen=True)
class Message:
    tone: str
    """good, info, warning or error."""
    text: str
    actions: tuple[Action, ...] = ()
    is_alarm: bool = False
    """It stays until it is dismissed, whatever follows."""
    origin: Origin = field(default_factory=Origin)
    """What it speaks of. It is withdrawn when that changes."""
    shown_on: tuple[str, ...] = ()
    """The pages that show it in full. There the foot gives only its first line."""


class Messages(QObject):
    logged = Signal(str)
    posted = Signal(object)
    """A `Message`, or None once new work makes the last one stale."""
    all_clear = Signal()
    """The cause of an alarm has gone."""

    def log(self, text: str) -> None:
        self.logged.emit(in_words(text))

    def post(self, tone: str, text: str, actions: Iterable[Action] = (), **more: Any) -> None:
        """`more` are other fields of a `Message`."""
        self.log(text)
        self.posted.emit(Message(tone, in_words(text), tuple(actions), **more))

    def fail(self, error: BaseException, actions: Iterable[Action] = (), **more: Any) -> None:
        error = explained(error)
        tone = "info" if isinstance(error, Stopped) else "error"
        if isinstance(error, RigUnsafe):
            more = {"is_alarm": True}
        self.post(tone, error.message, actions, **more)
        if isinstance(error, Unexpected):
            self.logged.emit(error.args[1])

    def clear(self) -> None:
        self.posted.emit(None)
