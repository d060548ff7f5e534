import math
import re
from types import SimpleNamespace

import numpy as np
import pytest

from drivers import errors
from drivers.asking import Operator
from drivers.clock import SimulatedClock
from drivers.contract import AbortAfter
from drivers.marlin import numbered
from drivers.registry import create
from drivers.twins import Fault
from drivers.wiring import Wiring
from tests.drivers.benches import Script, twin_bench

both = pytest.mark.parametrize("firmware", ["marlin", "klipper"])
LONG_PROBE = ((0, 0, 40), (200, 200, 200))


def connected(firmware, travel_mm=None, build=(), **options):
    address = {"socket" if firmware == "klipper" else "port": "none"}
    bench = twin_bench("stage", firmware, None, {"travel_mm": travel_mm}, **address, **options)
    vars(bench.twin).update(build)
    bench.driver.connect()
    return bench


def homed(*arguments, **options):
    bench = connected(*arguments, **options)
    bench.driver.home()
    return bench


def test_the_checksum_is_that_of_the_reprap_wiki():
    assert numbered(3, "T0") == "N3 T0*57"


def test_marlins_exact_words_with_a_resend_and_chatter():
    clock, here = SimulatedClock(), "X:0.00 Y:0.00 Z:0.00 E:0.00 Count X:0 Y:0 Z:0"
    limits = "echo:Soft endstops: ON  Min:  X-5.00 Y0.00 Z0.00   Max:  X235.00 Y235.00 Z250.00"
    link = Script(
        clock,
        ("M114\n", here, "ok"),
        ("M110 N0\n", "ok"),
        ("N1 M115*39\n", "Error:checksum mismatch, Last Line: 0", "Resend: 1", "ok"),
        ("N1 M115*39\n", "wait", "FIRMWARE_NAME:Marlin 2.0.8 (Jan 1) SOURCE_CODE_URL:x", "ok N1 P15 B3"),
        ("N2 M211*35\n", " T:21.0 /0.0 B:20.9 /0.0 @:0", limits, "ok"),
        greeting=["start", "echo: External Reset"],
    )
    stage = create("stage", "marlin", clock, Wiring(link=link), port="none")
    assert stage.connect() == "Marlin 2.0.8 (Jan 1), motors on at rest"
    assert stage.travel_mm == ((-5, 0, 0), (235, 235, 250))
    assert not link.left


@both
def test_a_move_returns_only_once_the_head_is_there_even_in_slow_z(firmware):
    bench = homed(firmware, speed_mm_s=100)
    for target in [(150, 20, 180), (10, 190, 3)]:
        assert bench.driver.move_to(target) == pytest.approx(target)
        assert bench.world.position_mm() == pytest.approx(target)


@both
def test_it_never_heats_extrudes_or_stores_and_the_motors_hold_all_night(firmware):
    bench = homed(firmware)
    bench.driver.move_to((50, 60, 70))
    bench.clock.sleep(12 * 3600)
    bench.driver.position_mm()
    bench.driver.make_safe()
    assert bench.world.position_mm() == pytest.approx((50, 60, 70))
    assert not re.search(r"M10[49]|M1[49]0|M50\d|SAVE| E-?\d", " ".join(bench.twin.commands))


@both
@pytest.mark.parametrize("options", [{"home": "xy"}, {"home": "none"}])
def test_a_long_probe_is_never_taken_to_the_bed(firmware, options):
    bench = homed(firmware, LONG_PROBE, start_mm=(20, 30, 60), **options)
    assert bench.twin.motors_on.all()
    assert bench.world.position_mm()[2] == pytest.approx(60)
    bench.driver.move_to((90, 80, 45))
    assert bench.world.position_mm() == pytest.approx((90, 80, 45))


@both
def test_by_default_a_long_probe_comes_off_before_z_homes(firmware):
    bench, heights = twin_bench("stage", firmware, port="none"), {}

    def answer(question, abort):
        heights[question.text.split()[0]] = bench.world.position_mm()[2]
        return ""

    def stage(operator):
        wiring = Wiring(operator, link=bench.twin, travel_mm=LONG_PROBE)
        (driver := create("stage", firmware, bench.clock, wiring, port="none")).connect()
        return driver

    with pytest.raises(errors.Refused, match="nobody to ask"):
        stage(Operator()).home()
    assert not any(command.startswith(("G28", "G1 ")) for command in bench.twin.commands)
    stage(Operator(answer)).home()
    assert heights == pytest.approx({"Take": 100, "Put": 40})


@both
def test_a_move_beyond_the_firmwares_limits_is_refused(firmware):
    bench = homed(firmware, speed_mm_s=100)
    bench.driver.travel_mm = None
    with pytest.raises(errors.Refused, match="travel within the printer"):
        bench.driver.move_to((230, 10, 0))


@both
@pytest.mark.parametrize(("kind", "error"), [("reset", errors.NeedsHoming), ("halted", errors.Halted)])
def test_a_restart_or_a_halt_in_mid_move_is_noticed(firmware, kind, error):
    bench = homed(firmware)
    bench.world.faults.add(Fault(kind, "twin", at_s=bench.clock.now() + 1))
    with pytest.raises(error):
        bench.driver.move_to((150, 0, 0))


def test_marlin_sends_a_damaged_line_again_but_not_for_ever():
    bench = homed("marlin")
    bench.twin.damaged_lines = 3
    bench.driver.move_to((30, 0, 0))
    assert bench.world.position_mm() == pytest.approx((30, 0, 0))
    bench.twin.damaged_lines = math.inf
    with pytest.raises(errors.GarbledReply, match="again"):
        bench.driver.move_to((60, 0, 0))


@both
def test_stop_ends_homing(firmware):
    bench = twin_bench("stage", firmware, port="none")
    bench.driver.connect()
    with pytest.raises(errors.Aborted):
        bench.driver.home(AbortAfter(bench.clock, 2))
    stopped_at = bench.world.position_mm()
    bench.clock.sleep(30)
    assert np.array_equal(bench.world.position_mm(), stopped_at) and stopped_at[2] > 50


def test_marlin_drops_its_move_before_it_halts_since_halting_takes_a_while():
    bench, sent = connected("marlin"), []
    write = bench.twin.write
    bench.twin.write = lambda data: (sent.append(data), write(data))
    with pytest.raises(errors.Aborted):
        bench.driver.home(AbortAfter(bench.clock, 2))
    assert sent[-2:] == [b"M410\n", b"M112\n"]


@both
def test_a_lost_answer_to_homing_does_not_halt_the_printer(firmware):
    bench = connected(firmware)
    bench.world.faults.add(Fault("garbled", "twin", at_s=bench.clock.now() + 5, duration_s=60))
    with pytest.raises(errors.NoAnswer):
        bench.driver.home()
    bench.driver.home()
    assert bench.world.position_mm() == pytest.approx((0, 0, 0))


@both
def test_heaters_that_homing_switches_on_go_off_again(firmware):
    assert homed(firmware, build={"heats_to_home": True}).twin.targets_C == {"T": 0, "B": 0}


@both
def test_a_printer_that_may_be_printing_is_left_alone(firmware):
    bench = connected(firmware)
    bench.twin.targets_C["B"] = 60
    with pytest.raises(errors.Refused, match="may be printing"):
        bench.driver.home()
    assert bench.twin.targets_C["B"] == 60 and not bench.twin.motors_on.any()


def test_marlins_limits_are_read_again_once_homing_has_ended_a_shift():
    bench = connected("marlin")
    bench.twin.write(b"G92 Z60\n")
    bench.twin.open = lambda: setattr(bench.twin, "_is_open", True)  # native USB: no restart
    bench.driver.connect()
    assert bench.driver.travel_mm[0] == (0, 0, 60)
    bench.driver.home()
    assert bench.driver.move_to((5, 5, 5)) == pytest.approx(bench.world.position_mm())


def test_a_marlin_that_moves_only_homed_axes_says_so():
    bench = homed("marlin", LONG_PROBE, {"homes_before_moving": True}, home="xy", start_mm=(0, 0, 60))
    with pytest.raises(errors.Refused, match="has not homed itself"):
        bench.driver.move_to((10, 10, 60))


@pytest.mark.parametrize("words", ["echo:Z Probe Past Bed", "echo:Z probe out. bed"])
def test_marlin_may_say_ok_to_a_homing_that_left_out_z(words):
    bench = connected("marlin")
    bench.twin._home = lambda *_: bench.twin._print(words)
    with pytest.raises(errors.HomingFailed, match="where z homes"):
        bench.driver.home()


def test_a_prusa_is_stopped_without_m410_and_probes_no_mesh():
    bench = homed("marlin", build={"is_prusa": True})
    with pytest.raises(errors.Aborted):
        bench.driver.move_to((200, 0, 0), AbortAfter(bench.clock, 1))
    bench.clock.sleep(30)
    assert bench.driver.position_mm() == pytest.approx(bench.world.position_mm(), abs=0.01)
    assert bench.world.position_mm()[0] < 50 and "G28" not in bench.twin.commands


@pytest.mark.parametrize(("counts", "pieces"), [("A:1B:1C:1", True), ("A:1B:1 Z:1", False)])
def test_a_delta_moves_in_pieces_and_a_corexy_does_not(counts, pieces):
    bench = homed("marlin")
    bench.twin._print(f"X:0.00 Y:0.00 Z:0.00 E:0.00 Count {counts}")
    bench.driver.move_to((100, 0, 0))
    assert (sum(command.startswith("G1 ") for command in bench.twin.commands) > 1) == pieces


@pytest.mark.parametrize("options", [{}, {"home": "xy", "start_mm": (0, 0, 60)}])
def test_an_offset_left_in_klipper_does_not_shift_the_probe(options):
    bench = homed("klipper", build={"offset_mm": np.array([3.0, -2.0, 0.4])}, **options)
    bench.driver.move_to((50, 60, 70))
    assert bench.world.position_mm() == pytest.approx((50, 60, 70))


def test_klipper_homes_x_and_y_alone_only_if_no_script_can_take_z_down():
    by_hand = {"home": "xy", "start_mm": (0, 0, 60)}
    with pytest.raises(errors.Refused, match="may take z down"):
        connected("klipper", build={"overridden_axes": "XYZ"}, **by_hand)
    with pytest.raises(errors.Refused, match="pseudo-terminal cannot tell"):
        create("stage", "klipper", SimulatedClock(), port="none", **by_hand)
    assert homed("klipper", build={"overridden_axes": "Z"}, **by_hand).world.position_mm()[2] == 60


def test_a_halted_klipper_never_confirms_a_position():
    bench = homed("klipper")
    bench.twin.write(b"M112\n")
    for _ in range(3):
        with pytest.raises(errors.Halted):
            bench.driver.position_mm()


@pytest.mark.parametrize(("driver", "firmware"), [("marlin", "klipper"), ("klipper", "marlin")])
def test_the_other_firmware_is_named(driver, firmware):
    bench = twin_bench("stage", firmware, port="none")
    bench.driver.connect()
    twin = bench.twin
    link = SimpleNamespace(
        name="x", open=lambda: 0, close=lambda: 0, write=twin.write, read_line=twin.read_line
    )
    with pytest.raises(errors.WrongIdentity, match=f"driver `{firmware}`"):
        create("stage", driver, bench.clock, Wiring(link=link), port="none").connect()


def test_a_prusa_with_the_buddy_firmware_still_moves_after_a_stop():
    bench = homed("marlin", build={"is_buddy": True})
    with pytest.raises(errors.Aborted):
        bench.driver.move_to((200, 0, 0), AbortAfter(bench.clock, 1))
    bench.driver.home()
    bench.driver.move_to((30, 40, 50))
    assert bench.world.position_mm() == pytest.approx((30, 40, 50))


@both
@pytest.mark.parametrize("step_mm", [20, 0.1])
def test_a_printer_that_only_pretends_to_move_is_found_out(firmware, step_mm):
    bench = homed(firmware)
    bench.driver.move_to((10, 10, 10))
    bench.twin.discards_moves = True
    with pytest.raises(errors.Halted):
        for x in np.arange(10 + step_mm, 10.65 + step_mm, step_mm):
            bench.driver.move_to((x, 10, 10))


@pytest.mark.parametrize("home", ["xy", "none"])
def test_a_marlin_that_clips_unhomed_axes_reaches_points_below_its_start(home):
    bench = homed("marlin", LONG_PROBE, {"clips_unhomed": True}, home=home, start_mm=(50, 50, 90))
    bench.driver.move_to((20, 30, 45))
    assert bench.world.position_mm() == pytest.approx((20, 30, 45))
    if home == "xy":  # the firmware no longer guards the homed axes, so the driver does
        with pytest.raises(errors.Refused):
            bench.driver.move_to((260, 30, 45))
    bench.driver.close()
    bench.clock.sleep(1)
    bench.twin._catch_up()
    assert bench.twin.endstops_on
