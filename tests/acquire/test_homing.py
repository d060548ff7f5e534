"""Homing, which takes the controller's own path, keeps out of the boxes too."""

from threading import Event

import numpy as np
import pytest

from drivers.motion import Z_FIRST, Homing
from drivers.twins import Fault
from magmapper.acquire import events
from magmapper.acquire.faults import RigFault
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.homing import can_meet
from magmapper.acquire.rigs.motion import Motion
from magmapper.acquire.rigs.rig_schema import StageConfig
from magmapper.acquire.scanning import scan
from magmapper.errors import InputError
from tests.drivers.benches import stage_bench
from tests.harness.scans import write_plan

OVERHEAD = {"min_mm": [-20, -20, 100], "max_mm": [20, 20, 120]}


def rig_with(folder, box):
    write_plan(folder, {"stage": {"keep_out": [box]}})
    return folder / "rig.yaml"


def real_motion(*boxes, **twin_options):
    """With no view of the twin's truth. The experiment's origin is at the middle of the travel."""
    bench = stage_bench("grbl", **twin_options)
    travel = {"min_mm": [-199] * 3, "max_mm": [-1] * 3}
    config = StageConfig(driver="grbl", travel=travel, origin_mm=[-100] * 3, keep_out=boxes)
    bench.driver.connect()
    motion = Motion(config, bench.driver, bench.clock)
    motion.adopt_controller_limits()
    return motion, bench


def test_a_home_in_a_box_is_refused_on_connecting(tmp_path):
    rig = rig_with(tmp_path, {"min_mm": [140] * 3, "max_mm": [160] * 3})
    with pytest.raises(InputError, match=r"home, at .* is in keep-out box 1"), open_rig(rig):
        pytest.fail("opened")


def test_a_box_on_the_way_home_means_asking_before_any_move(tmp_path):
    with open_rig(rig_with(tmp_path, OVERHEAD)) as rig:
        start, asked = rig.world.position_mm(), []
        with pytest.raises(RigFault, match="may cross keep-out box 1"):
            rig.move_to([50, 0, 0])
        assert np.array_equal(rig.world.position_mm(), start)
        rig.on_ask = lambda question, abort: asked.append(question) or ""
        rig.move_to([50, 0, 0])
        assert len(asked) == 1


def test_a_box_on_the_floor_needs_no_question_and_a_hanging_one_does():
    motion, _ = real_motion({"min_mm": [20, 20, -100], "max_mm": [40, 40, 50]})
    motion.home(Event())
    motion, bench = real_motion({"min_mm": [20, 20, -50], "max_mm": [40, 40, 50]})
    with pytest.raises(RigFault, match="has not been moved"):
        motion.home(Event())
    assert "$H\n" not in bench.tap.sent


def test_from_a_known_place_the_stage_goes_round_the_box_first():
    motion, bench = real_motion({"min_mm": [20, 20, 0], "max_mm": [40, 40, 50]})
    motion.confirm = lambda request: True
    motion.move_to(np.array([30.0, 30, -20]), Event())
    motion.confirm, homed_from = lambda request: pytest.fail(request), []
    bench.tap.watch = lambda: bench.tap.sent[-1] == "$H\n" and homed_from.append(bench.world.position_mm())
    motion.home(Event())
    assert homed_from[0] == pytest.approx([-1, -1, -1], abs=0.01)


def test_a_reset_under_a_box_ends_the_scan_with_the_coils_off(tmp_path):
    box = {"min_mm": [40, -10, 30], "max_mm": [60, 10, 50]}
    plan = write_plan(tmp_path, {"stage": {"keep_out": [box]}}, points=[[50, 0, 0], [51, 0, 0], [52, 0, 0]])
    with open_rig(tmp_path / "rig.yaml", on_ask=lambda question, abort: pytest.fail(question.text)) as rig:

        def reset(event):
            if isinstance(event, events.Measured) and event.step.point:
                rig.world.faults.add(Fault("reset", "stage"))

        with pytest.raises(RigFault, match=r"(?s)keep-out box 1.*coils are off"):
            scan(plan, rig=rig, on_event=reset)
        assert rig.motion.to_experiment(rig.world.position_mm())[2] == pytest.approx(0, abs=0.1)


def test_a_zero_set_by_hand_is_asked_for_and_never_assumed():
    motion, bench = real_motion(settings={20: 0, 22: 0})
    with pytest.raises(RigFault, match=r"by hand at its zero.*\(100, 100, 100\)"):
        motion.move_to(np.zeros(3), Event())
    motion.confirm, zero = lambda request: True, bench.world.position_mm()
    motion.move_to(np.array([90.0, 80, 70]), Event())
    assert bench.world.position_mm() - zero == pytest.approx([-10, -20, -30])
    motion.lose_position()
    with pytest.raises(RigFault, match="unattended"):
        motion.return_to_target(Event())


@pytest.mark.parametrize("order", [Z_FIRST, ((0, 1, 2),), ((0,), (1,), (2,))])
def test_no_path_that_touches_a_box_is_called_clear(order):
    rng, travel, cleared = np.random.default_rng(0), np.array([[0.0] * 3, [100.0] * 3]), 0
    for _ in range(200):
        low, home = rng.uniform(-40, 90, 3), rng.choice([1.0, 99.0], 3)
        box, homing = np.array([low, low + rng.uniform(10, 70, 3)]), Homing(tuple(home), order)
        start, speeds = rng.uniform(0, 100, 3), rng.uniform(1, 3, 3)
        path = [start[None]]
        for group in order:
            shares = np.minimum(np.linspace(0, 1, 300)[:, None] * speeds, 1) * np.isin(range(3), group)
            path.append(path[-1][-1] + shares * (home - path[-1][-1]))
        inside = ((np.concatenate(path) >= box[0]) & (np.concatenate(path) <= box[1])).all(axis=1)
        if inside.any() and not inside[0]:
            assert can_meet(box, homing, travel) and can_meet(box, homing, travel, start)
        cleared += not can_meet(box, homing, travel, start)
    assert cleared > 50
