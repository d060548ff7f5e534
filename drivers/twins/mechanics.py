"""The moving parts of a simulated stage, whichever controller drives them."""

import math
from dataclasses import dataclass

import numpy as np

from drivers.motion import travel_time_s
from drivers.protocols import Clock, Vector


@dataclass(frozen=True)
class Mechanics:
    """`scatter_mm` is the σ of each axis after a move. An axis trails its motor by half of `backlash_mm`."""

    travel_mm: Vector = (200.0, 200.0, 200.0)
    scatter_mm: float = 0.0
    backlash_mm: float = 0.0


class Axis:
    """Positions are measured from the true machine zero, which a restarted controller does not know."""

    def __init__(self, clock: Clock, mechanics: Mechanics, rng: np.random.Generator, at_mm: float) -> None:
        self._clock, self._mechanics, self._rng = clock, mechanics, rng
        self._start_mm = self.target_mm = at_mm
        self._start_s = self.arrival_s = -math.inf
        self._speed = self._acceleration = 1.0
        self._error_mm = 0.0

    @property
    def moving(self) -> bool:
        return self._clock.now() < self.arrival_s

    def motor_mm(self) -> float:
        if not self.moving:
            return self.target_mm
        direction = math.copysign(1.0, self.target_mm - self._start_mm)
        elapsed_s, left_s = self._clock.now() - self._start_s, self.arrival_s - self._clock.now()
        if elapsed_s < left_s:
            return self._start_mm + direction * self._distance_from_rest(elapsed_s)
        return self.target_mm - direction * self._distance_from_rest(left_s)

    def carriage_mm(self) -> float:
        return self.motor_mm() + self._error_mm

    def move(self, target_mm: float, speed: float, acceleration: float) -> None:
        self.halt()
        distance = target_mm - self._start_mm
        if distance:
            self.target_mm, self._speed, self._acceleration = target_mm, speed, acceleration
            self._start_s = self._clock.now()
            self.arrival_s = self._start_s + travel_time_s(abs(distance), speed, acceleration)
            scatter = self._mechanics.scatter_mm * self._rng.standard_normal()
            self._error_mm = scatter - math.copysign(self._mechanics.backlash_mm / 2, distance)

    def brake(self) -> None:
        if self.moving:
            now, here = self._clock.now(), self.motor_mm()
            braking_s = min(now - self._start_s, self._speed / self._acceleration, self.arrival_s - now)
            run_out = math.copysign(self._distance_from_rest(braking_s), self.target_mm - self._start_mm)
            # From here on it is the second half of a short move.
            self._start_mm, self.target_mm = here - run_out, here + run_out
            self._start_s, self.arrival_s = now - braking_s, now + braking_s

    def halt(self) -> None:
        self._start_mm = self.target_mm = self.motor_mm()
        self.arrival_s = -math.inf

    def _distance_from_rest(self, seconds: float) -> float:
        rising_s = min(seconds, self._speed / self._acceleration)
        return self._acceleration * rising_s * (seconds - rising_s / 2)
