"""What holds for every stage, checked against where the twin's carriage truly is."""

import math
import threading

import numpy as np
import pytest

from drivers import errors
from drivers.clock import SimulatedClock
from drivers.contract import AbortAfter
from drivers.twins import Fault, Mechanics
from tests.drivers.benches import STAGES, homed_bench, inside, new_world, stage_bench

pytestmark = pytest.mark.parametrize("kind", STAGES)


def stands_still(bench):
    before = bench.world.position_mm()
    bench.clock.sleep(1)
    return (bench.world.position_mm() == before).all()


def test_connecting_moves_nothing(kind):
    bench = stage_bench(kind)
    before = bench.world.position_mm()
    bench.driver.connect()
    bench.clock.sleep(10)
    assert (bench.world.position_mm() == before).all()


def test_a_move_is_straight_and_has_ended_on_return(kind):
    bench, path = homed_bench(kind), []
    start, end = np.array(inside(kind, 10, 10, 10)), np.array(inside(kind, 50, 20, 12))
    bench.driver.move_to(start)
    sleep = bench.clock.sleep
    bench.clock.sleep = lambda *wait: (sleep(*wait), path.append(bench.world.position_mm()))
    began = bench.clock.now()
    bench.driver.move_to(end)
    assert bench.world.position_mm() == pytest.approx(end, abs=0.002)
    # 41.28 mm at 10 mm/s, and 0.2 s to speed up and slow down
    assert bench.clock.now() - began == pytest.approx(4.33, abs=0.15)
    assert len(path) > 20
    off_line = np.cross(np.array(path) - start, (end - start) / math.dist(start, end))
    assert np.linalg.norm(off_line, axis=1).max() < 0.1


def test_a_target_beyond_the_travel_is_refused(kind):
    bench = homed_bench(kind)
    before = bench.world.position_mm()
    with pytest.raises(errors.Refused, match=r"outside its travel|soft limits"):
        bench.driver.move_to(inside(kind, 10, 201, 10))
    assert (bench.world.position_mm() == before).all()


def test_abort_keeps_the_position(kind):
    bench = homed_bench(kind)
    with pytest.raises(errors.Aborted):
        bench.driver.move_to(inside(kind, 100, 50, 20), AbortAfter(bench.clock, 2))
    assert stands_still(bench)
    assert 15 < np.linalg.norm(bench.world.position_mm()) < 25
    assert bench.driver.position_mm() == pytest.approx(bench.world.position_mm(), abs=0.002)


def test_abort_stops_homing_at_once(kind):
    bench = stage_bench(kind)
    bench.driver.connect()
    abort = AbortAfter(bench.clock, 1)
    with pytest.raises(errors.Aborted):
        bench.driver.home(abort)
    assert bench.clock.now() - abort.due_s < 0.5
    assert stands_still(bench)
    with pytest.raises(errors.NeedsHoming):
        bench.driver.position_mm()


def test_a_stop_button_in_another_thread_ends_a_move(kind):
    bench, abort = homed_bench(kind, world=new_world(clock=SimulatedClock())), threading.Event()
    bench.clock.speed = 5
    button = threading.Timer(0.02, abort.set)
    button.start()
    with pytest.raises(errors.Aborted):
        bench.driver.move_to(inside(kind, 199, 199, 199), abort)
    button.join()
    bench.clock.speed = None
    assert stands_still(bench)


def test_ctrl_c_stops_the_stage(kind):
    bench = homed_bench(kind)

    class Interrupt(AbortAfter):
        def is_set(self):
            if super().is_set():
                raise KeyboardInterrupt
            return False

    with pytest.raises(KeyboardInterrupt):
        bench.driver.move_to(inside(kind, 100, 50, 20), Interrupt(bench.clock, 2))
    assert stands_still(bench)


@pytest.mark.parametrize("fault", ["reset", "limit"])
@pytest.mark.parametrize("moving", [True, False])
def test_a_reset_or_alarm_demands_homing(kind, fault, moving):
    bench, target = homed_bench(kind), inside(kind, 50, 40, 30)
    bench.world.faults.add(Fault(fault, "stage", at_s=bench.clock.now() + (2 if moving else 12)))
    with pytest.raises(errors.NeedsHoming):
        bench.driver.move_to(target)
        assert not moving
        bench.clock.sleep(10)
        bench.driver.position_mm()
    assert stands_still(bench)
    with pytest.raises(errors.NeedsHoming):
        bench.driver.move_to(target)
    bench.driver.home()
    bench.driver.move_to(target)
    assert bench.world.position_mm() == pytest.approx(target, abs=0.002)


@pytest.mark.parametrize("fault", ["timeout", "garbled", "unplugged", "reset", "limit"])
@pytest.mark.parametrize("duration_s", [0, 1.5])
def test_no_fault_at_any_exchange_yields_a_wrong_position(kind, fault, duration_s):
    targets, small = [inside(kind, 2, 1.5, 2), inside(kind, 1.5, 2, 1.2)], Mechanics((4, 4, 4))

    def visit(bench):
        remedies = [bench.driver.connect, bench.driver.home]
        for target in targets:
            for _ in range(40):
                try:
                    while remedies:
                        remedies[0]()
                        remedies.pop(0)
                    bench.driver.move_to(target)
                    assert bench.world.position_mm() == pytest.approx(target, abs=0.002)
                    break
                except errors.NeedsReconnect:
                    remedies = [bench.driver.connect, bench.driver.home]
                except errors.NeedsHoming:
                    remedies = remedies or [bench.driver.home]
                except errors.PassingFault:
                    pass
                bench.clock.sleep(0.5)
            else:
                pytest.fail(f"no recovery from {bench.world.faults.struck}")

    clean = stage_bench(kind, small)
    visit(clean)
    count = clean.world.faults.exchanges["stage"]
    # Zaber's exchanges are mostly polls of its three axes in turn.
    for exchange in range(1, count + 1, 5 if count > 50 else 1):
        faults = [Fault(fault, "stage", at_exchange=exchange, duration_s=duration_s)]
        bench = stage_bench(kind, small, new_world(faults=faults))
        visit(bench)
        assert bench.world.faults.struck


def test_a_dead_stage_cannot_be_confirmed_safe(kind):
    bench = homed_bench(kind)
    bench.world.faults.add(Fault("timeout", "stage", duration_s=math.inf))
    start = bench.clock.now()
    with pytest.raises(errors.NoAnswer):
        bench.driver.make_safe()
    assert bench.clock.now() - start < 15


def test_the_state_of_the_motors_is_checked_and_recorded(kind):
    natural, other = ("off", "on") if kind in ("grbl", "grblhal") else ("on", "off")
    assert f"motors {natural} at rest" in stage_bench(kind, motors=natural).driver.connect()
    with pytest.raises(errors.Refused, match=r"\$1 to 255|idle_ms in its configuration to 25|current\.hold"):
        stage_bench(kind, motors=other).driver.connect()


def test_backlash_and_scatter_are_not_in_the_reported_position(kind):
    bench = homed_bench(kind, mechanics=Mechanics(scatter_mm=0.025, backlash_mm=0.2))
    misses = []
    for visit in range(120):
        target = np.array(inside(kind, 10, 10, 10)) + 0.25 * (-1) ** visit
        assert bench.driver.move_to(target) == pytest.approx(target, abs=0.002)
        misses.append(bench.world.position_mm() - target)
    upwards, downwards = np.array(misses[2::2]), np.array(misses[1::2])
    assert downwards.mean() - upwards.mean() == pytest.approx(0.2, abs=0.01)
    assert upwards.std() == pytest.approx(0.025, rel=0.2)
