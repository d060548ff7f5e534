"""A 3D printer as a stage: what Marlin and Klipper have in common.

Both answer each command with one line that starts with `ok`. For `G1` that means queued; `M400` is answered
once the motion has ended; and `M114` gives the target of the last move, not where the head is. Both also
count their motors' steps, which shows whether a move was made, but neither knows of lost steps.
`M105` gives each heater as `T:22.0 /0.0`, its temperature and its target.

Nothing here heats, extrudes or stores a setting. Homing is the firmware's own routine, which may heat, and
which only `M112` is sure to end. That halts the printer.
"""

import math
import re
from abc import abstractmethod
from contextlib import suppress
from itertools import pairwise
from threading import Event
from typing import Literal

import numpy as np

from drivers.asking import Question
from drivers.errors import Aborted, GarbledReply, Halted, HomingFailed, NoAnswer, Refused
from drivers.links import Link, as_text
from drivers.motion import HomedStage, Homing, show_mm, travel_time_s
from drivers.protocols import Clock, Vector
from drivers.wiring import Wiring

Home = Literal["xyz", "without-probe", "xy", "none"]

POSITION = re.compile(r"X: ?(-?\d+\.\d+) ?Y: ?(-?\d+\.\d+) ?Z: ?(-?\d+\.\d+)")
HEATER = re.compile(r"\b(B|T\d*): ?-?[\d.]+ ?/ ?(\d[\d.]*)")
ANSWER_S = 3.0
HOMING_S = 240.0
"""Enough for 400 mm of z at 2 mm/s."""
SLOWEST_MM_S = 2.0
"""The firmware slows a move to what each axis allows, and z is slow."""
PIECE_S = 0.5
"""Where a move cannot be dropped, the longest that a piece of it should take, and so the wait for Stop."""
USUAL_Z_SPEED_MM_S = 10.0
POLL_S = 0.05
QUIET_S = 0.1
MAX_UNASKED_LINES = 2000
ACCELERATION_MM_S2 = 500.0
"""Usual for a printer; it serves only to predict durations."""
REPORT_TOLERANCE_MM = 0.02
"""Marlin reports two decimals."""
SURE_MOVE_MM = 0.5
"""Marlin puts off a move of under six steps, and the coarsest usual drive has 25 steps in a mm."""
CHECK_THE_LINE = "Check its power, `port` and `baud` (115200 or 250000), and restart it if it has halted"


class Printer(HomedStage):
    """A subclass words the commands, and reads what the firmware says unasked."""

    scatter_mm = 0.05
    """An estimate for belts and a lead screw."""
    _drops_moves = False
    _start_delay_s = 0.0

    def __init__(
        self,
        link: Link,
        clock: Clock,
        wiring: Wiring,
        speed_mm_s: float,
        home: Home | None,
        start_mm: Vector | None,
    ) -> None:
        super().__init__(link, clock, speed_mm_s, None)
        self._operator = wiring.operator
        self._rig_travel_mm = wiring.travel_mm
        self._lowest_z_mm = wiring.travel_mm[0][2] if wiring.travel_mm else 0.0
        # Homing z takes the head to the bed. Unasked, it goes only where the rig's travel lets it.
        self._way = home or ("without-probe" if self._lowest_z_mm > 0 else "xyz")
        if (start_mm is None) == (self._way in ("xy", "none")):
            remedy = "Give start_mm with `home: xy` or `home: none`, and with no other"
            raise Refused(self.name, "start_mm says where the head is put by hand", remedy)
        self._start_mm = start_mm or (0.0, 0.0, 0.0)
        self.homing = {
            "xyz": Homing(order=((0,), (1,), (2,))),
            "without-probe": Homing(order=(), asks=True),
            "xy": Homing(order=((0,), (1,)), asks=True),
            "none": Homing(start_mm, order=(), asks=True),
        }[self._way]
        self._acceleration_mm_s2, self._tolerance_mm = ACCELERATION_MM_S2, REPORT_TOLERANCE_MM
        self._in_step = True
        self._doing: Literal["homing", "moving"] | None = None
        self._halted = False
        self._counted: tuple[str, Vector] = "", self._start_mm
        """The motors' step counts, and where the head was said to be when they last changed."""

    def move_time_s(self, distance_mm: float) -> float:
        pieces = self._pieces(distance_mm / self._speed_mm_s)
        each_s = travel_time_s(distance_mm / pieces, self._speed_mm_s, self._acceleration_mm_s2)
        return pieces * (self._start_delay_s + each_s)

    def _pieces(self, seconds: float) -> int:
        return 1 if self._drops_moves else max(math.ceil(seconds / PIECE_S), 1)

    def _home(self, abort: Event | None) -> Vector:
        self._halted = False  # one that still is will say so again, or nothing
        self._catch_up()
        if self._heaters_on():
            remedy = "Let it finish, or switch off the heaters of its nozzle and bed"
            raise Refused(self.name, "it is heating, and may be printing", remedy)
        self._prepare()
        homed = {"xy": "XY", "none": ""}.get(self._way, "XYZ")
        if self._way == "without-probe":
            self._tell("Take the probe off the head and clear the bed: the head is about to go down to it.")
        elif self._way != "xyz":
            marks = dict(zip("xyz", self._start_mm, strict=True))
            by_hand = {axis: value for axis, value in marks.items() if axis.upper() not in homed}
            place = ", ".join(f"{axis} = {value:g}" for axis, value in by_hand.items())
            then = " See that the way is clear for x and y to home at that height." if homed else ""
            self._tell(f"Bring the head to your mark for {place} mm.{then}", by_hand)
            self._declare_position(by_hand)
        if homed:
            self._run_homing(homed, abort)
        self._prepare()  # homing may run macros, and switch levelling back on
        x, y, z = position = self._read_position()
        self._counted = self._step_counts(), position
        if z < self._lowest_z_mm and self._way != "none":
            self._move(position, position := (x, y, self._lowest_z_mm), abort)
        if self._way == "without-probe":
            self._tell("Put the probe and the magnet back, without shifting the head or the bed.")
        return position

    def _run_homing(self, axes: str, abort: Event | None) -> None:
        command, self._doing = self._homing_command(axes), "homing"
        try:
            self._ask(command, HOMING_S, abort)
            self._ask("M400", HOMING_S, abort)
        except (NoAnswer, HomingFailed):
            with suppress(NoAnswer):  # one that answers is no longer homing, and need not be halted
                self._catch_up()
                self._doing = None
                self._cool()
            raise
        self._doing = None
        self._cool()
        self._after_homing(axes)

    def _heaters_on(self) -> list[str]:
        return [name for name, target in HEATER.findall(" ".join(self._ask("M105"))) if float(target)]

    def _tell(self, text: str, wanted: dict[str, float] | None = None) -> None:
        self._operator.ask(Question(self.name, text, wanted=wanted or {}))

    def _move(self, start: Vector, target: Vector, abort: Event | None) -> None:
        self._go(start, target, abort)
        # Being answered after M400, this also shows that the `ok` was M400's own.
        if math.dist(reached := self._read_position(), target) > self._tolerance_mm:
            problem = f"it cut a move to {show_mm(target)} short at {show_mm(reached)}"
            raise Refused(self.name, problem, "Keep the rig file's travel within the printer's own limits")
        if (counts := self._step_counts()) != self._counted[0]:
            self._counted = counts, reached
        elif counts and math.dist(reached, self._counted[1]) > SURE_MOVE_MM:
            self._halted = True
            problem = f"it reports {show_mm(reached)}, but its motors have made no step"
            raise Halted(self.name, problem, "It is discarding its moves. Switch it off and on")

    def _go(self, start: Vector, target: Vector, abort: Event | None) -> None:
        seconds = max(
            math.dist(start, target) / self._speed_mm_s, abs(target[2] - start[2]) / USUAL_Z_SPEED_MM_S
        )
        for here, there in pairwise(np.linspace(start, target, self._pieces(seconds) + 1).tolist()):
            if abort is not None and abort.is_set():
                raise Aborted
            self._doing, (x, y, z) = "moving", there
            timeout_s = self._longest_s(math.dist(here, there))
            # Not to be cut short: a move that is still unread would outlive the command to drop it.
            self._ask(f"G1 X{x:.3f} Y{y:.3f} Z{z:.3f} F{60 * self._speed_mm_s:.1f}", timeout_s)
            self._ask("M400", timeout_s, abort if self._drops_moves else None)
            self._doing = None

    def _longest_s(self, distance_mm: float) -> float:
        return ANSWER_S + distance_mm / min(self._speed_mm_s, SLOWEST_MM_S)

    def _stop(self) -> Vector | None:
        doing, self._doing = self._doing, None
        if doing == "homing" or (doing and self._drops_moves):
            self._in_step = False
            if self._drops_moves:
                self._link.write(b"M410\n")
            if doing == "homing":
                self._link.write(b"M112\n")
                with suppress(Halted):
                    self._drain(QUIET_S)
            return None
        if doing == "moving":
            self._catch_up(timeout_s := self._longest_s(self._speed_mm_s * PIECE_S))
            self._ask("M400", timeout_s)
        return None if self._halted else self._read_position()

    def _read_position(self) -> Vector:
        for line in reversed(self._ask("M114")):
            if found := POSITION.match(line.removeprefix("ok").lstrip()):
                x, y, z = map(float, found.groups())
                return x, y, z
        self._in_step = False
        raise GarbledReply(self.name, "it answered M114 without a position", CHECK_THE_LINE)

    def _ask(self, command: str, timeout_s: float = ANSWER_S, abort: Event | None = None) -> list[str]:
        """The lines of the answer, up to its `ok`."""
        self._catch_up()
        self._in_step = False  # until the answer is in, whatever cuts the wait short
        lines = self._exchange(command, timeout_s, abort)
        self._in_step = True
        return lines

    def _answer(self, command: str, timeout_s: float, abort: Event | None) -> list[str]:
        lines: list[str] = []
        deadline = self._clock.now() + timeout_s
        while not (lines and re.match(r"ok\b", lines[-1])):
            if abort is not None and abort.is_set():
                raise Aborted
            if self._clock.now() >= deadline:
                raise NoAnswer(self.name, f"no answer to {command}", CHECK_THE_LINE)
            if (line := self._next_line(POLL_S)) is not None:
                lines = [*lines[-MAX_UNASKED_LINES:], line]
        return lines

    def _next_line(self, timeout_s: float) -> str | None:
        if (raw := self._link.read_line(timeout_s)) is None:
            return None
        self._notice(line := as_text(raw))
        return line

    def _drain(self, quiet_s: float) -> None:
        for _ in range(MAX_UNASKED_LINES):
            if self._next_line(quiet_s) is None:
                return

    def _catch_up(self, timeout_s: float = ANSWER_S) -> None:
        """A late `ok` would pass for the next command's. Skip all up to an answer that is known by sight."""
        self._drain(0.0)
        if self._in_step:
            return
        self._link.write(b"M114\n")
        deadline = self._clock.now() + timeout_s
        while not any(map(POSITION.search, self._answer("M114", deadline - self._clock.now(), None))):
            pass
        self._drain(QUIET_S)
        self._resume()
        self._in_step = True

    def _resume(self) -> None:
        """What else it takes to be in step again."""

    @abstractmethod
    def _exchange(self, command: str, timeout_s: float, abort: Event | None) -> list[str]:
        """Send one command and return `_answer`."""

    @abstractmethod
    def _notice(self, line: str) -> None:
        """Raise if this line, asked for or not, tells of a restart or a halt."""

    @abstractmethod
    def _step_counts(self) -> str:
        """Of all motors, just after `_read_position`. Empty if the firmware gives none."""

    @abstractmethod
    def _prepare(self) -> None:
        """Absolute mm at full speed, with no bed levelling and no idle timeout."""

    @abstractmethod
    def _declare_position(self, position_mm: dict[str, float]) -> None:
        """Make the firmware take these coordinates for the head's present ones, and hold it there."""

    @abstractmethod
    def _homing_command(self, axes: str) -> str:
        """For XY or XYZ."""

    @abstractmethod
    def _after_homing(self, axes: str) -> None:
        """Allow for any shift of coordinates that an earlier host has left on these axes."""

    @abstractmethod
    def _cool(self) -> None:
        """Switch off the heaters that homing has switched on."""
