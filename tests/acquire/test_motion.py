from itertools import pairwise

import numpy as np
import pytest

from drivers.twins import Fault
from magmapper.acquire.faults import Stopped
from magmapper.acquire.plans.path import short_path
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.rig_schema import StageConfig
from magmapper.acquire.rigs.workspace import Workspace
from magmapper.acquire.scanning import scan
from magmapper.errors import InputError
from tests.harness.scans import write_plan


def workspace(*boxes, **changes):
    travel = {"min_mm": [-100] * 3, "max_mm": [100] * 3}
    keep_out = [{"min_mm": list(low), "max_mm": list(high)} for low, high in boxes]
    return Workspace(
        StageConfig(driver="grbl", travel=travel, origin_mm=[0, 0, 0], keep_out=keep_out, **changes)
    )


def test_a_mirrored_stage_and_a_turned_sensor_give_the_same_readings(tmp_path):
    plain = scan(write_plan(tmp_path), tmp_path / "plain.h5")
    turned = {
        "stage": {"axes": "y,x,z", "origin_mm": [-120, -150, -170]},
        "sensor": {"axes": ["-z", "x", "-y"]},
    }
    mirrored = scan(write_plan(tmp_path, turned), tmp_path / "mirrored.h5")
    assert np.allclose(mirrored.positions_mm, plain.positions_mm)
    assert np.allclose(mirrored.field_uT, plain.field_uT, atol=0.3)
    with open_rig(tmp_path / "rig.yaml") as rig:
        rig.move_to([10, 20, 30])
        assert np.allclose(rig.world.position_mm(), [-100, -140, -140])


def test_backlash_is_the_same_from_every_side(tmp_path):
    write_plan(tmp_path, {"stage": {"axes": "-x,y,z"}, "simulation": {"backlash_mm": 0.3}})
    with open_rig(tmp_path / "rig.yaml") as rig:
        for point in [[0, 0, 0], [9, 0, 0], [0, 0, 9], [0, -9, 0], [5, 5, -5], [5, 5, -5.1]]:
            rig.move_to(point)
            assert np.allclose(
                rig.world.position_mm() - rig.motion.to_machine(np.array(point)), -0.15, atol=0.002
            )


@pytest.mark.parametrize("seed", range(5))
def test_no_move_touches_a_keep_out_box_or_passes_a_limit(seed):
    rng = np.random.default_rng(seed)
    lows = rng.uniform(-110, 40, (5, 3))
    highs = lows + rng.uniform(20, 110, (5, 3))
    space = workspace(*zip(lows, highs, strict=True), axes="z,-y,x", rotation_deg=[0, 1, 2])
    points = rng.uniform(-100, 100, (40, 3))
    detours = 0
    for start, end in pairwise(points[space.reachable(points)]):
        route = [start, *space.route(start, end)]
        along = np.concatenate([np.linspace(a, b, 500) for a, b in pairwise(route)])[:, None]
        assert not ((along > lows) & (along < highs)).all(axis=2).any()
        assert np.abs(space.to_machine(along)).max() <= 100 + 1e-6
        assert np.array_equal(route[-1], end)
        assert (space.to_machine(end) >= space.to_machine(route[-2]) - 1e-6).all()
        detours += len(route) > 3
    assert detours


def test_a_detour_round_a_pillar_is_short():
    start = np.array([-50.0, 0, 0])
    route = workspace(([-10, -10, -200], [10, 10, 200])).route(start, -start)
    assert np.linalg.norm(np.diff([start, *route], axis=0), axis=1).sum() < 106


def test_a_wall_is_no_way():
    with pytest.raises(InputError, match="no way"):
        workspace(([-1, -200, -200], [1, 200, 200])).route(np.array([-50.0, 0, 0]), np.array([50.0, 0, 0]))


def test_the_rig_refuses_a_point_beyond_its_limits():
    with open_rig() as rig:
        with pytest.raises(InputError, match="beyond the stage's travel"):
            rig.move_to([0, 0, 149.5])
        assert not rig.motion.homed


def test_nothing_drives_on_to_the_target_of_a_stopped_move():
    with open_rig() as rig:
        rig.move_to([0, 0, 0])
        rig.world.faults.add(Fault("reset", "stage", at_s=rig.clock.now() + 1))
        rig.on_note = lambda text: rig.abort.set()
        with pytest.raises(Stopped):
            rig.move_to([80, 0, 0])
        rig.abort.clear()
        stopped_at = rig.world.position_mm()
        assert rig.dwell(0.5).position_mm is None
        assert np.array_equal(rig.world.position_mm(), stopped_at)


def test_a_long_path_stays_short():
    points = np.stack(np.indices((14, 14, 14)), axis=-1).reshape(-1, 3).astype(float)
    order = short_path(points, points[0])
    assert sorted(order) == list(range(len(points)))
    assert np.linalg.norm(np.diff(points[order], axis=0), axis=1).mean() < 1.15
