"""The PNI RM3100 magnetometer, sampled one conversion at a time so that the host sets the timing."""

import numpy as np

from drivers.buses import SPI_MAX_HZ, Bus, linux_i2c, linux_spi
from drivers.errors import (
    DriverError,
    GarbledReply,
    NoAnswer,
    OverRange,
    SelfTestFailed,
    StuckSensor,
    WrongIdentity,
    require_between,
)
from drivers.protocols import Clock, Counts, SensorSheet, Vector

POLL, CMM, CYCLE_COUNTS, RESULTS, BIST, STATUS, HSHAKE, REVID = 0x00, 0x01, 0x04, 0x24, 0x33, 0x34, 0x35, 0x36
ALL_AXES = 0x70
DATA_READY = 0x80
REVISION = 0x22
POWER_UP_CYCLE_COUNT = 200
RANGE_UT = 800.0

READY_TIMEOUT_S = 0.1
READY_POLL_S = 0.0005
# Even at a third of a count of noise, runs this long happen by chance less than once in 10^13 samples.
STUCK_CONVERSIONS = 64
STUCK_AXIS_SAMPLES = 250


def nominal_gain(cycle_count: int) -> float:
    """Counts per µT, from PNI's table. Single units differ from it, some by a quarter."""
    return float(np.interp(cycle_count, (30, 50, 100, 200, 300, 400), (12.5, 20, 38, 75, 113, 150)))


def conversion_time_s(cycle_count: int) -> float:
    """For three axes; a line through PNI's maximum rates."""
    return 0.00025 + 3.28e-5 * cycle_count


def axis_delays_s(cycle_count: int) -> Vector:
    """From the request to the middle of each axis's conversion. The chip converts X, then Y, then Z."""
    each_s = conversion_time_s(cycle_count) / 3
    return 0.5 * each_s, 1.5 * each_s, 2.5 * each_s


class RM3100:
    """`refuse_stuck=False` is for a twin without noise, whose readings rightly repeat."""

    range_uT = RANGE_UT
    # PNI specifies linearity over ±200 µT only. The three coils are separate parts, millimetres apart.
    sheet = SensorSheet(
        noise_uT=0.03,
        linear_span_uT=200.0,
        tolerances={"tilt_deg": 0.5, "gain_percent": 0.3, "element_offset_mm": 3.0},
    )

    def __init__(self, bus: Bus, clock: Clock, *, cycle_count: int = 200, refuse_stuck: bool = True) -> None:
        self.name = bus.name
        require_between(self.name, "cycle_count", cycle_count, 30, 400)
        self.cycle_count = cycle_count
        self.counts_per_uT = nominal_gain(cycle_count)
        self.conversion_s = conversion_time_s(cycle_count)
        self.delays_s = axis_delays_s(cycle_count)
        self._bus, self._clock, self._refuse_stuck = bus, clock, refuse_stuck
        self._cycle_bytes = cycle_count.to_bytes(2) * 3
        self._configured = False
        self._previous: Counts | None = None
        self._repeats = (0, 0, 0)

    def connect(self) -> str:
        self._bus.open()
        self._configure()
        return f"PNI RM3100, revision {REVISION:#04x}, cycle count {self.cycle_count}"

    def close(self) -> None:
        self._bus.close()

    def self_test(self) -> None:
        self._configure()
        self._configured = False  # should the test be cut short, the next sample leaves test mode first
        self._bus.write(HSHAKE, [0x08])
        self._bus.write(BIST, [0x8F])
        self._poll()
        result = self._bus.read(BIST, 1)[0]
        self._configure()
        dead = [axis for bit, axis in enumerate("XYZ", start=4) if not result >> bit & 1]
        if dead:
            problem = f"the self-test failed on {', '.join(dead)}"
            raise SelfTestFailed(
                self.name, problem, "Check the solder joints of the coils, or replace the board"
            )

    def read_counts(self) -> Counts:
        try:
            if not self._configured:
                self._configure()
            counts = self._convert()
            if self._refuse_stuck:
                counts = self._unless_stuck(counts)
            if self.cycle_count != POWER_UP_CYCLE_COUNT:
                self._check_cycle_counts()  # a dip in the supply would change the gain and give no sign
        except DriverError:
            self._configured = False
            raise
        largest_uT = max(max(counts), -min(counts)) / self.counts_per_uT
        if largest_uT > RANGE_UT:
            problem = f"it reads {largest_uT:.0f} µT, beyond its range of {RANGE_UT:.0f} µT"
            raise OverRange(self.name, problem, "Lower the field, or keep the probe farther from its source")
        return counts

    def _configure(self) -> None:
        # Nothing is written until the chip is known: another kind may sit at this address.
        revision = self._bus.read(REVID, 1)[0]
        if revision != REVISION:
            problem = f"the revision register holds {revision:#04x}, where an RM3100 has {REVISION:#04x}"
            raise WrongIdentity(self.name, problem, self._bus.if_silent)
        # Registers outlive the program that set them.
        self._bus.write(CMM, [0])
        self._bus.write(CYCLE_COUNTS, list(self._cycle_bytes))
        self._bus.write(BIST, [0])
        self._bus.write(HSHAKE, [0x0B])
        self._check_cycle_counts()
        self._configured = True

    def _check_cycle_counts(self) -> None:
        found = self._bus.read(CYCLE_COUNTS, 6)
        if found != self._cycle_bytes:
            problem = f"the cycle counts read back as {found.hex(' ')}, not {self._cycle_bytes.hex(' ')}"
            raise GarbledReply(self.name, problem, "Check its 3.3 V supply, and shorten or slow down the bus")

    def _poll(self) -> None:
        # Ask once only: every write clears the data-ready flag.
        self._bus.write(POLL, [ALL_AXES])
        self._clock.sleep(self.conversion_s)
        deadline = self._clock.now() + READY_TIMEOUT_S
        while True:
            late = self._clock.now() > deadline
            if self._bus.read(STATUS, 1)[0] & DATA_READY:
                return
            if late:
                raise NoAnswer(self.name, "a conversion did not finish", "Check its supply and its coils")
            self._clock.sleep(READY_POLL_S)

    def _convert(self) -> Counts:
        self._poll()
        data = self._bus.read(RESULTS, 9)
        return (
            int.from_bytes(data[:3], signed=True),
            int.from_bytes(data[3:6], signed=True),
            int.from_bytes(data[6:], signed=True),
        )

    def _unless_stuck(self, counts: Counts) -> Counts:
        """Settle at once whether a repeat is chance, so that a stale reading is never handed out."""
        remedy = "Cycle its power and check its cable"
        previous = self._previous
        conversions = 1
        while counts == previous:
            if conversions == STUCK_CONVERSIONS:
                raise StuckSensor(self.name, f"it is stuck at {counts} counts", remedy)
            counts = self._convert()
            conversions += 1
        self._previous = counts
        if previous is not None:
            x, y, z = self._repeats
            self._repeats = repeats = (
                x + 1 if counts[0] == previous[0] else 0,
                y + 1 if counts[1] == previous[1] else 0,
                z + 1 if counts[2] == previous[2] else 0,
            )
            if max(repeats) >= STUCK_AXIS_SAMPLES:
                axis = repeats.index(max(repeats))
                raise StuckSensor(
                    self.name, f"its {'XYZ'[axis]} axis is stuck at {counts[axis]} counts", remedy
                )
        return counts


def on_i2c(clock: Clock, *, bus: int = 1, address: int = 0x20, cycle_count: int = 200) -> RM3100:
    """A PNI RM3100 on I2C.

    Args:
        bus: N in /dev/i2c-N.
        address: 32 to 35, or 0x20 to 0x23, set by the pins SA0 and SA1.
        cycle_count: 30 to 400. More is quieter and slower.
    """
    return RM3100(linux_i2c(bus, address), clock, cycle_count=cycle_count)


def on_spi(
    clock: Clock, *, device: str = "/dev/spidev0.0", speed_hz: int = SPI_MAX_HZ, cycle_count: int = 200
) -> RM3100:
    """A PNI RM3100 on SPI.

    Args:
        device: The bus and its chip select.
        speed_hz: At most 1 MHz.
        cycle_count: 30 to 400. More is quieter and slower.
    """
    return RM3100(linux_spi(device, speed_hz), clock, cycle_count=cycle_count)
