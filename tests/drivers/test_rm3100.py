import errno
import math
import sys
from collections import deque

import numpy as np
import pytest

from drivers import errors
from drivers.buses import I2cBus, SpiBus
from drivers.clock import SimulatedClock
from drivers.rm3100 import RM3100, on_i2c, on_spi
from drivers.twins import Ambient, Fault, SensorFlaws
from tests.drivers.benches import FIELD_UT, new_world, sensor_bench

# Transfers as on SPI: what goes out, then the data that comes back.
SET_UP = [
    ("b6 00", "22"),
    ("01 00", ""),
    ("04 00 c8 00 c8 00 c8", ""),
    ("33 00", ""),
    ("35 0b", ""),
    ("84" + " 00" * 6, "00 c8 00 c8 00 c8"),
]
SAMPLE = [("00 70", ""), ("b4 00", "7f"), ("b4 00", "80"), ("a4" + " 00" * 9, "00 0e a6 ff f1 5a 00 ea 5f")]


class Handle:
    def __init__(self, transfers):
        self.left = deque(transfers)

    def transfer(self, data):
        expected, reply = self.left.popleft()
        assert bytes(data).hex(" ") == expected
        return [0xFF, *bytes.fromhex(reply)]

    def read_i2c_block_data(self, address, register, count):
        assert (address, register & 0x80) == (0x21, 0)
        return self.transfer([register | 0x80] + [0] * count)[1:]

    def write_i2c_block_data(self, address, register, data):
        assert address == 0x21
        self.transfer([register, *data])

    def close(self):
        pass


def scripted(bus, transfers):
    handle = Handle(transfers)
    wire = I2cBus("chip", lambda: handle, 0x21) if bus == "i2c" else SpiBus("chip", lambda: handle)
    return RM3100(wire, SimulatedClock()), handle


@pytest.mark.parametrize("bus", ["i2c", "spi"])
def test_exact_bytes(bus):
    self_test = [
        ("35 08", ""),
        ("33 8f", ""),
        ("00 70", ""),
        ("b4 00", "00"),
        ("b4 00", "80"),
        ("b3 00", "ff"),
    ]
    sensor, handle = scripted(bus, SET_UP + SET_UP + self_test + SET_UP + SAMPLE)
    assert sensor.connect() == "PNI RM3100, revision 0x22, cycle count 200"
    sensor.self_test()
    assert sensor.read_counts() == (3750, -3750, 59999)
    assert not handle.left


def test_nothing_is_written_to_another_chip():
    sensor, _ = scripted("i2c", [("b6 00", "ff")])
    with pytest.raises(errors.WrongIdentity, match="0xff"):
        sensor.connect()


def test_cycle_counts_must_read_back():
    sensor, _ = scripted("spi", [*SET_UP[:-1], (SET_UP[-1][0], "00 c8 00 c8 00 64")])
    with pytest.raises(errors.GarbledReply, match="cycle counts"):
        sensor.connect()


def test_a_conversion_that_never_ends_times_out_without_polling_again():
    sensor, _ = scripted("spi", [*SET_UP, ("00 70", ""), *[("b4 00", "00")] * 1000])
    sensor.connect()
    with pytest.raises(errors.NoAnswer, match="did not finish"):
        sensor.read_counts()


@pytest.mark.parametrize("cycle_count, gain, noise_uT", [(50, 20, 0.030), (100, 38, 0.020), (200, 75, 0.015)])
def test_gain_and_noise_follow_the_data_sheet(cycle_count, gain, noise_uT):
    sensor = sensor_bench(world=new_world(ambient=Ambient(0, 50, 0)), cycle_count=cycle_count).driver
    sensor.connect()
    field = np.array([sensor.read_counts() for _ in range(2000)]) / gain
    assert sensor.counts_per_uT == gain
    assert field.mean(axis=0) == pytest.approx(FIELD_UT, abs=0.005)
    assert field.std(axis=0) == pytest.approx([noise_uT] * 3, rel=0.25)


def test_one_dead_axis_fails_the_self_test():
    sensor = sensor_bench(flaws=SensorFlaws(dead_axes="Y")).driver
    sensor.connect()
    with pytest.raises(errors.SelfTestFailed, match=r"failed on Y\."):
        sensor.self_test()


@pytest.mark.parametrize("field", [(0, 0, 810), (-5000, 0, 0)])
def test_over_range_is_refused(field):
    sensor = sensor_bench(world=new_world(lambda *_: field)).driver
    sensor.connect()
    with pytest.raises(errors.OverRange):
        sensor.read_counts()


def test_a_stuck_sensor_hands_out_no_stale_sample():
    bench = sensor_bench()
    bench.driver.connect()
    bench.driver.read_counts()
    bench.world.faults.add(Fault("stuck", "magnetometer", duration_s=math.inf))
    for _ in range(3):
        with pytest.raises(errors.StuckSensor):
            bench.driver.read_counts()


def test_one_stuck_axis_is_refused():
    rng = np.random.default_rng(0)
    world = new_world(lambda *_: (rng.normal(), 7.0, rng.normal()), ambient=Ambient(0, 50, 0), refresh_s=0)
    sensor = sensor_bench(flaws=SensorFlaws(noise_uT=0), world=world).driver
    sensor.connect()
    with pytest.raises(errors.StuckSensor, match="Y axis"):
        for _ in range(300):
            sensor.read_counts()


def test_a_quiet_sensor_is_not_taken_for_stuck():
    world = new_world(ambient=Ambient(0, 50, 0))
    sensor = sensor_bench(flaws=SensorFlaws(noise_uT=0.005), world=world).driver
    sensor.connect()
    assert np.mean([sensor.read_counts() for _ in range(5000)], axis=0) / 75 == pytest.approx(
        FIELD_UT, abs=0.002
    )


@pytest.mark.parametrize("bus", ["i2c", "spi"])
@pytest.mark.parametrize("kind", ["timeout", "garbled", "unplugged", "reset", "stuck"])
def test_no_fault_at_any_transfer_yields_a_wrong_sample(bus, kind):
    for transfer in range(1, 13):
        bench = sensor_bench(bus, cycle_count=100)  # a reset would double the gain
        sensor, faults = bench.driver, bench.world.faults
        sensor.connect()
        faults.add(Fault(kind, "magnetometer", at_exchange=faults.exchanges["magnetometer"] + transfer))
        samples = []
        for _ in range(6):
            try:
                samples.append(sensor.read_counts())
            except errors.NeedsReconnect:
                sensor.connect()
            except errors.PassingFault:
                pass
        assert faults.struck
        assert len(set(samples)) >= 4
        assert np.abs(np.array(samples) / 38 - FIELD_UT).max() < 0.3


def test_a_spike_is_passed_on_for_the_scan_to_flag():
    bench = sensor_bench()
    bench.driver.connect()
    bench.world.faults.add(Fault("spike", "magnetometer"))
    misses = [np.abs(np.divide(bench.driver.read_counts(), 75) - FIELD_UT).max() for _ in range(2)]
    assert misses[0] > 19 and misses[1] < 0.3


@pytest.mark.parametrize(
    "number, fault, words",
    [
        (errno.ENOENT, errors.PortUnavailable, "Enable I2C"),
        (errno.EACCES, errors.PermissionDenied, "usermod -aG i2c"),
        (errno.EBUSY, errors.PortUnavailable, "other program"),
    ],
)
def test_a_bus_that_will_not_open_names_the_remedy(number, fault, words):
    def opener():
        raise OSError(number, "no")

    with pytest.raises(fault, match=words):
        RM3100(I2cBus("chip", opener, 0x20), SimulatedClock()).connect()


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "smbus2", None)
    with pytest.raises(errors.MissingLibrary, match="pip install smbus2"):
        on_i2c(SimulatedClock()).connect()


def test_real_periphery_reports_a_missing_device(tmp_path):
    pytest.importorskip("periphery")
    with pytest.raises(errors.PortUnavailable, match="no such port"):
        on_spi(SimulatedClock(), device=str(tmp_path / "spidev")).connect()


def test_real_smbus2_builds_the_transfers(monkeypatch, tmp_path):
    """Only the kernel is replaced: by the twin, behind the ioctl."""
    smbus = pytest.importorskip("smbus2.smbus2")
    bench, selected = sensor_bench(), []

    def ioctl(_, request, argument):
        if request == smbus.I2C_SLAVE:
            selected.append(argument)
        elif request == smbus.I2C_SMBUS:
            block = argument.data.contents.block
            span = slice(1, block[0] + 1)
            if argument.read_write == smbus.I2C_SMBUS_READ:
                block[span] = list(bench.twin.read_i2c_block_data(selected[-1], argument.command, block[0]))
            else:
                bench.twin.write_i2c_block_data(selected[-1], argument.command, block[span])

    device = tmp_path / "i2c"
    device.touch()
    monkeypatch.setattr(smbus, "ioctl", ioctl)
    sensor = RM3100(I2cBus("chip", lambda: smbus.SMBus(str(device)), 0x20), bench.clock)
    sensor.connect()
    sensor.self_test()
    assert np.divide(sensor.read_counts(), 75) == pytest.approx(FIELD_UT, abs=0.3)
    sensor.close()
