"""A 3D printer with Marlin firmware, over its serial port.

Facts, from Marlin's source (bugfix-2.1.x of 2023-01-07, and 1.1.9 and 2.0.5 for homing), under Marlin/src:

- A line may carry a number and a checksum: `N<n> <command>*<XOR of all before the star>`. A bad one earns
  `Error:…`, `Resend: <n>` and then `ok`. `M110 N0` starts the count again (gcode/queue.cpp).
- A restart prints `start`, and zeroes the position and the count (MarlinCore.cpp). Opening the port restarts
  boards with a USB serial adapter, but not those with native USB.
- `echo:busy: processing` comes every 2 s during a long command, `wait` while idle in some builds, and
  temperatures or positions whenever a host has switched their reports on with M155 or M154. An unknown
  command earns `echo:Unknown command` and `ok` (gcode/gcode.cpp).
- `M114` gives the planner's target, to two decimals: `X:0.00 Y:0.00 Z:0.00 E:0.00 Count …` (host/M114.cpp).
- Soft endstops clip a move of a homed axis without a word (module/motion.cpp). `M211` prints them after
  `Min:` and `Max:`. A move of under six steps, 0.075 mm on usual belts, is put off until the next one,
  although `M114` reports it (MIN_STEPS_PER_SEGMENT in module/planner.cpp).
- A motor is off until it first moves, or `M17`. Idle motors are released after 120 s by default. `M84 S0`
  ends that, until the next restart. Nothing is said when they are released, as from the panel.
- `M410` drops all moves at once, so steps may be lost, and is answered up to two seconds later. It is acted
  on as it arrives, even during M400, but without EMERGENCY_PARSER only if its line has no number
  (gcode/queue.cpp). It does not end the command that is running: homing either halts the printer or goes on
  to its next step, and a delta printer, whose `M114` counts A, B and C, goes on to a move's next segment.
- `M112` halts the printer, but lets a move run on for 0.6 s (minkill in MarlinCore.cpp). So M410 goes first.
- `Error:Printer halted. kill() called!` is followed by silence until a restart; a failed homing ends so.
  After `Printer stopped due to errors`, moves are acknowledged and not made (motion/G0_G1.cpp). So they are
  after `echo:Home Z First`, with NO_MOTION_BEFORE_HOMING.
- `G28` first moves z to a clearance, unless given `R0`. With Z_SAFE_HOMING z comes down in the middle of the
  bed; if that is out of reach, z stays unhomed, with `echo:Z Probe Past Bed` and `ok` (calibrate/G28.cpp).
  With PREHEAT_BEFORE_PROBING homing z heats the nozzle and the bed, and leaves them on (module/probe.cpp).
- `G92` shifts the coordinates, those of `M211` too, until the axis is homed (geometry/G92.cpp).
- `M420 S0` switches bed levelling off, which would otherwise bend z.

Prusa-Firmware (0c9bf5d4, Firmware/Marlin_main.cpp) and Marlin 1.0 have no `M410`. On Prusa's a bare `G28`
also probes the bed and switches levelling on, which `M420` cannot undo; `G28 X Y Z` leaves it off.

Prusa-Firmware-Buddy (6.3.0, on the MINI, MK3.5, MK4, XL and CORE One) discards every move and homing after
`M410`, yet answers `ok`, and `M114` gives the target beside an unchanged `Count` (`draining_buffer` in
module/planner.cpp, which only the firmware's own stops clear). So `M410` goes to Marlin itself alone.

Marlin 1.1 clips moves at its soft endstops on unhomed axes too (clamp_to_software_endstops). They are counted
from where the head stood at the start, and so bar one direction. `M211 S0` lifts them, and stores nothing.
"""

import re
from contextlib import suppress
from functools import reduce
from operator import xor
from threading import Event

from drivers.errors import (
    ControllerReset,
    DriverError,
    GarbledReply,
    Halted,
    HomingFailed,
    NeedsHoming,
    NoAnswer,
    Refused,
    StageAlarm,
    WrongIdentity,
)
from drivers.links import SerialLink
from drivers.printer import ANSWER_S, CHECK_THE_LINE, Home, Printer
from drivers.protocols import Clock, Vector
from drivers.wiring import Wiring

BOOT_S = 2.5
"""The boot loader is left alone for this long, since it may take commands for a new firmware."""
GREETINGS = 4
"""A splash screen can hold the firmware up for some seconds more."""
RESENDS = 5
_TRIPLE = r" *X:? ?(-?[\d.]+) *Y:? ?(-?[\d.]+) *Z:? ?(-?[\d.]+)"
LIMITS = re.compile(rf"Min:{_TRIPLE}.*Max:{_TRIPLE}")
KEEPS_MOVING = re.compile(
    r"FIRMWARE_NAME:(?! ?Marlin)|FIRMWARE_NAME:.*(Prusa|Marlin (V1|1\.0))|Count A:.*B:.*C:"
)
"""What gives away a printer that M410 is not known to stop, and to leave fit for more moves."""
ENDSTOPS_ON = re.compile(r"M211 S1|endstops: ?ON", re.IGNORECASE)
PREPARATION = ("G21", "G90", "M220 S100", "M420 S0", "M154 S0", "M84 S0")


def numbered(number: int, command: str) -> str:
    line = f"N{number} {command}"
    return f"{line}*{reduce(xor, line.encode())}"


class MarlinStage(Printer):
    """A 3D printer with Marlin firmware.

    Args:
        port: Such as /dev/ttyUSB0 or COM3.
        speed_mm_s: Along the path. The printer slows z down by itself.
        baud: 115200 or 250000, as the firmware was built.
        home: xyz takes the head down to the bed; without-probe does so while you hold the probe; xy and none
            leave z, or all axes, for you to set. Left out, xyz if the travel reaches z = 0.
        start_mm: With xy or none: the machine position of the mark to which you bring the head.
    """

    def __init__(
        self,
        clock: Clock,
        wiring: Wiring,
        *,
        port: str,
        speed_mm_s: float = 30.0,
        baud: int = 115200,
        home: Home | None = None,
        start_mm: Vector | None = None,
    ) -> None:
        link = wiring.link or SerialLink(f"Marlin printer on {port}", port, baud)
        super().__init__(link, clock, wiring, speed_mm_s, home, start_mm)
        self._number, self._last_word, self._drops_moves = 0, "", True
        self._counts, self._lifted_endstops = "", False

    def close(self) -> None:
        """Give the printer its soft endstops back, and close the link."""
        if self._lifted_endstops:
            self._lifted_endstops = False
            with suppress(DriverError):
                self._link.write(b"M211 S1\n")
        super().close()

    def _identify(self) -> str:
        self._halted, self._doing = False, None
        with suppress(ControllerReset):
            deadline = self._clock.now() + BOOT_S
            while (left_s := deadline - self._clock.now()) > 0:
                self._next_line(left_s)
        self._in_step = False
        for _ in range(GREETINGS - 1):
            with suppress(NoAnswer, ControllerReset):
                self._catch_up()
        report = " ".join(self._ask("M115"))
        named = re.search(r"FIRMWARE_NAME: ?(.*?)(?= [A-Z_]+:| ok|$)", report)
        if named and not re.search("marlin|prusa", report, re.IGNORECASE):
            remedy = "Use the driver `klipper`" if "Klipper" in report else "Check `port`"
            raise WrongIdentity(self.name, f"'{named[1]:.80}' answered, which is no Marlin", remedy)
        self._drops_moves &= bool(named)
        self._read_limits()
        return f"{named[1] if named else 'Marlin'}, motors on at rest"

    def _read_limits(self) -> None:
        if self._way == "none" or not (limits := LIMITS.search(" ".join(self._ask("M211")))):
            return
        x0, y0, z0, x1, y1, z1 = map(float, limits.groups())
        if self._way == "xy":  # limits mean nothing on an axis that is set by hand
            z0, z1 = (corner[2] for corner in self._rig_travel_mm) if self._rig_travel_mm else (-1e4, 1e4)
        self.travel_mm = (x0, y0, z0), (x1, y1, z1)

    def _lift_endstops(self, axes: str) -> None:
        if not ENDSTOPS_ON.search(" ".join(self._ask("M211"))):
            return
        self._lifted_endstops = True
        self._ask("M211 S0")
        if ENDSTOPS_ON.search(" ".join(self._ask("M211"))):
            problem = f"its soft endstops stay on, and would cut moves in {axes} short of the rig's travel"
            raise Refused(self.name, problem, "Give `home: without-probe`")

    def _step_counts(self) -> str:
        return self._counts

    def _prepare(self) -> None:
        for command in PREPARATION:
            self._ask(command)

    def _declare_position(self, position_mm: dict[str, float]) -> None:
        self._ask("G92 " + " ".join(f"{axis.upper()}{value:.3f}" for axis, value in position_mm.items()))
        self._ask("M17 X Y Z")
        self._lift_endstops(", ".join(position_mm))

    def _homing_command(self, axes: str) -> str:
        return "G28 X Y R0" if axes == "XY" else "G28 X Y Z"

    def _after_homing(self, axes: str) -> None:
        self._read_limits()

    def _cool(self) -> None:
        for heater in self._heaters_on():
            self._ask({"B": "M140 S0", "T": "M104 S0"}.get(heater, f"M104 {heater} S0"))

    def _resume(self) -> None:
        self._link.write(b"M110 N0\n")
        self._answer("M110", ANSWER_S, None)
        self._number = 0

    def _exchange(self, command: str, timeout_s: float, abort: Event | None) -> list[str]:
        self._number, self._last_word = self._number + 1, ""
        for _ in range(RESENDS):
            self._link.write(numbered(self._number, command).encode() + b"\n")
            lines = self._answer(command, timeout_s, abort)
            wanted = [int(found[1]) for line in lines if (found := re.match(r"Resend: ?(\d+)", line))]
            if wanted and wanted[-1] != self._number:
                raise ControllerReset(self.name, "it has lost count of its commands", "Home it")
            if not wanted:
                return lines
        raise GarbledReply(self.name, f"it asked for {command} again {RESENDS} times", CHECK_THE_LINE)

    def _notice(self, line: str) -> None:
        if re.fullmatch(r"(.*\\.*)?start", line):  # the boot loader may leave noise before it
            self._in_step, self._doing, self._halted = False, None, False
            raise ControllerReset(self.name, "it has restarted", "Check its power and cable, and home it")
        if re.search("Printer (halted|stopped)", line):
            self._halted, self._doing = True, None
            remedy = "Mend what its display names, such as an unplugged thermistor, and switch it off and on"
            raise Halted(self.name, f"it has halted{self._last_word}", remedy)
        if said := re.match(r"(?:Error|echo):(?!busy|Unknown)(.{1,80})", line):
            self._last_word = f", after saying '{said[1]}'"
        if counted := re.search(r"Count (.*)", line):
            self._counts = counted[1]
        if KEEPS_MOVING.search(line):
            self._drops_moves = False
        if re.match("echo:Z Probe (Past|out)", line, re.IGNORECASE):
            raise HomingFailed(self.name, "it cannot reach the place where z homes", "Check its probe offset")
        if re.match("echo:Home [XYZ]+ First", line, re.IGNORECASE):
            if self._way in ("xy", "none"):
                problem = "its firmware moves no axis that it has not homed itself"
                raise Refused(self.name, problem, "Give `home: without-probe`")
            raise NeedsHoming(self.name, "its motors have been released", "Home it")
        if "busy: paused" in line:
            raise Halted(self.name, "it is waiting for someone at its panel", "Answer it there")
        if "endstops hit" in line and self._doing != "homing":
            raise StageAlarm(self.name, "it ran into a limit switch", "Check the rig's travel, and home it")
