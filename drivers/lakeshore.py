"""Lake Shore's F71 and F41 teslameters and Model 425 gaussmeter.

Lake Shore's own package, `lakeshore` 1.10, is a source here but is not used: it finds a serial instrument
by going through all USB ports, where a rig opens only the address that it is given.

It also gives, for all three meters: messages end in LF and replies in CR LF, and a bare LF and 100 ms of
waiting clear what an earlier program left.

F71 and F41, from that package's teslameter.py and xip_instrument.py, unless another source is named:

- USB is a serial port at 115200 baud with RTS/CTS; Ethernet is a socket on port 7777. Queries are joined
  by `;:`.
- `SENS:MODE DC`, `SENS:RANGE:AUTO`, `SENS:RANGE <largest field>` and `SENS:AVERAGE:COUNT <samples of 10 ms>`
  set it up. `PROBE:AXES?` gives the number of axes.
- The average rolls: a reading is the mean of the latest samples, and is renewed every 10 ms (the manual,
  section 3.4.2). Its window may be 10 s; this driver stops at 1 s, since Stop has to wait for a reading.
- `UNIT:FIELD` is TESLA or GAUSS. Whether replies follow it, or only the display, is unconfirmed: NICOS takes
  them for tesla without asking. So the meter is kept in tesla, as in MPIMeasurements.jl.
- `FETCH:DC? ALL` gives the magnitude, then x, y and z (as those two read it; the package's own test has x,
  y and z alone). A one-axis probe is read with `FETCH:DC? X`, as one public driver does: whether the bare
  query keeps the sign is unconfirmed.
- `STAT:OPER:COND?`: bit 0 no probe, bit 1 overload, bit 2 changing range. `STAT:OPER:EVEN?` gives those that
  have come on since it was last asked. `STAT:QUES:COND?`: bits 0 to 2 a sensor's fault, 3 the probe's memory,
  4 temperature compensation, 5 invalid probe, 8 calibration, 9 heartbeat.
- `FETCH:TEMP?` gives the probe's temperature, in °C (MPIMeasurements.jl).
- Its USB identity is 1FB9:0405, or 0406. Linux's table in drivers/usb/serial/cp210x.c has Lake Shore's meters
  up to 0404, the 425 among them, but not these. That they too have a CP210x bridge is unconfirmed.
- The highest range, 35 T, is unconfirmed.

Model 425, from its user's manual, pages 50, 52, 56 and 57, unless another source is named:

- 57600 baud, 7 data bits, odd parity (the package's model_425.py). The identity is like
  `LSCI,MODEL425,4250022,1.0`.
- It needs 30 ms of silence after each message or reply, and takes at most 30 messages a second.
- `UNIT?`: 1 gauss, 2 tesla, 3 oersted, 4 A/m. `RDGFIELD?` gives the field in that unit (PyMeasure). Fields
  are written `±nnn.nnnE±nn`. The relative reading has a query of its own.
- `TYPE?`: 40 or 50 high sensitivity, 41 or 51 high stability, 42 or 52 ultra-high sensitivity. Settings
  reach 350 kG. A high-sensitivity probe has ranges 1 to 4, from 35 G to 35 kG (PyMeasure). For the other two
  types the ends, 350 kG and 35 G, are unconfirmed, and the lower ranges are not known.
- `RDGMODE?` gives the mode, the filter and the band. `RDGMODE 1,0,1` is DC with no filter; `AUTO` and `RANGE`
  choose the range (PyMeasure).
- `OPST?`: bit 0 no probe, bit 1 overload, bit 4 invalid probe, bit 6 calibration error (the Simons
  Observatory's socs; the manual's page was not seen).
- No source has a query of the temperature. Unconfirmed: what an overloaded reading looks like, and that a
  reading is renewed 30 times a second, as often as it may be asked for.
"""

import math
import re
from typing import Literal

from drivers.errors import GarbledReply, NoAnswer, Refused, SelfTestFailed, require_between
from drivers.links import Link, SerialLink, VisaLink
from drivers.meter import CHECK_THE_LINE, MAX_LATE_REPLIES, Meter
from drivers.protocols import Clock, Counts
from drivers.readouts import HALL_PROBE, NUMBER, Axis
from drivers.wiring import Wiring

HIGHEST_RANGE_T = 35.0
NO_PROBE, OVERLOAD, RANGING = 1, 2, 4
CHECK_THE_PROBE = "Check the probe and its plug"
CLEARING_S = 0.1
TRIES = 30
"""At one reading, while the meter changes its range or someone presses its keys."""

SAMPLE_S = 0.01
LAG_S = 2 * SAMPLE_S
"""The sample that is under way, and as long again for the meter to work it into its average."""
F71_SETTINGS = "SENS:MODE?;:UNIT:FIELD?;:SENS:AVERAGE:COUNT?"
F71_STATUS = "STAT:OPER:EVEN?;:STAT:OPER:COND?;:STAT:QUES:COND?"
F71_FAULTS = {
    0: "x sensor",
    1: "y sensor",
    2: "z sensor",
    3: "probe's memory",
    4: "temperature compensation",
    5: "probe",
    8: "calibration",
    9: "heartbeat",
}
PROBE_SPAN_C = (-273.15, 500.0)
"""Anything else is its way of saying that it has no thermometer."""

UNITS_425_uT = {1: 100.0, 2: 1e6, 3: 100.0, 4: 0.4 * math.pi}
HIGHEST_425_uT = {0: 3.5e6, 1: 3.5e7, 2: 3.5e3}
"""By the last digit of the probe's type."""
HIGH_SENSITIVITY_425_uT = {1: 3.5e3, 2: 3.5e4, 3: 3.5e5, 4: 3.5e6}
RENEWAL_425_S = 1 / 30
DC_UNFILTERED = "RDGMODE 1,0,1"
FAULTS_425 = {4: "probe", 6: "calibration"}


class _LakeShore(Meter):
    def _greet(self) -> None:
        self._send("")
        self._clock.sleep(CLEARING_S)
        for _ in range(MAX_LATE_REPLIES):
            if self._link.read_line(0) is None:
                return

    def _check_status(self, operation: int, faults: list[str]) -> None:
        if operation & NO_PROBE:
            raise SelfTestFailed(self.name, "no probe is plugged in", CHECK_THE_PROBE)
        if faults:
            raise SelfTestFailed(self.name, f"it reports a fault of its {', '.join(faults)}", CHECK_THE_PROBE)
        if operation & OVERLOAD:
            raise self._over_range()

    def _numbers(self, reply: str, *counts: int) -> list[str]:
        """Checked only after the status, which explains a reply that is no number."""
        numbers = [number.strip() for number in reply.split(",")]
        if len(numbers) not in counts or not all(re.fullmatch(NUMBER, number) for number in numbers):
            raise GarbledReply(self.name, f"it gave the field as '{reply:.80}'", CHECK_THE_LINE)
        return numbers


class Teslameter(_LakeShore):
    """A Lake Shore F71 or F41 teslameter.

    Args:
        port: Its USB serial port, such as /dev/ttyUSB0 or COM5.
        address: In place of `port`, for Ethernet: TCPIP0::HOST::7777::SOCKET.
        components: xyz for a three-axis probe. For a one-axis probe, the name to give its axis.
        range_T: The largest field expected. Left out, it chooses its own range.
        average: How many samples of 10 ms make one reading. 10 cancel mains hum.
    """

    title, identity_pattern = "Lake Shore F71 or F41", r"(LSCI|Lake ?Shore)[^,]*, ?(MODEL ?)?F[47]1"
    garbled_lines = 0

    def __init__(
        self,
        clock: Clock,
        wiring: Wiring,
        *,
        port: str | None = None,
        address: str | None = None,
        components: Literal["xyz", "x", "y", "z"] = "xyz",
        range_T: float | None = None,
        average: int = 10,
    ) -> None:
        name = f"teslameter on {port or address}"
        if (port is None) == (address is None):
            raise Refused("teslameter", "it needs one connection", "Give either `port` or `address`")
        link: Link = SerialLink(name, port, rtscts=True) if port else VisaLink(name, str(address))
        super().__init__(wiring.link or link, clock, components, 1e6 * HIGHEST_RANGE_T, HALL_PROBE)
        require_between(name, "range_T", HIGHEST_RANGE_T if range_T is None else range_T, 1e-6, 35)
        require_between(name, "average", average, 1, 100)
        self._range_T, self._average, self._axes = range_T, average, len(components)
        self.conversion_s = average * SAMPLE_S
        self._fresh_at_s, self._was_steady = -math.inf, False

    def discard(self) -> None:
        """The average has to roll past all that came before."""
        self._fresh_at_s = self._clock.now() + self.conversion_s + LAG_S

    def read_counts(self) -> Counts:
        query = f"FETCH:DC? {'ALL' if self._axes == 3 else 'X'};:{F71_SETTINGS};:{F71_STATUS}"
        for _ in range(TRIES):
            self._clock.sleep(self._fresh_at_s - self._clock.now())
            reply = self._ask(query, r'([^;]*);"?(\w+)"?;"?(TESL|GAUS)[AS]?"?' + 4 * r";\+?(\d+)")
            field, mode, unit = reply.groups()[:3]
            average, events, operation, doubts = map(int, reply.groups()[3:])
            self.discard()
            if mode.upper() != "DC":
                raise Refused(self.name, f"it has been switched to {mode} mode", "Leave it in DC mode")
            # An overload or a change of range stays in the average after its bit has gone off.
            is_clean = self._was_steady and not (events | operation) & (OVERLOAD | RANGING)
            self._was_steady = not operation & (NO_PROBE | OVERLOAD | RANGING)
            if not operation & RANGING:
                self._check_status(operation, [part for bit, part in F71_FAULTS.items() if doubts >> bit & 1])
            if unit.upper() != "TESL" or average != self._average:
                self._configure()
            elif is_clean:
                self._fresh_at_s = self._clock.now() + self.conversion_s
                numbers = self._numbers(field, *((3, 4) if self._axes == 3 else (1,)))[-self._axes :]
                return self._in_range(self._value_uT(number, 1e6) for number in numbers)
        if events & OVERLOAD:
            raise self._over_range("the field keeps going beyond its range")
        raise NoAnswer(self.name, "it keeps changing its range", "Give `range_T`")

    def temperature_C(self) -> float | None:
        celsius = float(self._ask("FETCH:TEMP?", f"{NUMBER}|NAN")[0])
        return celsius if PROBE_SPAN_C[0] < celsius < PROBE_SPAN_C[1] else None

    def _prepare(self) -> list[str]:
        self._check_status(int(self._ask("STAT:OPER:COND?", r"\+?\d+")[0]) & NO_PROBE, [])
        axes, model, serial = self._ask("PROBE:AXES?;:PROBE:MODEL?;:PROBE:SNUM?", r"(\d);(.*);(.*)").groups()
        if int(axes) != self._axes:
            remedy = "Set `components` to xyz" if axes == "3" else "Set `components` to x, y or z"
            raise Refused(self.name, f"its probe is a {axes}-axis one, unlike the rig file's", remedy)
        self._configure()
        return [f"probe {model} {serial}".replace('"', "")]

    def _configure(self) -> None:
        automatic = int(self._range_T is None)
        self._send(f"*CLS;:SENS:MODE DC;:UNIT:FIELD TESLA;:SENS:AVERAGE:COUNT {self._average}")
        self._send(f"SENS:RANGE:AUTO {automatic}")
        if self._range_T is not None:
            self._send(f"SENS:RANGE {self._range_T:g}")
        expected = rf'"?DC"?;"?TESLA?"?;\+?{self._average};{automatic};.*No error.*'
        self._ask(f"{F71_SETTINGS};:SENS:RANGE:AUTO?;:SYST:ERR:ALL?", expected)
        self._was_steady = False
        self.discard()


class Gaussmeter425(_LakeShore):
    """A Lake Shore Model 425 gaussmeter, which has one axis.

    Args:
        port: Its USB serial port, such as /dev/ttyUSB0 or COM5.
        components: The name to give its axis.
        range_number: From 1, the most sensitive, to 4. Left out, it chooses its own range.
    """

    title, identity_pattern = "Lake Shore 425", r"LSCI, ?MODEL425"
    gap_s = 0.04
    """The manual's least, and time for a message to get down the wire."""
    conversion_s = 5 * gap_s
    delays_s = (3 * gap_s - RENEWAL_425_S,) * 3
    """The field is the third of five queries. Its reading has waited half a period, and spans one."""

    def __init__(
        self,
        clock: Clock,
        wiring: Wiring,
        *,
        port: str,
        components: Axis = "z",
        range_number: Literal[1, 2, 3, 4] | None = None,
    ) -> None:
        link = wiring.link or SerialLink(f"gaussmeter on {port}", port, 57600, data_bits=7, parity="O")
        super().__init__(link, clock, components, max(HIGHEST_425_uT.values()), HALL_PROBE)
        self._range_number = range_number

    def read_counts(self) -> Counts:
        # Its keys work throughout. RMS mode, the filter or another unit would give plausible numbers.
        for _ in range(TRIES):
            mode, filtered = self._ask("RDGMODE?", r"(\d),(\d),\d").groups()
            if mode != "1":
                raise Refused(self.name, "it has been switched to RMS mode", "Leave it in DC mode")
            if filtered != "0":
                self._send(DC_UNFILTERED)
                continue
            # Two gaps come before the field, in which a reading from before this call is replaced.
            unit = self._ask("UNIT?", "[1-4]")[0]
            field = self._ask("RDGFIELD?", ".*")[0]
            status = int(self._ask("OPST?", r"\d{1,3}")[0])
            self._check_status(status, [part for bit, part in FAULTS_425.items() if status >> bit & 1])
            if self._ask("UNIT?", "[1-4]")[0] == unit:
                return self._in_range([self._value_uT(self._numbers(field, 1)[0], UNITS_425_uT[int(unit)])])
        raise NoAnswer(self.name, "its unit or filter keeps changing", "Leave its keys alone")

    def _prepare(self) -> list[str]:
        self._check_status(int(self._ask("OPST?", r"\d{1,3}")[0]) & NO_PROBE, [])
        kind = self._ask("TYPE?", "[45][012]")[0]
        self.range_uT = HIGHEST_425_uT[int(kind[1])]
        if self._range_number is not None and kind[1] == "0":
            self.range_uT = HIGH_SENSITIVITY_425_uT[self._range_number]
        automatic = int(self._range_number is None)
        self._send(DC_UNFILTERED)
        self._send(f"AUTO {automatic}")
        if self._range_number is not None:
            self._send(f"RANGE {self._range_number}")
            self._ask("RANGE?", str(self._range_number))
        self._ask("AUTO?", str(automatic))
        self._ask("RDGMODE?", r"1,0,\d")
        return [f"probe type {kind}"]
