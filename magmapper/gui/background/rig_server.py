"""The process that owns the rig.

Redraws cannot disturb its timing, and it needs nothing from the window in order to stop: when the window
hangs up, crashes or is killed, it makes the rig safe and ends.
"""

import queue
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from drivers.asking import Question
from drivers.clock import SimulatedClock
from drivers.errors import Aborted, DriverError
from magmapper.acquire import events
from magmapper.acquire.calibrate.adoption import adopt, load_for
from magmapper.acquire.calibrate.guide import Guide
from magmapper.acquire.faults import RigFault, Stopped
from magmapper.acquire.field_control import FieldState, hold_field, set_field
from magmapper.acquire.plans.plan_file import parse_plan
from magmapper.acquire.rig import Rig, open_rig
from magmapper.acquire.rigs.rig_file import RigSetup, load_rig
from magmapper.acquire.scanning import Scan
from magmapper.acquire.shimming import refine_shim
from magmapper.analysis.shimming import Shim
from magmapper.errors import InputError
from magmapper.files.calibration_file import write_calibration
from magmapper.files.scan_file import read_record
from magmapper.gui.background.channel import Outcome, explained, forward, received
from magmapper.gui.background.jobs import Course, Snapshot
from magmapper.gui.background.rig_messages import (
    Advance,
    Asking,
    Closed,
    Connected,
    Instruction,
    Order,
    Reading,
)
from magmapper.gui.background.rig_watch import RigWatch
from magmapper.physics.arrays import Array, Vector
from magmapper.physics.calibration.calibration_summary import describe
from magmapper.physics.calibration.calibrations import Calibration
from magmapper.physics.readings import Readings

GLANCE_S = 0.3
"""The length of a live reading, and the rest between two."""
ANSWER_POLL_S = 0.02


def serve_rig(
    source: str, speed: float | None, after: Path | None, orders: Connection, replies: Connection
) -> None:
    outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    sender = threading.Thread(target=forward, args=(outbox, replies), daemon=True)
    sender.start()
    server, failure = RigServer(source, outbox.put), None
    threading.Thread(target=server.listen, args=(orders,), daemon=True).start()
    try:
        server.run(speed, after)
    except (KeyboardInterrupt, Stopped):
        pass
    except Exception as error:
        failure = explained(error)
    outbox.put(Closed(failure))
    outbox.put(None)
    sender.join()


class RigServer:
    rig: Rig
    _watch: RigWatch

    def __init__(self, source: str, tell: Callable[[Any], None]) -> None:
        self._source, self._tell = source, tell
        self._jobs: queue.SimpleQueue[Order | None] = queue.SimpleQueue()
        self._abort, self._going_on = threading.Event(), threading.Event()
        self._stops_waiting, self._stopping = 0, threading.Lock()
        self._clock: SimulatedClock | None = None
        self._holding: Iterator[FieldState] | None = None
        self._on_target = True
        self._scan: Scan | None = None
        self._answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._is_hung_up = False

    def listen(self, orders: Connection) -> None:
        try:
            for order in received(orders):
                if not order.at_once:
                    self._jobs.put(order)
                    continue
                try:
                    order.call(self, *order.arguments)
                except Exception as error:
                    self._tell(explained(error))
        finally:
            self._is_hung_up = True
            self.leave()

    def run(self, speed: float | None, after: Path | None) -> None:
        """A simulated rig's time goes on from where the scan `after` ended, and so does its drift."""
        start_s = read_record(after).elapsed_s if after else 0.0
        try:
            setup = load_rig(self._source)
        except InputError:  # a stale calibration bars scans, but not its own renewal
            setup = load_for("sensor", self._source, self._note)
        speed = speed if setup.simulated else None
        with open_rig(
            setup, speed, self._note, abort=self._abort, start_s=start_s, on_ask=self._put_question
        ) as self.rig:
            self._clock = self.rig.clock if isinstance(self.rig.clock, SimulatedClock) else None
            self._watch = RigWatch(self.rig, self._tell, lambda: self._on_target if self._holding else None)
            self._tell(Connected(self.rig.identities))
            threading.Thread(target=self._watch.keep_watch, daemon=True).start()
            while True:
                try:
                    order = self._jobs.get(timeout=GLANCE_S)
                except queue.Empty:
                    try:
                        self._glance()
                    except Stopped:  # also when the operator gives up on a question
                        self._switch_off()
                    continue
                if order is None:
                    return
                self._carry_out(order)

    # Orders that are carried out at once, on the listening thread.

    def stop(self) -> None:
        with self._stopping:
            self._stops_waiting += 1
            self._abort.set()
        self._jobs.put(Order(RigServer._end_stop, at_once=True))

    def leave(self) -> None:
        """Unlike hanging up, this lets the operator confirm that a supply is off."""
        self.stop()
        self._jobs.put(None)

    def answer(self, text: str | None) -> None:
        """None refuses."""
        self._answers.put(text)

    def set_speed(self, speed: float | None) -> None:
        if self._clock:
            self._clock.speed = speed

    def go_on(self) -> None:
        self._going_on.set()

    def set_paused(self, paused: bool) -> None:
        if scan := self._scan:
            (scan.pause if paused else scan.resume)()

    def retake(self, points: Collection[int]) -> None:
        if not (scan := self._scan):
            raise InputError("The scan has just ended. Ask for the retake again.")
        scan.retake(points)

    def note(self, text: str) -> None:
        if not (scan := self._scan):
            raise InputError(f"The scan has just ended, so this note is not in it: {text}")
        scan.note(text)

    def snapshot(self) -> None:
        if scan := self._scan:
            self._tell(Snapshot(scan.readings()))

    # Jobs.

    def home(self) -> None:
        self.rig.home()

    def move_to(self, point_mm: Vector) -> None:
        self.rig.move_to(point_mm)

    def jog(self, step_mm: Vector) -> None:
        self.rig.move_to(self.where() + step_mm)

    def where(self) -> Array:
        """The commanded position, unlike the reported one, is not rounded to a motor step."""
        motion = self.rig.motion
        return self.rig.patiently(motion.position) if motion.target_mm is None else motion.target_mm

    def set_currents(self, currents_A: dict[str, float]) -> None:
        self.rig.coils.check(currents_A)
        self._holding = None
        self.rig.set_currents(currents_A)

    def set_field(self, center_uT: Vector, at_mm: Vector) -> None:
        self._take_up(load_rig(self._source))
        with self._undone_if_refused():
            self._holding = hold_field(self.rig, set_field(self.rig, center_uT, at_mm))

    def scan(
        self, plan_text: str, plan_path: Path | None, output: Path, resume: bool, retake: list[int]
    ) -> None:
        self._take_up(load_rig(self._source))
        scan = Scan(parse_plan(plan_text, plan_path), output, rig=self.rig, resume=resume, retake=retake)
        self._run_scan(scan)

    def refine(self, shim: Shim, plan_text: str, plan_path: Path | None, output: Path) -> Shim:
        self._take_up(load_rig(self._source))
        return refine_shim(shim, parse_plan(plan_text, plan_path), output, rig=self.rig, run=self._run_scan)

    def calibrate(self, kind: str, routine: Callable[..., Calibration], output: Path) -> list[str]:
        """`routine(rig, guide=...)` makes the calibration, which is saved and listed in the rig file."""
        self._take_up(load_for(kind, self._source, self._note))
        guide = Guide(lambda step, share: self._tell(Advance(step, share)), self._note, self._ask)
        try:
            result = routine(self.rig, guide=guide)
        finally:
            if not self._watch.is_driven:  # the routine switched the coils off, unless it was refused first
                self._holding = None
        write_calibration(output, result)
        changes = adopt(Path(self._source), output)
        self._take_up(load_rig(self._source))
        return [*describe(result), f"Wrote {output}.", *changes]

    def _run_scan(self, scan: Scan) -> Readings:
        scan.check_output()
        self._switch_off()
        self._scan = scan
        try:
            self._tell(Course.of(scan.prepared))
            self.snapshot()
            return scan.run(self._tell_event)
        finally:
            self._scan = None

    def _carry_out(self, order: Order) -> None:
        try:
            outcome = Outcome(order.call(self, *order.arguments))
        except RigFault:
            raise  # the rig is made safe and let go, so that it can be mended and connected afresh
        except Exception as error:
            if not isinstance(error, InputError):
                self._switch_off()
            outcome = Outcome(error=explained(error))
        self._watch.tell_state()
        if not order.at_once:
            self._tell(outcome)

    @contextmanager
    def _undone_if_refused(self) -> Iterator[None]:
        """Some requests prove impossible only once the coils have been tried."""
        currents_A, place_mm = dict(self.rig.coils.setpoints_A), self.rig.motion.target_mm
        try:
            yield
        except InputError:
            if currents_A != self.rig.coils.setpoints_A:
                self.rig.set_currents(currents_A)
            if not self._watch.is_driven:
                self.rig.make_safe()
            if place_mm is not None:
                self.rig.move_to(place_mm)
            raise

    def _end_stop(self) -> None:
        with self._stopping:
            self._stops_waiting -= 1
            if not self._stops_waiting:
                self._abort.clear()
        self._switch_off()

    def _switch_off(self) -> None:
        self._holding = None
        self.rig.make_safe()

    def _take_up(self, setup: RigSetup) -> None:
        """Use the calibrations that the rig file lists now."""
        if setup.config.model_copy(update={"calibration": self.rig.setup.config.calibration}) != (
            self.rig.setup.config
        ):
            raise InputError(f"{self._source} has changed since it was connected. Disconnect, and try again.")
        self.rig.setup = setup

    def _glance(self) -> None:
        if self._holding:
            self._on_target = next(self._holding).on_target
        elif not self.rig.sensors.by_hand:
            self.rig.dwell(GLANCE_S)
        else:  # nobody wants to type a reading three times a second
            with suppress(DriverError):  # the next job meets it, and tries again
                self._watch.take_currents(self.rig.coils.measure())
                self._tell(Reading(np.full(3, np.nan), self.rig.motion.target_mm))

    def _tell_event(self, event: events.Event) -> None:
        self._tell(event)
        if isinstance(event, events.Swept):
            self._tell(Reading(event.field_uT, event.position_mm))

    def _note(self, text: str) -> None:
        self._tell(events.Note(text))

    def _put_question(self, question: Question, abort: threading.Event) -> str:
        self._answers = answers = queue.SimpleQueue[str | None]()
        self._tell(Asking(question))
        answer = None
        while not (abort.is_set() or self._is_hung_up):
            with suppress(queue.Empty):
                answer = answers.get(timeout=ANSWER_POLL_S)
                break
        if answer is None:
            self._tell(Asking(None))
            raise Aborted
        return answer

    def _ask(self, text: str) -> None:
        self._going_on.clear()
        self._tell(Instruction(text))
        while not self._going_on.wait(ANSWER_POLL_S):
            self.rig.sleep(0)  # notices a stop
