import pytest

from drivers import errors
from drivers.clock import SimulatedClock
from drivers.zaber import ZaberStage, checksum
from tests.drivers.benches import Script, homed_bench, stage_bench

AXES = ((1, 1), (1, 2), (2, 1))


def each(command, *replies):
    return [(axis, command, reply) for axis, reply in zip(AXES, replies * (3 // len(replies)), strict=True)]


def at(*steps, state="IDLE --"):
    return each("get pos", *(f"OK {state} {count}" for count in steps))


CONNECT = [
    *[
        ((device, 0), f"get {setting}", f"OK IDLE WR {value}")
        for device, _ in AXES
        for setting, value in (("version", "7.38"), ("device.id", "30342"))
    ],
    *each("get limit.min", "OK IDLE WR 0"),
    *each("get limit.max", "OK IDLE WR 200000"),
    *each("get driver.current.hold", "OK IDLE WR 0"),
]
HOME = [
    *each("warnings clear", "OK IDLE WR 01 WR"),
    ((2, 1), "home", "OK BUSY WR 0"),
    *at(0, state="IDLE WR"),
    ((1, 1), "home", "OK BUSY WR 0"),
    ((1, 2), "home", "OK BUSY WR 0"),
    *at(0),
    *at(0),
]


def scripted(*exchanges, chatter=()):
    lines = []
    for number, ((device, axis), command, reply) in enumerate(exchanges, start=1):
        message = f"{device} {axis} {number} {command}"
        lines.append(
            (f"/{message}:{checksum(message)}\n", *chatter, f"@{device:02d} {axis} {number:02d} {reply}")
        )
    clock = SimulatedClock()
    script = Script(clock, *lines)
    return ZaberStage(script, clock, microstep_um=(0.5, 0.5, 1.0), axes=AXES), script


@pytest.mark.parametrize(
    "message, expected", [("1 tools echo", "BF"), ("2 0 5 get maxspeed", "52"), ("1", "CF")]
)
def test_checksums_match_those_of_another_implementation(message, expected):
    assert checksum(message) == expected


@pytest.mark.parametrize("chatter", [(), ("!01 1 IDLE --", "#01 0 note", "@01 1 99 OK IDLE -- 5")])
def test_exact_bytes_whatever_else_is_on_the_line(chatter):
    # 3 mm on x and 4 mm on z at 10 mm/s: 12,000 and 8,000 microsteps/s, times 1.6384
    move = [
        ((1, 1), "move abs 6000 19661 10", "OK BUSY -- 0"),
        ((2, 1), "move abs 4000 13107 7", "OK BUSY -- 0"),
    ]
    arrival = [*at(10, 0, 7, state="BUSY --"), *at(6000, 0, 4000), *at(6000, 0, 4000)]
    stage, script = scripted(*CONNECT, *HOME, *at(0), *move, *arrival, chatter=chatter)
    assert stage.connect().endswith("device 30342 firmware 7.38, motors off at rest")
    assert stage.travel_mm == ((0, 0, 0), (100, 100, 200))
    stage.home()
    assert stage.move_to((3, 0, 4)) == (3, 0, 4)
    assert not script.left


@pytest.mark.parametrize(
    "flag, words", [("FS", "stalled"), ("NC", "by hand"), ("WR", "reference"), ("FT", "FT")]
)
def test_warning_flags_demand_homing(flag, words):
    stage, _ = scripted(*CONNECT, *HOME, *at(0, state=f"IDLE {flag}"))
    stage.connect()
    stage.home()
    with pytest.raises(errors.NeedsHoming, match=words):
        stage.position_mm()


def test_a_wrong_checksum_is_a_garbled_reply():
    stage, _ = scripted(((1, 0), "get version", "OK IDLE -- 7.38:00"))
    with pytest.raises(errors.GarbledReply):
        stage.connect()


@pytest.mark.parametrize("axes, fault", [(((1, 1), (2, 1), (4, 1)), "device 4 did not"), (AXES, "BADAXIS")])
def test_a_missing_device_or_axis_is_named(axes, fault):
    bench = stage_bench("zaber")
    with pytest.raises(errors.DriverError, match=fault):
        ZaberStage(bench.twin, bench.clock, microstep_um=0.5, axes=axes).connect()


def test_settings_are_written_only_to_old_firmware():
    for kind, expected in (("zaber", False), ("zaber6", True)):
        bench = homed_bench(kind)
        bench.driver.move_to((3, 2, 1))
        assert any(" set " in message for message in bench.tap.sent) == expected
