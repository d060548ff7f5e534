"""Taking one leg of a sweep: samples and position reports on one clock, handed on twice a second."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from drivers.errors import DriverError, PassingFault, StuckSensor
from drivers.protocols import Magnetometer, sheet_of
from magmapper.acquire.plans.sweep_path import STILL_S, SweepPath
from magmapper.acquire.rig import Rig
from magmapper.acquire.running.dwelling import MAX_FAILED_SHARE
from magmapper.files.scan_legs import REPORT, Leg, leg_dtype, leg_sample_dtype

SAMPLE_RATE_HZ = 80.0
"""At most. It folds 50 and 60 Hz and their first harmonics to 10 Hz or more, which a stretch averages out."""
REPORT_S = 0.2
"""Grbl's manual asks for no more than five requests a second."""
RAMP_REPORT_S = 0.08
"""For the moment in which the speed changes."""
ARRIVAL_REPORT_S = 0.02
PIECE_S = 0.35
"""The first report after this long ends a piece, so that a kill costs under 0.6 s."""


def axis_delays_s(sensor: Magnetometer) -> tuple[float, float, float]:
    """From a sample's stamp to the moment at which each axis is read, as far as the driver knows."""
    return getattr(sensor, "delays_s", (sensor.conversion_s / 2,) * 3)


class LegTaker:
    """One try at one leg. `keep` gets each piece; the times in it count from `zero_s`."""

    def __init__(
        self,
        rig: Rig,
        header: Mapping[str, Any],
        labels: Mapping[str, int],
        zero_s: float,
        keep: Callable[[Leg], None],
    ) -> None:
        self._rig, self._header, self._zero_s, self._keep = rig, header, zero_s, keep
        self._row = np.zeros((), leg_dtype(header))
        for name, number in labels.items():
            self._row[name] = number
        self._samples: list[tuple[list[float], float, list[float]]] = []
        self._reports: list[tuple[Any, Any]] = []
        self._faults: list[PassingFault] = []
        self._paced = [sheet_of(sensor).sets_pace for sensor in rig.sensors.drivers]
        self._taken, self._slot_s, self._kept_s = 0, -math.inf, 0.0

    def take(self, path: SweepPath) -> None:
        """However it ends, the stage stands and what was sampled has been handed on."""
        rig, row = self._rig, self._row
        start, end = path.waypoints_mm[row["leg"] : row["leg"] + 2]
        rig.motion.stand_at(start, rig.abort)
        row["set_A"] = [rig.coils.setpoints_A[name] for name in rig.coils.names]
        row["measured_A"], row["T_C"] = np.nan, rig.sensors.temperatures_C()
        try:
            if (start == end).all():
                self._stand()
            else:
                self._move(path, start, end)
            self._confirm_currents()
        except BaseException:
            self._cut_short()
            raise
        row["ended"] = True
        self._hand_on()
        if self._faults:
            fault = self._faults[0]
            rig.on_note(f"{fault.instrument}: {fault.problem}. Samples lost: {len(self._faults)}.")

    def _stand(self) -> None:
        rig, row = self._rig, self._row
        rig.motion.settle(rig.abort)
        row["to_mm"] = row["from_mm"] = rig.motion.to_machine(rig.motion.position())
        row["approach"] = rig.motion.approach
        row["t_s"] = self._kept_s = self._now_s
        while self._now_s < row["t_s"] + STILL_S:
            self._sample()
            if self._now_s > self._kept_s + PIECE_S:
                self._hand_on()
        try:
            rig.motion.position()  # raises if the stage has not stayed
        except DriverError:
            row["bad"] = True
            raise

    def _move(self, path: SweepPath, start: np.ndarray, end: np.ndarray) -> None:
        rig, row, pace = self._rig, self._row, path.pace
        rest = rig.motion.set_off(start, end, pace.speed_mm_s)
        row["from_mm"], row["to_mm"] = rest.position_mm, rig.motion.to_machine(end)
        row["approach"] = rig.motion.approach
        row["t_s"] = self._kept_s = reported_s = rest.t_s[0] - self._zero_s
        ramp_s = pace.speed_mm_s / pace.acceleration_mm_s2
        due_s = reported_s + pace.moving_s(math.dist(start, end))
        while True:
            is_ramping = not row["t_s"] + ramp_s < reported_s < due_s - ramp_s - REPORT_S
            next_s = reported_s + (RAMP_REPORT_S if is_ramping else REPORT_S)
            if reported_s < due_s + ramp_s:
                next_s = min(next_s, max(due_s, reported_s + ARRIVAL_REPORT_S))
            self._sample()
            while self._now_s < next_s:
                self._sample()
            report = rig.motion.report()
            reported_s = report.t_s[0] - self._zero_s
            self._reports.append((np.subtract(report.t_s, self._zero_s), report.position_mm))
            if not report.moving:
                row["to_mm"] = report.position_mm
                return
            if reported_s > self._kept_s + PIECE_S:
                self._hand_on()

    @property
    def _now_s(self) -> float:
        return self._rig.clock.now() - self._zero_s

    def _sample(self) -> None:
        rig, stamps, counts, took_s = self._rig, [], list[float](), 0.0
        rig.clock.sleep(self._slot_s - self._now_s, rig.abort)
        self._slot_s = self._now_s + 1 / SAMPLE_RATE_HZ
        self._taken += 1
        try:
            rig.sensors.discard()
            for sensor, is_paced in zip(rig.sensors.drivers, self._paced, strict=True):
                asked_s = self._now_s
                counts += sensor.read_counts()
                # An instrument that keeps its own pace has measured just before its answer, whenever asked.
                stamps.append(self._now_s - sensor.conversion_s if is_paced else asked_s)
                took_s += 0.0 if is_paced else self._now_s - asked_s
        except PassingFault as fault:
            self._faults.append(fault)
            if isinstance(fault, StuckSensor) or len(self._faults) > 1 + MAX_FAILED_SHARE * self._taken:
                raise
        else:
            self._samples.append((stamps, took_s, counts))

    def _confirm_currents(self) -> None:
        try:
            self._row["measured_A"] = list(self._rig.coils.measure().values())
        except DriverError:  # a supply that does not answer may well have lost its power
            self._row["bad"] = True
            raise

    def _cut_short(self) -> None:
        """The first failure says most, so later ones are passed over."""
        with suppress(DriverError):
            self._rig.motion.halt()
        if self._taken:
            with suppress(DriverError):
                self._confirm_currents()
            self._hand_on()

    def _hand_on(self) -> None:
        sensors, row = self._rig.sensors, self._row.copy()
        samples = np.zeros(len(self._samples), leg_sample_dtype(len(sensors.drivers)))
        if self._samples:
            stamps, samples["took_s"], counts = zip(*self._samples, strict=True)
            samples["t_s"], samples["counts"] = stamps, sensors.spread(np.array(counts))
        reports = np.array(self._reports, REPORT)
        row["samples"], row["reports"] = len(samples), len(reports)
        self._samples, self._reports, self._kept_s = [], [], self._now_s
        self._keep(Leg(self._header["sweep"], row, samples, reports))
