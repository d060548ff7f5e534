"""The chosen rig, and the line to the process that owns it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from magmapper.acquire import events
from magmapper.acquire.calibrate.adoption import load_for
from magmapper.acquire.faults import RigUnsafe, Stopped
from magmapper.acquire.presets import BUILT_IN_RIGS, built_in_rig
from magmapper.acquire.rigs.left_on import LeftOn, left_on
from magmapper.acquire.rigs.rig_file import RigSetup, load_rig
from magmapper.errors import InputError, MagmapperError
from magmapper.gui.background.channel import Outcome
from magmapper.gui.background.children import Child, Failed
from magmapper.gui.background.rig_messages import Asking, Closed, Connected, Order, Reading, RigState
from magmapper.gui.background.rig_server import RigServer, serve_rig
from magmapper.gui.state.messages import Messages
from magmapper.gui.state.origin import Origin
from magmapper.gui.state.preferences import Preferences

SPEEDS: dict[float | None, str] = {1: "Real time", 10: "10×", 100: "100×", 1000: "1000×", None: "At once"}
DEFAULT_SPEED = 100
MARK_POLL_MS = 2000


def source_of(setup: RigSetup, name: str) -> str:
    """One spelling for each rig: its whole path, or the `name` of a built-in one."""
    return str(setup.path.resolve()) if setup.path else name.casefold()


def _source_of_mark(mark: LeftOn) -> str:
    return next((name for name in BUILT_IN_RIGS if mark.rig == f"the {name} rig"), mark.rig)


@dataclass(frozen=True)
class RigJob:
    title: str
    warning: str
    """What it will move or drive on a real rig. The operator is asked before the first job of each title."""
    order: Order
    done: Callable[[Any], None] | None = None
    failed: Failed | None = None
    told: Callable[[Any], None] | None = None
    began: Callable[[], None] | None = None
    after: Path | None = None
    """A scan that it carries on."""
    origin: Origin = field(default_factory=Origin)
    """Of the result that it applies. That must still hold once the operator has agreed."""


class RigLink(QObject):
    changed = Signal()
    chosen = Signal()
    stopped = Signal()
    asked = Signal(object)
    """A `Question` for the operator, or None once the last one is withdrawn."""
    read = Signal(object)
    measured = Signal()
    """`state` has new currents."""
    consent_needed = Signal(str, object)
    """With the warning, and what to call if the operator agrees."""

    def __init__(self, preferences: Preferences, messages: Messages, parent: QObject) -> None:
        super().__init__(parent)
        self._preferences, self._messages = preferences, messages
        self.source, self.setup = "simulated", load_rig()
        self.speed: float | None = DEFAULT_SPEED
        self.identities: dict[str, str] = {}
        self.state, self.fault = RigState(), ""
        self.job: RigJob | None = None
        self.is_closing, self.jobs_begun = False, 0
        self._unsafe_rigs: set[str] = set()
        self.left_on: list[LeftOn] = []
        """Supplies of any rig that were switched on, and have not been read to be off since."""
        self._scans: set[Path] = set()
        self._mark_watch = QTimer(self, singleShot=True, interval=MARK_POLL_MS)
        self._mark_watch.timeout.connect(self.look_for_coils_left_on)
        self._allowed: set[str] = set()
        self._child: Child | None = None
        self._last_word: Closed | None = None
        self._afterwards: Callable[[], None] | None = None
        with suppress(InputError):  # the file may have gone since
            self.choose(preferences.text("rig", self.source))
        self.chosen.connect(self.look_for_coils_left_on)

    @property
    def is_open(self) -> bool:
        """Connecting, connected or being let go."""
        return self._child is not None

    @property
    def is_free(self) -> bool:
        return self.job is None and not self.is_closing

    @property
    def is_in_use(self) -> bool:
        return not self.is_free or self.state.coils_on

    @property
    def is_unsafe(self) -> bool:
        """Whether the coils could not be shown to be off when this rig was last let go."""
        return self.source in self._unsafe_rigs or self.source in map(_source_of_mark, self.left_on)

    def look_for_coils_left_on(self, *scans: Path) -> None:
        """By a program that was killed. A simulated rig counts only if it, or one of `scans`, is open."""
        self._scans.update(scans)
        before, self.left_on = self.left_on, left_on(self.source, *self._scans)
        if marks := self.left_on:
            self._mark_watch.start()  # another program, or a guardian, may read them meanwhile
        if marks == before:
            return
        if marks:
            text = "\n".join([*(mark.message for mark in marks), marks[0].advice])
            mend = "Connect and switch off", partial(self._see_off, _source_of_mark(marks[0]))
            self._messages.post("error", text, [mend], is_alarm=True)
        elif not self.is_unsafe:
            self._messages.all_clear.emit()
        self.changed.emit()

    def _see_off(self, source: str) -> None:
        if self.is_in_use:
            raise InputError("This rig is in use. Switch the other supplies off by hand, or stop it first.")

        def connect() -> None:
            self.choose(source)
            self.connect_rig()

        self.disconnect_rig(connect)

    def description(self) -> tuple[str, str]:
        """Which rig is chosen, and what its file says: the input of whatever is worked out for it."""
        return self.source, self.setup.document.text

    def choose(self, source: str) -> None:
        setup = load_rig(source, calibrated=False)
        if (source := source_of(setup, source)) != self.source and self.is_open:
            raise InputError(f"Disconnect from {self.setup.config.name} before choosing another rig.")
        with suppress(InputError):  # connecting says what is wrong with a calibration
            setup = load_for("sensor", source, lambda note: None)
        before = self.description()
        self.source, self.setup, self.fault = source, setup, ""
        if before != self.description():
            self._preferences.keep("rig", source)
            self._allowed.clear()
            self.chosen.emit()
        self.changed.emit()

    def give_file(self, then: Callable[[], None]) -> None:
        """A built-in rig has no file to keep changes in, so it is replaced by a copy that has."""
        if self.source not in BUILT_IN_RIGS:
            then()
        elif self.is_open:
            self.disconnect_rig(partial(self.give_file, then))
        else:
            self._preferences.folder.mkdir(parents=True, exist_ok=True)
            path: Path = self._preferences.new_file(f"{self.source}-rig", ".yaml")
            path.write_text(built_in_rig(self.source), encoding="utf-8")
            self.choose(str(path))
            then()
            self._messages.post("info", f"The simulated rig has been saved as {path}.")

    def connect_rig(self, after: Path | None = None) -> None:
        """`after` is a scan that is about to be carried on."""
        if not self.is_open:
            self.choose(self.source)
            self._last_word = None
            self._child = Child(partial(serve_rig, self.source, self.speed, after), self._hear, self._ended)
            self.changed.emit()

    def disconnect_rig(self, then: Callable[[], None] | None = None) -> None:
        """Stop whatever runs, and let go once the rig is safe. `then` follows only if it is."""
        if self._child:
            self.is_closing, self._afterwards = True, then
            self.tell(RigServer.leave)
            self.changed.emit()
        elif then:
            then()

    def wait_until_closed(self) -> None:
        if child := self._child:
            child.close()
            child.wait()

    def run(self, job: RigJob) -> None:
        """Connects first if need be."""
        if not self.is_free:
            raise InputError("The rig is busy. Wait for it, or press Stop.")
        if not self.is_open:
            self.choose(self.source)  # its file may have changed, even from simulated to real
        job.origin.require_unchanged()
        if not (self.setup.simulated or not job.warning or job.title in self._allowed):
            self.ask(job.title, job.warning, partial(self.run, job))
            return
        self.connect_rig(job.after)
        assert self._child is not None
        self.job, self.jobs_begun = job, self.jobs_begun + 1
        self._child.send(job.order)
        self._messages.clear()
        if job.began:
            job.began()
        self.changed.emit()

    def ask(self, title: str, warning: str, then: Callable[[], None]) -> None:
        """On a real rig, `then` waits for consent to jobs of this title, which Stop withdraws."""
        asked_of = Origin(rig=self.description)

        def agree() -> None:
            asked_of.require_unchanged()
            self._allowed.add(title)
            then()

        if self.setup.simulated:
            then()
        else:
            self.consent_needed.emit(warning, agree)

    def tell(self, call: Callable[..., None], *arguments: Any) -> None:
        """One of the orders that `RigServer` carries out at once."""
        if self._child:
            self._child.send(Order(call, arguments, at_once=True))

    def answer(self, text: str | None) -> None:
        self.tell(RigServer.answer, text)

    def stop(self) -> None:
        if self.is_unsafe and not self.is_open:
            self.connect_rig()  # which ramps down any supply that it finds on
            return
        self.tell(RigServer.stop)
        self._allowed.clear()
        self.stopped.emit()
        self._messages.log(
            "Stop: the stage halts and the coils go off." if self.is_open else "Stop: no rig is connected."
        )

    def set_speed(self, speed: float | None) -> None:
        self.speed = speed
        self.tell(RigServer.set_speed, speed)
        self.changed.emit()

    def _hear(self, message: Any) -> None:
        match message:
            case Reading():
                self.read.emit(message)
                return
            case events.Note(text):
                self._messages.log(text)
                if self.job and self.job.told:
                    self.job.told(message)
                return
            case MagmapperError():
                self._messages.fail(message)
            case Connected(identities):
                self.identities = identities
                self._unsafe_rigs.discard(self.source)
                self.look_for_coils_left_on()
                if not (self.left_on or self._unsafe_rigs):
                    self._messages.all_clear.emit()
                kind = " (simulated)" if self.setup.simulated else ""
                self._messages.log(f"Connected to {self.setup.config.name}{kind}.")
            case Asking(question):
                self.asked.emit(question)
                return
            case RigState():
                before, self.state = self.state, message
                self.measured.emit()
                if replace(before, currents_A=message.currents_A, measured_s=message.measured_s) == message:
                    return
            case Closed():
                self._last_word = message
            case Outcome():
                self._end_job(message)
            case _:
                if self.job and self.job.told:
                    self.job.told(message)
                return
        self.changed.emit()

    def _end_job(self, outcome: Outcome) -> None:
        job, self.job = self.job, None
        if outcome.error:
            ((job and job.failed) or self._messages.fail)(outcome.error)
        elif job and job.done:
            job.done(outcome.result)

    def _ended(self) -> None:
        error = self._last_word.error if self._last_word else self._lost()
        then, self._afterwards, self._child, self.is_closing = self._afterwards, None, None, False
        self.identities, self.state, self.fault = {}, RigState(), error.message if error else ""
        self._allowed.clear()
        if isinstance(error, RigUnsafe):
            self._unsafe_rigs.add(self.source)
        self.look_for_coils_left_on()
        if error or self.job:
            self._end_job(Outcome(error=error or Stopped("Stopped.")))
        self.asked.emit(None)
        self._messages.log("Disconnected.")
        self.changed.emit()
        if then and not error:
            then()

    def _lost(self) -> MagmapperError:
        cause = "The rig's process was killed, or could not be started."
        if self.setup.simulated or not self.setup.config.coils:
            return MagmapperError(f"{cause} Connect again.")
        return RigUnsafe(f"{cause} Its guardian ramps the coils down. Connect again to make sure of that.")
