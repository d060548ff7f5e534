"""Coil supplies that speak SCPI: limits, ramps, and a switch-off that is read back."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from threading import Event

from drivers.errors import DriverError, GarbledReply, OutOfCompliance, UnsafeState, require_between
from drivers.links import Link, VisaLink
from drivers.protocols import Channel, Clock
from drivers.scpi_dialogue import CHECK_THE_LINE, ScpiDialogue
from drivers.supply_limits import SupplyLimits, in_coil
from drivers.supply_profiles import profile_of

RAMP_STEP_S = 0.1
SAFE_ATTEMPTS = 3
SAFE_RETRY_S = 0.5
# Some models report a setpoint to the nearest mA only, or after their own calibration.
SETPOINT_ECHO_A = 0.0008
VOLTAGE_ECHO_V = 0.1

Currents = Mapping[Channel, float]


class ScpiSupply:
    """Inside this class currents have the supply's sign; `leads_swapped` is applied at its edge."""

    def __init__(
        self,
        link: Link,
        clock: Clock,
        *,
        model: str,
        channels: Sequence[Channel],
        current_step_A: float | None = None,
        write_termination: str = "\n",
        query_delay_s: float | None = None,
        timeout_s: float = 2.0,
    ) -> None:
        self.name = link.name
        self._link, self._clock = link, clock
        self._profile = profile = profile_of(self.name, model)
        self.channels = tuple(channels)
        self.current_step_A = profile.step_A if current_step_A is None else current_step_A
        delay_s = profile.query_delay_s if query_delay_s is None else query_delay_s
        require_between(self.name, "query_delay_s", delay_s, 0, 5)
        require_between(self.name, "timeout_s", timeout_s, 0.01, 60)
        self._limits = SupplyLimits(self.name, profile, self.channels, self.current_step_A)
        self._scpi = ScpiDialogue(link, clock, profile, write_termination, delay_s, timeout_s)
        self._wanted: dict[Channel, float] = {}
        self._last_sent: dict[Channel, float] = {}

    def connect(self) -> str:
        identity = self._scpi.open()
        self._scpi.require_independent_channels()
        return identity

    def close(self) -> None:
        self._link.close()

    def current_range_A(self, coil: str) -> tuple[float, float]:
        return self._limits.range_A(coil)

    def check_currents(self, currents_A: Mapping[str, float]) -> None:
        self._limits.setpoints(currents_A)

    def ramp_to(self, currents_A: Mapping[str, float], abort: Event | None = None) -> dict[str, float]:
        targets = self._limits.setpoints(currents_A)
        self._clock.sleep(0, abort)
        self._scpi.forget_selection()
        self._scpi.drain_errors()  # those of earlier programs
        self._wanted.update(targets)
        starts = self._take_over(targets)
        self._ramp(starts, targets, self._set_current, abort)
        self._scpi.raise_queued_errors()
        for channel in starts:
            self._confirm_setpoint(channel, targets[channel])
        self._settle(starts, abort)
        if not self._profile.bipolar and not self._profile.one_switch:
            # A unipolar output cannot regulate zero: it leaks its offset, or has a least setpoint.
            self._switch_off([channel for channel in starts if targets[channel] == 0])
        self.measure_currents()
        return {channel.coil: in_coil(channel, target) for channel, target in targets.items()}

    def measure_currents(self) -> dict[str, float]:
        self._scpi.forget_selection()
        currents = {}
        for channel in self.channels:
            measured = self._scpi.measure(channel.number)
            if channel in self._wanted:
                self._require_held(channel, measured)
            currents[channel.coil] = in_coil(channel, measured)
        return currents

    def is_energised(self) -> bool:
        self._scpi.forget_selection()
        return any(self._scpi.is_on(channel.number) for channel in self.channels)

    def make_safe(self) -> None:
        self._wanted.clear()
        for attempt in range(SAFE_ATTEMPTS):
            try:
                if attempt or self._scpi.identity is None:
                    self._scpi.open()
                self._shut_down(self.channels)
                return
            except DriverError as error:
                failure = error
                self._clock.sleep(SAFE_RETRY_S)
        if self._scpi.identity is not None:
            with suppress(DriverError):
                self._shut_down_blind()
        coils = ", ".join(channel.coil for channel in self.channels)
        problem = f"COILS {coils} MAY STILL CARRY CURRENT: {failure.problem}"
        raise UnsafeState(self.name, problem, "Turn the current down and switch it off by hand") from failure

    def _set_current(self, channel: Channel, amperes: float) -> None:
        self._scpi.set_current(channel.number, self._limits.programmable(channel, amperes))
        self._last_sent[channel] = amperes

    def _take_over(self, targets: Currents) -> dict[Channel, float]:
        """Get the channels ready without a jump in current, and return where their ramps start."""
        starts, switch_on = {}, []
        for channel, target in targets.items():
            on = self._scpi.is_on(channel.number)
            if on and not self._scpi.in_current_mode(channel.number):
                self._shut_down([channel])  # a change of mode kicks a live output
            elif on:
                starts[channel] = self._scpi.measure(channel.number)
                if not self._has_voltage_limit(channel):
                    # It may be held back by another program's voltage limit, far below its setpoint.
                    self._prepare(channel, starts[channel])
                continue
            if target:
                starts[channel] = 0.0
                switch_on.append(channel)
        if switch_on:
            self._switch_on(switch_on)
        return starts

    def _switch_on(self, channels: Sequence[Channel]) -> None:
        self._scpi.require_independent_channels()
        if self._profile.one_switch:  # the others come on too, and power up set to full current
            for number in set(range(1, len(self._profile.outputs) + 1)) - {c.number for c in self.channels}:
                self._scpi.set_current(number, 0)
                self._scpi.set_voltage(number, 0)
        for channel in self.channels if self._profile.one_switch else channels:
            self._scpi.enter_current_mode(channel.number)
            self._scpi.fix_range()
            self._prepare(channel, 0.0)
        for channel in channels:
            self._scpi.switch(channel.number, True)
            self._require_taken(self._scpi.is_on(channel.number), channel, "switch on")

    def _prepare(self, channel: Channel, amperes: float) -> None:
        self._require_taken(self._scpi.in_current_mode(channel.number), channel, "enter current mode")
        self._set_current(channel, amperes)
        self._confirm_setpoint(channel, amperes)
        self._scpi.set_voltage(
            channel.number, math.copysign(channel.max_voltage_V, self._limits.output(channel).volts)
        )
        self._scpi.raise_queued_errors()
        self._require_taken(self._has_voltage_limit(channel), channel, "take its voltage limit")
        self._confirm_setpoint(channel, amperes)  # a restart in between would have left it at full current

    def _has_voltage_limit(self, channel: Channel) -> bool:
        limit_V = abs(self._scpi.voltage_setpoint(channel.number))
        return abs(limit_V - channel.max_voltage_V) <= min(VOLTAGE_ECHO_V, 0.5 * channel.max_voltage_V)

    def _has_setpoint(self, channel: Channel, amperes: float) -> bool:
        difference = self._scpi.current_setpoint(channel.number) - self._limits.programmable(channel, amperes)
        return abs(difference) <= SETPOINT_ECHO_A

    def _confirm_setpoint(self, channel: Channel, amperes: float) -> None:
        self._require_taken(self._has_setpoint(channel, amperes), channel, f"take {amperes:g} A")

    def _require_taken(self, taken: bool, channel: Channel, what: str) -> None:
        if not taken:
            raise GarbledReply(self.name, f"channel {channel.number} did not {what}", CHECK_THE_LINE)

    def _ramp(
        self, starts: Currents, targets: Currents, send: Callable[[Channel, float], None], abort: Event | None
    ) -> None:
        """All channels arrive together. A slow line stretches the ramp and never enlarges its steps."""
        times_s = [abs(targets[channel] - start) / channel.ramp_A_per_s for channel, start in starts.items()]
        duration_s = max(times_s, default=0.0)
        steps = max(1, math.ceil(duration_s / RAMP_STEP_S))
        for step in range(1, steps + 1):
            due = self._clock.now() + duration_s / steps
            for channel, start in starts.items():
                send(channel, start + (targets[channel] - start) * step / steps)
            self._clock.sleep(due - self._clock.now(), abort)

    def _settle(self, channels: Iterable[Channel], abort: Event | None = None) -> None:
        self._clock.sleep(max((channel.settle_s for channel in channels), default=0.0), abort)

    def _tolerance_A(self, amperes: float) -> float:
        share, floor_A = self._profile.tolerance
        return share * abs(amperes) + floor_A + (0.0 if amperes else self._profile.off_leak_A)

    def _require_held(self, channel: Channel, measured: float) -> None:
        wanted, number = self._wanted[channel], channel.number
        if wanted and not self._scpi.is_on(number):
            cause, remedy = "its output is off", "See whether it lost power or its protection tripped"
        elif wanted and not self._scpi.regulates_current(number, channel.max_voltage_V):
            cause = f"it has left constant-current mode at its limit of {channel.max_voltage_V:g} V"
            remedy = "Check the coil's leads, and raise max_voltage_V: a warm coil needs more"
        elif wanted and not self._has_setpoint(channel, wanted):
            cause, remedy = "its setpoint has changed", "Keep other programs and hands off the supply"
        elif abs(measured - wanted) > self._tolerance_A(wanted):
            cause = "that is beyond its accuracy"
            remedy = "Check the coil's leads, and that settle_s is 7 L/R or more"
        else:
            return
        problem = (
            f"coil {channel.coil} on channel {number} carries {measured:.4f} A, not {wanted:.4f} A: {cause}"
        )
        raise OutOfCompliance(self.name, problem, remedy)

    def _shut_down(self, channels: Sequence[Channel]) -> None:
        self._scpi.forget_selection()
        starts = {c: self._scpi.measure(c.number) for c in channels if self._scpi.is_on(c.number)}
        self._last_sent.update(starts)
        self._ramp(starts, dict.fromkeys(starts, 0.0), self._set_current, None)
        self._settle(starts)
        self._switch_off(channels)

    def _switch_off(self, channels: Sequence[Channel]) -> None:
        for channel in channels:
            self._scpi.switch(channel.number, False)
        self._settle(channel for channel in channels if channel in self._last_sent)
        for channel in channels:
            self._require_taken(not self._scpi.is_on(channel.number), channel, "switch off")
            measured = self._scpi.measure(channel.number)
            if abs(measured) > self._tolerance_A(0.0):
                problem = f"channel {channel.number} is off and still measures {measured:.3f} A"
                raise OutOfCompliance(self.name, problem, "Check the wiring")
            self._last_sent.pop(channel, None)

    def _shut_down_blind(self) -> None:
        def send(channel: Channel, amperes: float) -> None:
            self._scpi.send_blind(
                channel.number, self._profile.current, self._limits.programmable(channel, amperes)
            )

        self._ramp(self._last_sent, dict.fromkeys(self._last_sent, 0.0), send, None)
        self._last_sent.clear()
        self._settle(self.channels)
        for channel in self.channels:
            self._scpi.send_blind(channel.number, self._profile.off)


def on_visa(
    clock: Clock,
    *,
    channels: Sequence[Channel],
    address: str,
    model: str,
    visa_library: str = "@py",
    baud: int = 9600,
    read_termination: str = "\n",
    write_termination: str = "\n",
    query_delay_s: float | None = None,
    timeout_s: float = 2.0,
    current_step_A: float | None = None,
) -> ScpiSupply:
    """A SCPI supply.

    Args:
        address: VISA, such as TCPIP0::HOST::inst0::INSTR or ASRL/dev/ttyUSB0::INSTR.
        model: One of those in docs/hardware.md, such as dp832 or kepco-bop.
        visa_library: @py is pyvisa-py. @ivi is your vendor's VISA.
        baud: For a serial address.
        read_termination: What ends a reply.
        write_termination: What ends a command.
        query_delay_s: The pause after each message. Left out, the model's.
        timeout_s: The longest wait for a reply.
        current_step_A: The least change of a setpoint. Left out, the model's.
    """
    name = f"supply at {address}"
    profile = profile_of(name, model)
    link = VisaLink(name, address, visa_library, read_termination, baud, profile.stop_bits, profile.xon_xoff)
    return ScpiSupply(
        link,
        clock,
        model=model,
        channels=channels,
        current_step_A=current_step_A,
        write_termination=write_termination,
        query_delay_s=query_delay_s,
        timeout_s=timeout_s,
    )
