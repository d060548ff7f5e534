"""What stage drivers have in common: the time of a move, and knowing when a position can be trusted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event
from typing import Literal

from drivers.errors import Aborted, DriverError, NeedsHoming, Refused, StageAlarm, require_between
from drivers.links import Link
from drivers.protocols import Clock, Vector

Motors = Literal["on", "off"]

SLOWEST_MM_S = 0.01
USUAL_ACCELERATION_MM_S2 = 50.0
LATE_FACTOR, LATE_S = 1.5, 2.0
"""A move that takes this many times as long as it should, and these seconds more, has failed."""


def travel_time_s(distance: float, speed: float, acceleration: float) -> float:
    """From rest to rest, in any one unit of length."""
    if distance * acceleration < speed**2:
        return 2 * math.sqrt(distance / acceleration)
    return distance / speed + speed / acceleration


def show_mm(position: Sequence[float]) -> str:
    return "({:.3f}, {:.3f}, {:.3f}) mm".format(*position)


@dataclass(frozen=True)
class Homing:
    """How a stage finds its reference, so that the way there can be checked beforehand."""

    position_mm: Vector | None = None
    """Where it ends, in machine coordinates, if the controller says."""
    order: tuple[tuple[int, ...], ...] = ((0, 1, 2),)
    """The groups of axes that move, one group after the other."""
    by_hand: bool = False
    """There are no switches: `home` moves nothing, and takes the present place for `position_mm`."""
    asks: bool = False
    """`home` itself has the operator lend a hand."""


Z_FIRST = ((2,), (0, 1))


class HomedStage(ABC):
    """Keeps the last confirmed position, and stops the stage whenever homing or a move fails."""

    def __init__(self, link: Link, clock: Clock, speed_mm_s: float, motors: Motors | None) -> None:
        self.name = link.name
        require_between(self.name, "speed_mm_s", speed_mm_s, SLOWEST_MM_S, 1000)
        if motors not in ("on", "off", None):
            raise Refused(self.name, f"motors is {motors!r}", "Give on or off, or leave it out")
        self.travel_mm: tuple[Vector, Vector] | None = None
        self.homing = Homing()
        self._link, self._clock, self._motors = link, clock, motors
        self._speed_mm_s = speed_mm_s
        self._acceleration_mm_s2 = USUAL_ACCELERATION_MM_S2
        self._rest_s = 0.0
        self._tolerance_mm = 0.0
        self._connected = False
        self._position: Vector | None = None

    def connect(self) -> str:
        """Open the link and return the controller's identity. The stage then needs homing."""
        self.close()
        self._link.open()
        self._connected = True
        return self._identify()

    def close(self) -> None:
        """Close the link and forget the position."""
        self._connected, self._position = False, None
        self._link.close()

    def home(self, abort: Event | None = None) -> None:
        """Find the reference position, which every move needs first."""
        self._position = None
        with self._stopping_on_failure(abort):
            self._position = self._home(abort)

    def move_to(self, position_mm: Sequence[float], abort: Event | None = None) -> Vector:
        """Move in a straight line to machine coordinates in mm, and return the position reported at rest."""
        target = self._within_travel(position_mm)
        start = self.position_mm()
        with self._stopping_on_failure(abort):
            self._move(start, target, abort)
            self._clock.sleep(self._rest_s, abort)
            self._position = target
            return self.position_mm()

    def move_time_s(self, distance_mm: float) -> float:
        """About how long `move_to` takes over this distance. Needs no connection."""
        return travel_time_s(distance_mm, self._speed_mm_s, self._acceleration_mm_s2) + self._rest_s

    def position_mm(self) -> Vector:
        """The reported position in machine coordinates. Raises if it is not where the last move ended."""
        expected = self._position
        if expected is None:
            raise NeedsHoming(self.name, "its position is not known", "Home it")
        try:
            reported = self._read_position()
            if math.dist(reported, expected) > self._tolerance_mm:
                problem = f"it reports {show_mm(reported)} and should be at {show_mm(expected)}"
                raise StageAlarm(
                    self.name, problem, "See that nothing else moves or restarts it, and home it"
                )
        except NeedsHoming:
            self._position = None
            raise
        return reported

    def make_safe(self) -> None:
        """Stop any motion. The position stays known if the controller still knows it."""
        if self._connected:
            trusted, self._position = self._position is not None, None
            stopped_at = self._stop()
            if trusted:
                self._position = stopped_at

    def _describe_motors(self, holding: bool, remedy: str) -> str:
        """Check the state that the controller leaves its motors in, and word it for the identity."""
        found = "on" if holding else "off"
        if self._motors not in (None, found):
            problem = f"its motors are {found} at rest, but the rig asks for {self._motors}"
            raise Refused(self.name, problem, remedy)
        return f"motors {found} at rest"

    def _within_travel(self, position_mm: Sequence[float]) -> Vector:
        x, y, z = map(float, position_mm)
        target = (x, y, z)
        if not all(map(math.isfinite, target)):
            raise Refused(self.name, f"{show_mm(target)} is no position", "Give three finite numbers")
        if self.travel_mm is not None:
            low, high = self.travel_mm
            if not all(a - 1e-6 <= value <= b + 1e-6 for a, value, b in zip(low, target, high, strict=True)):
                problem = f"{show_mm(target)} is outside its travel, {show_mm(low)} to {show_mm(high)}"
                raise Refused(self.name, problem, "Move or shrink the volume, or correct the rig's origin")
        return target

    @contextmanager
    def _stopping_on_failure(self, abort: Event | None) -> Iterator[None]:
        if abort is not None and abort.is_set():
            raise Aborted
        try:
            yield
        except BaseException as failure:  # Ctrl-C too
            if isinstance(failure, NeedsHoming):
                self._position = None
            with suppress(DriverError):  # the first failure says more
                self.make_safe()
            raise

    @abstractmethod
    def _identify(self) -> str:
        """Check the controller on a fresh connection, and read its limits."""

    @abstractmethod
    def _home(self, abort: Event | None) -> Vector: ...

    @abstractmethod
    def _move(self, start: Vector, target: Vector, abort: Event | None) -> None:
        """Return when the motion has ended."""

    @abstractmethod
    def _read_position(self) -> Vector:
        """Of a stage that should be at rest."""

    @abstractmethod
    def _stop(self) -> Vector | None:
        """Bring the stage to rest. Return where, or None if the controller no longer knows."""


@dataclass(frozen=True)
class Report:
    """Where a moving stage says that it is, in machine coordinates."""

    t_s: Vector
    """When each axis was asked, by the rig's clock."""
    position_mm: Vector
    moving: bool


class ReportingStage(HomedStage):
    """A stage that can tell its position while it moves, as a sweep needs.

    After `start_move`, call `report` until it is no longer `moving`, or else `make_safe`.
    """

    _target: Vector = (0.0, 0.0, 0.0)
    _overdue_s = math.inf

    def __init__(
        self,
        link: Link,
        clock: Clock,
        speed_mm_s: float,
        motors: Motors | None,
        sweep_speed_mm_s: float | None = None,
    ) -> None:
        super().__init__(link, clock, speed_mm_s, motors)
        self._sweep_speed_mm_s = speed_mm_s if sweep_speed_mm_s is None else sweep_speed_mm_s
        require_between(self.name, "sweep_speed_mm_s", self._sweep_speed_mm_s, SLOWEST_MM_S, 1000)

    @property
    def sweep_speed_mm_s(self) -> float:
        """The highest for `start_move`. Connecting may lower it to the controller's limit."""
        return self._sweep_speed_mm_s

    @property
    def acceleration_mm_s2(self) -> float:
        """A guess, until the controller is connected."""
        return self._acceleration_mm_s2

    def start_move(self, position_mm: Sequence[float], speed_mm_s: float) -> Report:
        """Set off in a straight line, and return at once with the position of rest that it left."""
        target, speed = self._within_travel(position_mm), min(speed_mm_s, self._sweep_speed_mm_s)
        start = self.position_mm()
        now = self._clock.now()
        with self._stopping_on_failure(None):
            self._start_move(start, target, speed)
        due_s = travel_time_s(math.dist(start, target), speed, self._acceleration_mm_s2)
        self._target, self._overdue_s = target, now + LATE_FACTOR * due_s + LATE_S
        return Report((now, now, now), start, moving=False)

    def report(self) -> Report:
        """Of the move that `start_move` began. It is `moving` until it rests at its target."""
        with self._stopping_on_failure(None):
            report = self._report()
            # A controller may call itself idle before it has begun.
            if not report.moving and math.dist(report.position_mm, self._target) <= self._tolerance_mm:
                self._position = self._target
                self._arrived()
                return report
            if min(report.t_s) > self._overdue_s:
                problem = (
                    f"a move to {show_mm(self._target)} got no further than {show_mm(report.position_mm)}"
                )
                raise StageAlarm(self.name, problem, "See that the stage is free to move, and home it")
            return Report(report.t_s, report.position_mm, moving=True)

    def rest(self, abort: Event | None = None) -> None:
        """After a move, wait until the motors are in the state that they keep during a dwell."""
        self._clock.sleep(self._rest_s, abort)

    @abstractmethod
    def _start_move(self, start: Vector, target: Vector, speed_mm_s: float) -> None:
        """Return as soon as the controller has accepted it."""

    @abstractmethod
    def _report(self) -> Report:
        """Whether moving or not. Raises on any alarm."""

    def _arrived(self) -> None:
        """The move that `_start_move` began has ended."""
