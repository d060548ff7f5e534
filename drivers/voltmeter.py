"""A fluxgate or Hall probe with a voltage output, on a SCPI voltmeter or scanner.

Most meters follow Keysight:

- `MEASure:VOLTage:DC? <range>` presets the function and takes a reading, at 10 power-line cycles on a
  34401A (its user's guide, chapter 4). A scanner takes `<range>,<resolution>,(@<channel>)`. This undoes
  scaling, and switches off units and times in the reply (34970A user's guide, chapter 4).
- A scanner reads a list of channels in ascending order, whatever the order given (34970A guide, chapter 5).
  So each channel is asked for by itself.
- An overload reads as ±9.9E+37 (34410A programmer's reference).
- These meters' RS-232 frames have two stop bits (stated for the E3632A). Those that need one accept two.

Keithley's meters, but for the 2100 and 2110, are reset, set up once, and asked with `READ?`:

- On a DMM7510 and its kin `MEASure?` takes a buffer's name and no range, and only selects the function
  (2450 and 2461 reference manuals), so an offset, a scale or a moving filter would stay on.
- A DMM6500 keeps a function and a range for each channel (PyMeasure's driver).
- A channel that cannot be closed only queues error -222 (2700 user's manual, page 2-12), and another channel
  might be read. So the queue is read with each sample. The input switch is asked for with
  `SYSTem:FRSWitch?`, or `ROUTe:TERMinals?` on a DMM6500 (public drivers).
- A 2700 appends `VDC`, and after commas a time and more (its manual, figure 14-1). The answers to joined
  queries come in one line, parted by semicolons (page 10-17).
- `ROUTe:CLOSe` takes one channel, and first opens the others (2000 user's manual, ROUTe subsystem).

Unconfirmed: that a 2000 or 2700 reads a closed channel with its present function and range; that it queues
an error for `READ?` after a restart; and whether a 2000's `MEASure?` takes a range.
"""

import re
from typing import Literal

from drivers.errors import GarbledReply, NoAnswer, Refused, require_between
from drivers.links import VisaLink
from drivers.meter import Meter
from drivers.protocols import Clock, Counts
from drivers.readouts import NUMBER, ANY_FIELD_uT, components_of, keys_of
from drivers.wiring import Wiring

Key = Literal["x", "y", "z", "B"]
VOLTMETER_QUERY = "MEAS:VOLT:DC? {range}"
SCANNER_QUERY = "MEAS:VOLT:DC? {range},DEF,(@{channel})"
OLDER_KEITHLEY = re.compile(r"keithley[^,]*,\s*model (200[012]|2010|270[01]|2750)\b", re.IGNORECASE)
NEWER_KEITHLEY = re.compile(r"keithley[^,]*,\s*model (DMM|DAQ)", re.IGNORECASE)
READING = rf"({NUMBER}) ?(?:V|VDC)?(?:,[^;]*)?"
ERROR = r"([+-]?[0-9]+) ?,.*"
POWER_LINE_CYCLE_S = 1 / 60
FLUXGATE = {"tilt_deg": 1.0, "gain_percent": 0.5, "element_offset_mm": 10.0}
"""An estimate that allows for a three-axis fluxgate, whose cores lie centimetres apart."""


class VoltageProbe(Meter):
    """A fluxgate or Hall probe on a SCPI voltmeter or scanner.

    Args:
        address: VISA, such as TCPIP0::HOST::inst0::INSTR.
        uT_per_V: The scale of each output: {x: 10, y: 10, z: 10}, or fewer axes, or {B: 10} for |B|.
        channels: The scanner's channel for each, such as {x: 101, y: 102, z: 103}. Left out, a voltmeter.
        zero_V: The output of each in zero field, where that is not 0.
        range_V: The meter's fixed range. Readings beyond it are refused.
        range_uT: Where the probe saturates. Readings from there on are refused.
        setup: Commands to send on connecting, such as [SYST:REM] on RS-232.
        query: For a meter with another dialect. {range} and {channel} are filled in.
        baud: For a serial address.
        visa_library: @py is pyvisa-py. @ivi is your vendor's VISA.
    """

    title, identity_pattern = "SCPI instrument", ""
    calibrated = False
    timeout_s = 5.0

    def __init__(
        self,
        clock: Clock,
        wiring: Wiring,
        *,
        address: str,
        uT_per_V: dict[Key, float],
        channels: dict[Key, int] | None = None,
        zero_V: dict[Key, float] | None = None,
        range_V: float = 10.0,
        range_uT: float | None = None,
        setup: tuple[str, ...] = (),
        query: str | None = None,
        baud: int = 9600,
        visa_library: str = "@py",
    ) -> None:
        name = f"voltmeter at {address}"
        link = wiring.link or VisaLink(name, address, visa_library, baud=baud, stop_bits=2)
        if (components := components_of(uT_per_V)) is None:
            raise Refused(link.name, "uT_per_V names no sensor", "Give some of x, y and z, or B alone")
        super().__init__(link, clock, components, range_uT or ANY_FIELD_uT, FLUXGATE)
        require_between(self.name, "range_V", range_V, 1e-3, 1000)
        require_between(self.name, "range_uT", self.range_uT, 1e-6, ANY_FIELD_uT)
        for scale in uT_per_V.values():
            require_between(self.name, "uT_per_V, without its sign,", abs(scale), 1e-6, ANY_FIELD_uT)
        wired = channels or {}
        is_alone = not wired and len(uT_per_V) == 1
        if not is_alone and (wired.keys() != uT_per_V.keys() or len(set(wired.values())) < len(wired)):
            remedy = f"Give each of {', '.join(uT_per_V)} a channel of its own"
            raise Refused(self.name, "channels does not match uT_per_V", remedy)
        if not (zero_V or {}).keys() <= uT_per_V.keys():
            raise Refused(self.name, "zero_V names an output with no scale", "Add it to uT_per_V")
        if query is not None:
            self._check_query(query, len(wired))
        zeros = {key: (zero_V or {}).get(key, 0.0) for key in uT_per_V}
        for zero in zeros.values():
            require_between(self.name, "zero_V, which range_V has to exceed,", zero, -range_V, range_V)
        self._outputs = [
            (wired.get(key), uT_per_V[key], zeros[key])
            for key in sorted(uT_per_V, key=keys_of(components).index)
        ]
        self._saturates = range_uT is not None
        spans_uT = [(range_V - abs(zero)) * abs(scale) for _, scale, zero in self._outputs]
        self.range_uT = range_uT or min(*spans_uT, ANY_FIELD_uT)
        self._setup, self._range_V, self._channels = setup, range_V, sorted(wired.values())
        self._own_query, self._query = query, query or (SCANNER_QUERY if wired else VOLTMETER_QUERY)
        self._is_keithley = False
        self.conversion_s = len(self._outputs) * POWER_LINE_CYCLE_S

    def _check_query(self, query: str, channels: int) -> None:
        if channels > 1 and "{channel}" not in query:
            raise Refused(self.name, "query would read one channel for all", "Put {channel} into it")
        if not channels and "{channel}" in query:
            raise Refused(self.name, "query has a {channel}, and there is none", "State `channels`")
        if re.search("FETC|DATA", query.upper()) and not re.search(r"INIT|FRES|\*TRG", query.upper()):
            problem = "query fetches the last reading, which may be of another point"
            raise Refused(self.name, problem, "Ask for a new one, with READ? or MEAS?")

    def self_test(self) -> None:
        """A meter does not answer a query that it cannot carry out, but it can say why."""
        self._send("*CLS")
        try:
            self.read_counts()
        except NoAnswer as silence:
            if int((error := self._ask("SYST:ERR?", ERROR))[1]):
                remedy = "Check `channels` and `range_V`. It may need a `query` or `setup` of its own"
                raise Refused(self.name, f"{silence.problem}: it reports {error[0]:.120}", remedy) from None
            raise

    def read_counts(self) -> Counts:
        values = tuple(self._read_uT(*output) for output in self._outputs)
        return self._in_range(values) if self._saturates else values

    def _read_uT(self, channel: int | None, uT_per_V: float, zero_V: float) -> float:
        query = self._query.replace("{range}", f"{self._range_V:g}").replace("{channel}", str(channel))
        if self._is_keithley:
            reply = self._ask(f"{query};:SYST:ERR?", f"{READING}; ?({ERROR})")
            if int(reply[3]):
                problem = f"it reports {reply[2]:.120} on {query!r}"
                raise GarbledReply(self.name, problem, "Check `channels`, and leave its front panel alone")
        else:
            reply = self._ask(query, READING)
        # A meter reads on to 120 % of its range, where a probe made for that range is no longer linear.
        if abs(float(reply[1])) > self._range_V:
            raise self._over_range("the voltage is beyond range_V")
        return self._value_uT(reply[1], uT_per_V) - zero_V * uT_per_V

    def _greet(self) -> None:
        for command in self._setup:
            self._send(command)

    def _prepare(self) -> list[str]:
        is_newer = bool(NEWER_KEITHLEY.match(self._identity or ""))
        is_keithley = is_newer or bool(OLDER_KEITHLEY.match(self._identity or ""))
        self._is_keithley = is_keithley and self._own_query is None
        if self._is_keithley:
            self._prepare_keithley(is_newer)
        return []

    def _prepare_keithley(self, is_newer: bool) -> None:
        if is_newer and (language := self._ask("*LANG?", r"\w+")[0]) != "SCPI":
            remedy = "Choose SCPI in its system settings, and restart it"
            raise Refused(self.name, f"its command set is {language}", remedy)
        each = f", (@{','.join(map(str, self._channels))})" if is_newer and self._channels else ""
        function, fixed = f':SENS:FUNC "VOLT:DC"{each}', f":SENS:VOLT:DC:RANG {self._range_V:g}{each}"
        for command in ("*RST", "*CLS", function, fixed, *self._setup):
            self._send(command)
        if int((error := self._ask(":SYST:ERR?", ERROR))[1]):
            problem = f"it reports {error[0]:.120} on being set up"
            raise Refused(self.name, problem, "Check `channels`, `range_V` and `setup`")
        switch = ":ROUT:TERM?" if is_newer else ":SYST:FRSW?"
        if self._channels and self._ask(switch, "(1|FRONT?)|0|REAR")[1]:
            problem = "it is switched to its front terminals, which it would read for every channel"
            raise Refused(self.name, problem, "Switch it to the rear")
        self._query = ":ROUT:CLOS (@{channel});:READ?" if self._channels else ":READ?"
