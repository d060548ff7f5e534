"""Which currents a supply may be asked for, and the setpoints that stand for them."""

import math
from collections.abc import Mapping, Sequence

from drivers.errors import Refused, require_between
from drivers.protocols import Channel
from drivers.supply_profiles import Output, Profile


def in_coil(channel: Channel, amperes: float) -> float:
    """From the supply's sign to the coil's, or back."""
    return 0.0 - amperes if channel.leads_swapped else amperes


class SupplyLimits:
    def __init__(self, name: str, profile: Profile, channels: Sequence[Channel], step_A: float) -> None:
        self._name, self._profile, self._channels, self._step_A = name, profile, channels, step_A
        require_between(name, "current_step_A", step_A, 1e-6, 1)
        self._check_channels()

    def range_A(self, coil: str) -> tuple[float, float]:
        channel = self._channel(coil)
        most = channel.max_current_A
        if self._profile.bipolar:
            return -most, most
        return (-most, 0.0) if channel.leads_swapped else (0.0, most)

    def _check_channels(self) -> None:
        count = len(self._channels)
        numbers, coils = {c.number for c in self._channels}, {c.coil for c in self._channels}
        if not count or len(numbers) < count or len(coils) < count:
            raise Refused(self._name, "its channels are missing or repeated", "Give each coil one channel")
        for channel in self._channels:
            where = f"of coil {channel.coil} on the {self._profile.title}"
            require_between(self._name, f"the channel {where}", channel.number, 1, len(self._profile.outputs))
            output = self.output(channel)
            least_A = max(self._step_A, output.least_A)
            require_between(
                self._name, f"max_current_A {where}", channel.max_current_A, least_A, output.amperes
            )
            require_between(
                self._name, f"max_voltage_V {where}", channel.max_voltage_V, 0.01, abs(output.volts)
            )
            require_between(self._name, f"ramp_A_per_s {where}", channel.ramp_A_per_s, 0.001, 100)
            require_between(self._name, f"settle_s {where}", channel.settle_s, 0, 600)

    def output(self, channel: Channel) -> Output:
        return self._profile.outputs[channel.number - 1]

    def _channel(self, coil: str) -> Channel:
        for channel in self._channels:
            if channel.coil == coil:
                return channel
        coils = ", ".join(channel.coil for channel in self._channels)
        raise Refused(self._name, f"it has no coil {coil!r}", f"Choose from {coils}")

    def setpoints(self, currents_A: Mapping[str, float]) -> dict[Channel, float]:
        setpoints = {}
        for coil, current in currents_A.items():
            channel = self._channel(coil)
            if not abs(current) <= channel.max_current_A:
                problem = (
                    f"coil {coil} would need {current:.4g} A, beyond its limit of {channel.max_current_A:g} A"
                )
                raise Refused(
                    self._name, problem, "Ask for less, or raise max_current_A if the coil can take it"
                )
            setpoint = self._rounded(in_coil(channel, current))
            if abs(setpoint) > channel.max_current_A:
                setpoint = self._rounded(setpoint - math.copysign(self._step_A, setpoint))
            if setpoint < 0 and not self._profile.bipolar:
                problem = (
                    f"coil {coil} would need {current:.4g} A, and this supply drives current one way only"
                )
                remedy = (
                    f"With the output off, swap the two leads of coil {coil} at channel {channel.number}, "
                    f"and set leads_swapped: {str(not channel.leads_swapped).lower()} for it in the rig file"
                )
                raise Refused(self._name, problem, remedy)
            least = self.output(channel).least_A
            setpoints[channel] = least * round(setpoint / least) if 0 < setpoint < least else setpoint
        return setpoints

    def _rounded(self, amperes: float) -> float:
        return round(round(amperes / self._step_A) * self._step_A, 9)

    def programmable(self, channel: Channel, amperes: float) -> float:
        output = self.output(channel)
        lowest = -output.amperes if self._profile.bipolar else output.least_A
        return min(max(self._rounded(amperes), lowest), output.amperes)
