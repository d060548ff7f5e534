import threading
import time

import pytest

from drivers.clock import RealClock, SimulatedClock
from drivers.errors import Aborted


def after(seconds, action):
    timer = threading.Timer(seconds, action)
    timer.start()
    return timer


def test_simulated_time_passes_only_in_sleep_and_never_backwards():
    clock = SimulatedClock()
    clock.sleep(86400)
    clock.sleep(-5)
    assert clock.now() == 86400


@pytest.mark.parametrize("make", [RealClock, lambda: SimulatedClock(speed=1)])
def test_another_thread_can_abort_a_wait(make):
    clock, abort = make(), threading.Event()
    start = clock.now()
    timer = after(0.02, abort.set)
    with pytest.raises(Aborted):
        clock.sleep(100, abort)
    timer.join()
    assert clock.now() - start < 50


def test_a_paced_clock_does_not_run_ahead():
    clock, start = SimulatedClock(speed=100), time.perf_counter()
    for _ in range(100):
        clock.sleep(0.1)
    assert time.perf_counter() - start >= 0.099
    assert clock.now() == pytest.approx(10)


def test_speed_can_change_in_mid_wait():
    clock = SimulatedClock(speed=1)
    timer = after(0.02, lambda: setattr(clock, "speed", None))
    clock.sleep(86400)
    timer.join()
    assert clock.now() == 86400


@pytest.mark.parametrize("speed", [0, -1, float("nan")])
def test_speed_must_be_positive(speed):
    with pytest.raises(ValueError, match="above zero"):
        SimulatedClock(speed)
