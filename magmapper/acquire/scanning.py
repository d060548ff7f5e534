"""A scan from plan to file: checks, locks, the run itself, the safe state and the last word."""

import threading
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path

import numpy as np

from drivers.asking import Ask
from drivers.clock import SimulatedClock
from magmapper.acquire import events
from magmapper.acquire.faults import RigBusy, RigUnsafe, Stopped
from magmapper.acquire.plans.plan_file import PlanFile, PlanSource, load_plan
from magmapper.acquire.plans.preparation import prepare
from magmapper.acquire.rig import Rig, open_rig
from magmapper.acquire.rigs.instruments import check_speed
from magmapper.acquire.rigs.locks import is_running, scan_lock
from magmapper.acquire.rigs.rig_file import RigSetup
from magmapper.acquire.running import recording
from magmapper.acquire.running.agenda import Agenda, with_retakes
from magmapper.acquire.running.resuming import check_same
from magmapper.acquire.running.scheduler import Commands, DwellScheduler, Scheduler
from magmapper.acquire.running.sweep_agenda import SweepAgenda
from magmapper.acquire.running.sweep_scheduler import SweepScheduler
from magmapper.acquire.wording import duration_text
from magmapper.errors import InputError, MagmapperError
from magmapper.files.atomic import CannotStore
from magmapper.files.journal import journal_path
from magmapper.files.scan_file import is_scan, read_record, read_scan, scan_path
from magmapper.files.scan_record import ScanRecord
from magmapper.physics.readings import Readings
from magmapper.progress import Cancelled, stage
from magmapper.remedies import Remedy


def scan(
    plan: PlanSource,
    output: str | PathLike[str] | None = None,
    *,
    rig: RigSetup | Rig | None = None,
    resume: bool = False,
    retake: Collection[int] = (),
    speed: float | None = None,
    on_event: events.Listener | None = None,
    abort: threading.Event | None = None,
    on_ask: Ask | None = None,
) -> Readings:
    """Carry out a plan, store the scan and return its readings.

    `output` defaults to the plan's path with the suffix .h5, and is never overwritten. `rig` replaces the
    plan's. `resume` measures what a stored scan lacks, and `retake` measures those numbered points again.
    A simulated rig runs at `speed` times real time, or else as fast as it can. `on_ask` answers what is
    asked of the operator, as by instruments that are worked by hand. Setting `abort` stops the scan.
    """
    job, shown = Scan(plan, output, rig=rig, resume=resume, retake=retake, speed=speed, abort=abort), 0
    with stage("Scanning", job.agenda.total) as advance:

        def tell(event: events.Event) -> None:
            nonlocal shown
            if on_event:
                on_event(event)
            if isinstance(event, events.Measured | events.Swept):
                advance(event.progress.done - shown)
                shown = event.progress.done

        return job.run(tell, on_ask)


def default_output(source: PlanFile) -> Path:
    if source.path is None:
        raise InputError("A plan that is not in a file needs the name of an output.")
    return source.path.with_suffix(".h5")


class Scan:
    """Making one checks everything and touches nothing. See `scan` for the arguments.

    One thread calls `run`, once. Any other may call the rest meanwhile. An opened `rig` must belong to the
    thread that calls `run`; it is left open, with its coils off.
    """

    def __init__(
        self,
        plan: PlanSource,
        output: str | PathLike[str] | None = None,
        *,
        rig: RigSetup | Rig | None = None,
        resume: bool = False,
        retake: Collection[int] = (),
        speed: float | None = None,
        abort: threading.Event | None = None,
    ) -> None:
        source = load_plan(plan)
        self.output = Path(output) if output else default_output(source)
        self._rig = rig if isinstance(rig, Rig) else None
        if self._rig and abort not in (None, self._rig.abort):
            raise InputError("An opened rig heeds only its own `abort` event. Give this one to open_rig.")
        setup = rig.setup if isinstance(rig, Rig) else rig or source.load_rig()
        check_speed(setup, speed)
        self._is_new = not (resume or retake)
        if self._is_new:
            self.prepared = prepare(source, setup)
            self._stored = recording.new_record(self.prepared)
        else:
            self.output = scan_path(self.output)
            if not is_scan(self.output):
                raise InputError(
                    f"There is no scan at {self.output} to carry on.",
                    remedies=[Remedy("name it", output=None)],
                )
            stored = read_record(self.output)
            self.prepared = prepare(source, setup, check_same(source, setup, stored.header, self.output))
            changes = {"retakes": with_retakes(stored, retake), "notes": source.plan.notes}
            self._stored = replace(stored, header={**stored.header, **changes})
        self.agenda: Agenda | SweepAgenda
        if source.plan.is_sweep:
            self.agenda = SweepAgenda(self.prepared, self._stored)
            self.agenda.check_path(self.prepared.motion)
        else:
            self.agenda = Agenda(self.prepared, self._stored, only_retakes=bool(retake) and not resume)
        if self._rig:
            self._check_controller_limits(self._rig)
        self._speed, self._commands = speed, Commands()
        self._abort = self._rig.abort if self._rig else abort or threading.Event()
        self._scheduler: Scheduler | None = None
        self._ended = False
        self._commands.go.set()

    def pause(self) -> None:
        """After the dwell, or the leg of a sweep, that is under way."""
        self._commands.go.clear()

    def resume(self) -> None:
        """Carry on after `pause`."""
        self._commands.go.set()

    def abort(self) -> None:
        """At once. `run` makes the rig safe, stores the scan and raises `Stopped`."""
        if not self._ended:
            self._abort.set()

    def retake(self, points: Collection[int]) -> None:
        """Measure these points again before the scan ends. Their earlier dwells stay in the file."""
        with_retakes(self.record, points)
        if not self._commands.retakes.put(points):
            raise InputError("This run has ended. Retake points with a new one.")

    def note(self, text: str) -> None:
        """Put a remark in the scan's log, as soon as the dwell that is under way has ended."""
        if not self._commands.notes.put(text):
            raise InputError(f"This run has ended, so this note is not in its log: {text}")

    def set_speed(self, speed: float | None) -> None:
        """Run a simulated rig at `speed` times real time from now on, or with None as fast as possible."""
        check_speed(self.prepared.setup, speed)
        self._speed = speed
        if self._scheduler and isinstance(clock := self._scheduler.rig.clock, SimulatedClock):
            clock.speed = speed

    @property
    def record(self) -> ScanRecord:
        """The header, dwells and log so far."""
        return self._scheduler.recorder.record if self._scheduler else self._stored

    @property
    def _is_done(self) -> bool:
        """Whether a stored scan lacks nothing, so that the rig need not even be opened."""
        is_published = not journal_path(self.output).exists() or self._stored.passed_over_journal
        return is_published and self._stored.header["status"] == "complete" and not len(self.agenda)

    def readings(self) -> Readings:
        """Those so far, from memory. There may be none."""
        return self.record.readings(path=str(self.output))

    def check_output(self) -> None:
        """Raise unless this scan can be written to its output. Nothing is opened or changed."""
        if is_running(self.output):
            raise RigBusy(f"{self.output} is being written by a scan that is running.")
        self._check_stored()

    def run(self, on_event: events.Listener | None = None, on_ask: Ask | None = None) -> Readings:
        """If the scan ends early, what was measured is stored, and the error says why."""
        emit = on_event or (lambda event: None)
        try:
            with scan_lock(self.output):
                self._check_stored()
                if self._is_done:
                    for loss in self._stored.losses:
                        emit(events.Note(loss))
                    emit(events.Finished("complete", self._summary("complete", safe=False), self.output))
                    return read_scan(self.output)
                before_s, notes = self._elapsed_before_s(), list[str]()
                with self._opened(before_s, notes, on_ask) as rig, rig.signals.deferred():
                    zero_s = (rig.clock.now() if self._rig else rig.opened_s) - before_s
                    self._check_controller_limits(rig)
                    recorder = recording.Recorder(self.output, self._stored)
                    kind: type[Scheduler] = SweepScheduler if self.prepared.path else DwellScheduler
                    scheduler = kind(self.prepared, self.agenda, rig, recorder, self._commands, emit, zero_s)
                    self._scheduler = scheduler
                    self._finish(scheduler, self._measure(scheduler, notes))
                return read_scan(self.output)
        finally:
            self._ended = True
            self._commands.retakes.close()
            self._commands.notes.close()
            if self._rig and not self._rig.signals.received:
                self._abort.clear()

    def _opened(self, before_s: float, notes: list[str], on_ask: Ask | None) -> AbstractContextManager[Rig]:
        if self._rig:
            self._rig.on_ask = on_ask or self._rig.on_ask
            return nullcontext(self._rig)
        return open_rig(
            self.prepared.setup, self._speed, notes.append, abort=self._abort, start_s=before_s, on_ask=on_ask
        )

    def _check_stored(self) -> None:
        if self._is_new:
            recording.check_free(self.output)
        elif read_record(self.output).measured_s != self._stored.measured_s:
            raise RigBusy(f"{self.output} has just been changed by another scan. Try again.")
        dwells = len(self._stored.dwells) + len(self.agenda)
        recording.check_space(self.output, 2 * recording.size_bytes(self.prepared, dwells))

    def _elapsed_before_s(self) -> float:
        stored = self._stored
        if self._is_new or stored.header["simulated"]:
            return stored.elapsed_s
        since = datetime.now().astimezone() - datetime.fromisoformat(stored.header["started"])
        return max(since.total_seconds(), stored.elapsed_s)

    def _check_controller_limits(self, rig: Rig) -> None:
        prepared = self.prepared
        if isinstance(self.agenda, SweepAgenda):
            points = np.vstack([self.agenda.path.waypoints_mm, prepared.layout.points_mm])
        else:
            points = prepared.candidates() if prepared.is_adaptive else prepared.layout.points_mm
        for point in points[~rig.motion.reachable(points)]:
            cause = f"the stage's controller allows less. The point {rig.motion.unreachable(point)}."
            raise prepared.setup.document.error(["stage", "travel"], cause)

    def _measure(self, scheduler: Scheduler, notes: list[str]) -> BaseException | None:
        """Returns what ended the scan early, if anything did. The rig is safe then, or the error says not."""
        rig = scheduler.rig
        failure: BaseException | None = None
        rig.marks.scan = self.output
        try:
            if self._speed:
                self.set_speed(self._speed)
            notes += scheduler.recorder.begin(rig.identities)
            scheduler.emit(events.Started(self.output, scheduler.progress))
            for note in notes:
                scheduler.note(note)
            scheduler.run()
        except BaseException as error:
            failure = error
        rig.marks.scan = None
        try:
            rig.make_safe()
        except RigUnsafe as unsafe:
            return RigUnsafe(f"{failure or ''}\n{unsafe}".strip())
        return failure

    def _finish(self, scheduler: Scheduler, failure: BaseException | None) -> None:
        status: events.Status = "complete" if self.agenda.is_complete(self.record) else "incomplete"
        cause = scheduler.doubt
        if isinstance(failure, KeyboardInterrupt | Stopped | Cancelled):
            status, cause = "stopped", "Stopped."
        elif failure:
            said = failure.message if isinstance(failure, MagmapperError) else str(failure)
            status, cause = "failed", said or repr(failure)
        self._commands.notes.close()
        late_notes = list(self._commands.notes.taken())  # given while the coils ramped down
        try:
            scheduler.recorder.finish(status, scheduler.elapsed_s, *late_notes, cause or "Ended.")
        except CannotStore as error:
            if not isinstance(failure, CannotStore):
                cause = f"{cause}\n{error}".strip()
            status, failure = "failed", failure if isinstance(failure, RigUnsafe) else error
        text = "\n".join(
            filter(None, [cause, self._summary(status, safe=not isinstance(failure, RigUnsafe))])
        )
        remedies = () if status == "complete" else (Remedy("carry on", resume=True),)
        for note in late_notes:
            scheduler.emit(events.Note(note))
        scheduler.emit(events.Finished(status, text, self.output, remedies))
        if isinstance(failure, MagmapperError):
            failure.message, failure.remedies = text, (*failure.remedies, *remedies)
        if failure:
            raise failure

    def _summary(self, status: events.Status, *, safe: bool) -> str:
        record = self.record
        planned, target = record.header["points_planned"], record.header["target"]
        of_planned = f" of {planned}" if planned and status != "complete" else ""
        simulated = "simulated " if record.header["simulated"] else ""
        what = f"readings from {duration_text(self.agenda.done)} of sweeping" if record.legs else "points"
        if (settings := len(record.header["settings"])) > 1:
            what += (
                f", with {settings} coil settings" if record.legs else f" at each of {settings} coil settings"
            )
        sentences = [
            f"{self.output} holds {record.points_measured()}{of_planned} {simulated}{what}.",
            target["message"] if target else "",
            "The coils are off." if safe and record.header["coil_names"] else "",
        ]
        return " ".join(filter(None, sentences))
