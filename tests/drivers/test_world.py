import math
import tracemalloc

import numpy as np
import pytest

from drivers.twins import Ambient, Coil, Fault, SensorFlaws
from tests.drivers.benches import FIELD_UT, homed_bench, new_world, sensor_bench, supply_bench

QUIET = Ambient(0, 50, 0)


def sensor_in(world, flaws=None):
    sensor = sensor_bench(flaws=flaws, world=world).driver
    sensor.connect()
    return sensor


def dwell_uT(sensor, clock, samples=100, stagger_s=0.0002):
    start, counts = clock.now(), []
    for index in range(samples):
        clock.sleep(start + index * (0.1 + stagger_s) - clock.now())
        counts.append(sensor.read_counts())
    return np.mean(counts, axis=0) / sensor.counts_per_uT


def test_dwell_means_scatter_by_30_nT_early_and_late_in_a_scan():
    misses = []
    for seed in range(4):
        world = new_world(seed=seed)
        sensor = sensor_in(world)
        misses.append(
            [(world.clock.sleep(4), dwell_uT(sensor, world.clock) - FIELD_UT)[1] for _ in range(125)]
        )
    for part in np.array_split(np.array(misses), 2, axis=1):
        assert np.sqrt(np.mean(part**2)) == pytest.approx(0.030, rel=0.1)


def test_hum_folds_onto_the_mean_unless_samples_are_staggered():
    world = new_world(ambient=Ambient(hum_uT=1.0, wander_uT=0))
    sensor = sensor_in(world)
    folded, staggered = [], []
    for quarter in range(2):
        world.clock.sleep(100 * (quarter + 1) + 0.005 * quarter - world.clock.now())
        folded.append(dwell_uT(sensor, world.clock, stagger_s=0)[0] - FIELD_UT[0])
        staggered.append(dwell_uT(sensor, world.clock)[0] - FIELD_UT[0])
    assert math.hypot(*folded) == pytest.approx(1.0, abs=0.1)
    assert math.hypot(*staggered) < 0.1


def test_a_seed_fixes_every_sample():
    def samples(seed):
        sensor = sensor_in(new_world(seed=seed))
        return [sensor.read_counts() for _ in range(20)]

    assert samples(1) == samples(1) != samples(2)


def test_sensor_flaws():
    iron = [[1, 0.1, 0], [0.1, 1, 0], [0, 0, 1]]
    flaws = SensorFlaws(gain=1.25, offset_uT=(1, 2, -100), soft_iron=iron, cubic=-0.005)
    world = new_world(ambient=QUIET)
    # 57.25, -54.25 and 400 µT before the nonlinearity
    assert dwell_uT(sensor_in(world, flaws), world.clock) == pytest.approx(
        [57.244, -54.245, 398.0], abs=0.006
    )


def test_the_sensor_can_be_turned():
    world = new_world(lambda *_: (30, 0, 5), ambient=QUIET)
    sensor = sensor_in(world)
    quarter_about_z = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
    world.turn_sensor(quarter_about_z)
    assert dwell_uT(sensor, world.clock, 10) == pytest.approx([0, -30, 5], abs=0.03)
    world.turn_sensor(lambda t_s: np.eye(3) if t_s < 100 else np.diag([1, -1, -1]))
    assert dwell_uT(sensor, world.clock, 10) == pytest.approx([30, 0, 5], abs=0.03)
    world.clock.sleep(100)
    assert dwell_uT(sensor, world.clock, 10) == pytest.approx([30, 0, -5], abs=0.03)


def test_the_sensor_sees_stage_coils_and_time_and_the_field_is_computed_seldom():
    calls = []

    def field(position_mm, currents_A, t_s):
        calls.append(t_s)
        return position_mm[0], 100 * currents_A[0], t_s / 100

    world = new_world(field, {"x": Coil(2.0, 0.02)}, ambient=QUIET)
    sensor, stage = sensor_in(world), homed_bench("grbl", world=world).driver
    supply = supply_bench("kepco-bop", world=world).driver
    supply.connect()
    for x_mm, amperes in ((-20, 0.5), (-21, 0.5), (-21, -0.25)):
        supply.ramp_to({"x": amperes})
        stage.move_to((x_mm, -1, -1))
        calls.clear()
        expected = [x_mm, 100 * amperes, (world.clock.now() + 4) / 100]
        assert dwell_uT(sensor, world.clock) == pytest.approx(expected, abs=0.01)
        assert len(calls) <= 6


def test_current_lags_by_L_over_R_and_comes_in_steps():
    world = new_world(lambda _, currents_A, __: (currents_A[0], 0, 0), {"x": Coil(2.0, 1.0)})
    twin = supply_bench("spd3303x-e", count=1, world=world).twin
    twin.open()
    twin.write(b"CH1:CURR 1.004\nCH1:VOLT 5\nOUTP CH1,ON\n")
    for lags in (1, 2, 3):
        world.clock.sleep(0.5)
        assert world.field_uT()[0] == pytest.approx(1 - math.exp(-lags))


def test_memory_stays_flat():
    world = new_world()
    sensor, stage = sensor_in(world), homed_bench("grbl", world=world)
    stage.tap.sent = type("Sink", (), {"append": lambda *_: None})()

    def held_after(points):
        for index in range(points):
            stage.driver.move_to((-5 - index % 2, -5, -5))
            dwell_uT(sensor, world.clock, 8)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = held_after(128), held_after(256)
    finally:
        tracemalloc.stop()
    assert late - early < 20_000


def test_a_fault_strikes_at_its_time_and_passes():
    world = new_world(ambient=QUIET, faults=[Fault("spike", "magnetometer", at_s=5, duration_s=2)])
    sensor, spiked = sensor_in(world), []
    while world.clock.now() < 10:
        world.clock.sleep(0.1)
        if np.abs(np.divide(sensor.read_counts(), 75) - FIELD_UT).max() > 10:
            spiked.append(world.clock.now())
    assert (spiked[0], spiked[-1]) == pytest.approx((5, 7), abs=0.25)


@pytest.mark.parametrize(
    "kind, name, words", [("limit", "magnetometer", "no fault"), ("spike", "probe", "No twin")]
)
def test_a_fault_that_could_never_strike_is_refused(kind, name, words):
    world = new_world(faults=[Fault(kind, name, at_s=1e9)])
    sensor_bench(world=world)
    with pytest.raises(ValueError, match=words):
        world.faults.check()


def test_a_passing_loss_of_compliance_is_seen_by_the_sensor_alone():
    world = new_world(lambda _, currents_A, __: (100 * currents_A[0], 0, 0), {"x": Coil(2.0, 0.02)})
    sensor, supply = sensor_in(world), supply_bench("kepco-bop", world=world).driver
    supply.connect()
    supply.ramp_to({"x": 1.0})
    world.faults.add(Fault("compliance", "supply", at_s=world.clock.now() + 2, duration_s=5))
    assert dwell_uT(sensor, world.clock)[0] == pytest.approx(90, abs=0.5)
    assert supply.measure_currents() == {"x": 1.0}
