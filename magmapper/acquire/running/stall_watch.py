"""Noticing that readings have ceased to follow the stage: the probe stands still, or its sensor has hung.

Equal readings prove nothing by themselves, since a field may well be flat in places. So they only raise a
doubt, and a tour of the scan's far ends settles it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from drivers.protocols import MAGNITUDE
from magmapper.acquire.rigs.rig_file import RigSetup
from magmapper.acquire.running.dwelling import Dwell
from magmapper.acquire.running.sampling import scatter
from magmapper.files.scan_legs import Leg
from magmapper.files.scan_sensors import MountedSensor, columns_of
from magmapper.physics.arrays import Array
from magmapper.physics.calibration.tumble import EARTH_SPAN_uT

ALIKE_SIGMAS = 8.0
"""Of one mean. Two means of the same field differ by less."""
FIRST_DOUBT = 3
"""Moves in a row with no change. It doubles with each tour, so that a flat field costs little time."""
PLAIN = 30.0
"""A change this many times the least visible one cannot have been missed by chance, or shimmed away."""
CLEAR, CLEAR_MOVES = 3.0, 3
"""Nor can one of this many times, if it has come with so many moves. A passing car would give two."""
UNEVENNESS = 0.01
"""Of a field that is stronger than the Earth's, and whose source is not described."""
PARTS_OF_LEG = 4


@dataclass(frozen=True, eq=False)
class Visit:
    """A dwell, or a leg of a sweep."""

    t_s: float
    at_mm: Array
    """Where it ended."""
    counts: Array
    """(n, 3 × sensors): the dwell's mean, or the means of the leg's parts."""
    sigma_counts: Array
    samples: Array

    @classmethod
    def of_dwell(cls, dwell: Dwell, at_mm: Array, zero_s: float) -> "Visit":
        """`zero_s` is when the scan began, by the rig's clock."""
        return cls(dwell.t_s - zero_s, at_mm, dwell.mean_counts[None], dwell.sigma_counts, dwell.counts)

    @classmethod
    def of_leg(cls, leg: Leg, at_mm: Array) -> "Visit":
        """It needs `PARTS_OF_LEG` samples."""
        samples = leg.samples["counts"]
        means = np.array([part.mean(axis=0) for part in np.array_split(samples, PARTS_OF_LEG)])
        noise = np.hypot(scatter(samples), np.repeat(leg.sweep["step_counts"], 3))
        return cls(float(leg.row["t_s"]), at_mm, means, noise / np.sqrt(len(samples) / PARTS_OF_LEG), samples)


@dataclass(eq=False)
class StallWatch:
    """Of one moving sensor under one coil setting."""

    setup: RigSetup
    index: int
    currents_A: dict[str, float]
    moves: int = 0
    """Since the reading last changed."""
    since_s: float = 0.0
    """The time of the visit at which it did, which may itself have fallen short of its place."""
    _patience: int = FIRST_DOUBT
    _last: Visit | None = None
    _is_frozen: bool = True
    _clear_moves: int = 0
    _greatest_uT: float = 0.0
    _greatest_mm: list[Array] = field(default_factory=list)

    @property
    def sensor(self) -> MountedSensor:
        """The one that is watched."""
        return self.setup.sensors[self.index]

    def see(self, visit: Visit) -> bool:
        """Returns whether the reading has changed."""
        last, self._last, own = self._last, visit, columns_of(self.index)
        counts = np.vstack([(last or visit).counts[-1], visit.counts])[:, own]
        change_uT = float(np.ptp(self.sensor.measured_uT(counts), axis=0).max())
        has_moved = last is not None and not np.array_equal(last.at_mm, visit.at_mm)
        if last is None or change_uT > self._visible_uT(visit):
            self.moves, self.since_s, self._is_frozen = 0, visit.t_s, True
            self._clear_moves += has_moved and change_uT > CLEAR * self._visible_uT(visit)
            if last and has_moved and change_uT > self._greatest_uT:
                self._greatest_uT, self._greatest_mm = change_uT, [last.at_mm, visit.at_mm]
            return True
        self.moves += has_moved
        samples = np.vstack([last.samples[-1], visit.samples])[:, own]
        self._is_frozen &= not np.nansum(np.ptp(samples, axis=0))
        return False

    def finds_stall(
        self, points_mm: Callable[[], Array], look: Callable[[Array], Visit], least_moves: int | None = None
    ) -> bool:
        """Settle any doubt, by a `look` at the far ends of the points. `least_moves` raise one."""
        if self._last is None or self.moves < (least_moves or self._patience):
            return False
        self._patience *= 2
        points = points_mm()
        middle = np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()
        ends = points[np.unique([*points.argmin(axis=0), *points.argmax(axis=0), middle])]
        expected_uT = max(self._expected_uT(ends, self._last), self._greatest_uT)
        is_plain = self._clear_moves >= CLEAR_MOVES or expected_uT >= PLAIN * self._visible_uT(self._last)
        for place in [*self._greatest_mm, *ends]:
            if not (is_plain or self._is_frozen) or self.see(look(place)):
                return False
        return is_plain or self._is_frozen  # a coarse sensor may have changed by one step

    def _visible_uT(self, visit: Visit) -> float:
        sigma_uT = self.sensor.measured_sigma_uT(visit.sigma_counts[columns_of(self.index)]).max()
        return ALIKE_SIGMAS * float(np.hypot(sigma_uT, self.setup.noise_uT))

    def _expected_uT(self, places_mm: Array, visit: Visit) -> float:
        """By how much the reading should differ between these places."""
        sensor, described = self.sensor, {coil.name: coil for coil in self.setup.coils}
        on = {name: amperes for name, amperes in self.currents_A.items() if amperes}
        if not on or not described.keys() >= on.keys():
            strength_uT = np.linalg.norm(sensor.measured_uT(visit.counts[-1, columns_of(self.index)]))
            return UNEVENNESS * float(strength_uT - EARTH_SPAN_uT[1])
        at_mm = places_mm + sensor.offset_mm
        field_uT = np.sum([on[name] * described[name].field_per_ampere(at_mm) for name in on], axis=0)
        if sensor.components == MAGNITUDE:
            return float(np.ptp(np.linalg.norm(field_uT, axis=1)))
        return float(np.ptp((field_uT @ sensor.calibration.mounting)[:, sensor.columns], axis=0).max())
