"""A short simulated scan with one fault injected, and a verdict on how it ends."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from drivers.twins import Fault
from magmapper.acquire import events
from magmapper.acquire.faults import RigUnsafe
from magmapper.acquire.plans.plan_file import load_plan
from magmapper.acquire.rig import Rig
from magmapper.acquire.rigs.instruments import build_instruments
from magmapper.acquire.scanning import scan
from magmapper.errors import MagmapperError
from magmapper.files.scan_file import is_scan, read_record
from tests.harness.scans import reading_errors_uT, write_plan

Kinds = dict[str, tuple[str, ...]]
"""The kinds of fault that strike each instrument."""

_CABLE = ("timeout", "garbled", "unplugged", "reset")
_SLIPS = ("garbled", "unplugged")
_PRINTER = {"travel": {"min_mm": [0, 0, 0], "max_mm": [220, 220, 220]}, "origin_mm": [100, 100, 30]}
_FLUXGATE = {"uT_per_V": dict.fromkeys("xyz", 100), "channels": {"x": 101, "y": 102, "z": 103}}


def _sensor(driver: str, *more_kinds: str, **options: Any) -> tuple[dict[str, Any], Kinds]:
    return {"sensor": {"driver": driver, "options": options}}, {"sensor": (*_CABLE, "spike", *more_kinds)}


def _printer(driver: str, **options: Any) -> tuple[dict[str, Any], Kinds]:
    stage = {"driver": driver, "options": {"port": "none", "speed_mm_s": 100, **options}, **_PRINTER}
    return {"stage": stage}, {"stage": (*_CABLE, "halted")}


RIGS: dict[str, tuple[dict[str, Any], Kinds]] = {
    "paper": (
        # At this cycle count, a sensor that has silently restarted reads with the wrong gain.
        {"sensor": {"options": {"cycle_count": 300}}},
        {
            "sensor": (*_CABLE, "spike", "stuck"),
            "stage": (*_CABLE, "limit"),
            "supply_x": (*_CABLE, "compliance"),
        },
    ),
    "marlin": _printer("marlin"),
    "marlin, z by hand": _printer("marlin", home="xy", start_mm=[0, 0, 40]),
    "klipper": _printer("klipper"),
    "serial-lines": _sensor("serial-lines", "stuck", port="none", unit="uT"),
    "serial-lines, on request": _sensor("serial-lines", "stuck", port="none", unit="uT", request="?"),
    "thm1176": _sensor("thm1176", address="none", model="LF"),  # the MF's last digit exceeds WRONG_uT
    "lakeshore-f71": _sensor("lakeshore-f71", port="none"),
    "lakeshore-425": _sensor("lakeshore-425", port="none"),
    "scpi-voltage": _sensor("scpi-voltage", address="none", **_FLUXGATE),
    "manual": (
        {
            "sensor": {"driver": "manual", "options": {"unit": "uT", "components": "xyz"}},
            "stage": {"driver": "manual", **_PRINTER},
            "supplies": {"supply_x": {"driver": "manual"}},
        },
        dict.fromkeys(("sensor", "stage", "supply_x"), _SLIPS),
    ),
    "several sensors": (
        {
            "other_sensors": {"outer": {"driver": "rm3100-spi", "offset_mm": [0, 15, 0]}},
            "reference_sensor": {"driver": "serial-lines", "options": {"port": "none", "unit": "uT"}},
        },
        dict.fromkeys(("outer", "reference_sensor"), (*_CABLE, "spike", "stuck")),
    ),
}
"""The changes to the paper's rig, and the faults to try, for each driver."""
LASTING_KINDS = ("timeout", "garbled", "unplugged", "stuck")
WRONG_uT = 0.3
"""Six times the scatter of these short dwells. The scan's points and settings differ by over 1 µT."""


class Trial:
    def __init__(self, folder: Path, rig_name: str = "paper") -> None:
        changes, self._kinds = RIGS[rig_name]
        rig = changes | {"simulation": {"backlash_mm": 0.2}}
        path = write_plan(folder, rig, points=[[60, 0, 0], [-40, 50, 20]], reference={"every": 1})
        self.plan, self.output = load_plan(path), folder / "scan.h5"
        self.setup = self.plan.load_rig()

    def faults(self, stride: int = 1) -> Iterator[Fault]:
        self.outcome(None)
        every = [
            Fault(kind, instrument, at_exchange=exchange, duration_s=duration_s)  # type: ignore[arg-type]
            for instrument, kinds in self._kinds.items()
            for kind in kinds
            for duration_s in ((0.0, math.inf) if kind in LASTING_KINDS else (0.0,))
            for exchange in range(1, self.exchanges[instrument] + 1)
        ]
        return iter(every[::stride])

    def outcome(self, fault: Fault | None) -> str:
        """One of completed, stopped and warned; or, starting with FAILED, what went wrong."""
        self.output.unlink(missing_ok=True)
        instruments = build_instruments(self.setup)
        world = instruments.world
        assert world
        if fault:
            world.faults.add(fault)
        ending, announced = "completed", list[events.Event]()
        try:
            with Rig(self.setup, instruments).opened() as rig:
                scan(self.plan, self.output, rig=rig, on_event=announced.append)
        except RigUnsafe as error:
            ending = (
                "warned" if fault and fault.instrument in str(error) else "FAILED: the wrong supply is named"
            )
        except MagmapperError:
            ending = "stopped"
        self.exchanges = world.faults.exchanges
        world.clock.sleep(1)
        if np.abs(world.currents_A()[ending == "warned" :]).max() > 1e-6:
            return "FAILED: a coil is on"
        readings = read_record(self.output).readings() if is_scan(self.output) else None
        if readings and reading_errors_uT(self.setup, readings).max() > WRONG_uT:
            return "FAILED: a wrong reading is stored as good"
        stored = int(np.sum(readings.probe == 0)) if readings else 0
        if stored < sum(isinstance(event, events.Measured) for event in announced):
            return "FAILED: a finished dwell is lost"
        if ending == "completed" and not (
            readings and sorted(readings.rows[(readings.rows > 0) & (readings.probe == 0)]) == [1, 2]
        ):
            return "FAILED: a point is missing"
        return ending
