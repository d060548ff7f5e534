"""A probe that stands still while its stage reports moves, and sensors that hang."""

import numpy as np
import pytest

import magmapper as mm
from drivers.twins.mechanics import Axis
from magmapper.acquire.events import Activity
from magmapper.acquire.faults import RigFault
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.acquire.running.stall_watch import StallWatch, Visit
from magmapper.files.scan_file import read_record
from tests.harness.scans import reading_errors_uT, write_plan

SCALAR = {"driver": "serial-lines", "options": {"port": "b", "unit": "nT", "pattern": "{B}"}}
HALL = {"driver": "lakeshore-425", "options": {"port": "a"}}
MAGNET = {"simulation": {"magnets": [{"at_mm": [0, 0, 260], "moment_Am2": [0, 20, 60]}]}}
COILS = {"currents_A": [1.5, 1.0, 1.0]}
GRID = {"pattern": "grid", "shape": [3, 2, 2]}
SWEEP = {"pattern": "sweep", "duration_s": 100}


def slip_coupling(patch, at_s):
    """From then on the motors turn, and the carriage stays."""
    true_mm, stayed = Axis.carriage_mm, {}
    patch.setattr(
        Axis,
        "carriage_mm",
        lambda axis, t_s: true_mm(axis, t_s) if t_s < at_s else stayed.setdefault(axis, true_mm(axis, t_s)),
    )


@pytest.mark.parametrize(
    ("rig", "plan", "at_s"),
    [
        ({}, {"points": GRID, "field": COILS}, 0),
        ({}, {"points": GRID, "field": COILS}, 130),
        ({}, {"points": GRID, "field": [COILS, {"currents_A": [0, 1, 0]}], "one_pass": True}, 130),
        (MAGNET | {"sensor": HALL}, {"points": GRID, "field": None}, 130),
        ({}, {"points": SWEEP, "field": COILS}, 60),
    ],
    ids=["from the start", "midway", "two settings", "one axis in a magnet", "sweep"],
)
def test_a_stalled_probe_stops_the_scan_and_leaves_no_wrong_reading(tmp_path, rig, plan, at_s):
    path = write_plan(tmp_path, rig, **plan)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(RigFault):
        slip_coupling(patch, at_s)
        mm.scan(path)
    kept = read_record(tmp_path / "plan.h5").readings()
    assert bool(len(kept)) == bool(at_s)
    assert reading_errors_uT(path, kept).max(initial=0) < 1
    whole = mm.scan(path, resume=True)
    assert len(whole) > len(kept) and reading_errors_uT(path, whole).max() < 1


def test_a_stall_at_the_last_points_is_found(tmp_path, monkeypatch):
    path = write_plan(tmp_path, points=GRID, field=COILS, reference={"every": 0})
    slip_coupling(monkeypatch, mm.scan(path, tmp_path / "sound.h5").t_s[-3])
    with pytest.raises(RigFault):
        mm.scan(path)


def test_a_flat_stretch_costs_few_tours_and_stops_nothing(tmp_path):
    points = [[80, 80, 80], *([0.01 * n, 0, 0] for n in range(30)), [-80, 80, 80]]
    said = []
    path = write_plan(tmp_path, points=points, field=COILS, reference={"every": 0}, tours=1)
    assert len(mm.scan(path, on_event=said.append)) == 32
    assert 1 <= sum(isinstance(one, Activity) and "probe moves" in one.text for one in said) <= 4


@pytest.mark.parametrize(("rig", "is_even"), [({}, True), (MAGNET, False)])
def test_a_room_that_is_even_within_the_noise_is_scanned_with_a_warning(tmp_path, rig, is_even):
    plan, said = write_plan(tmp_path, rig, field=None, volume={"size_mm": [4, 4, 4]}), []
    assert len(mm.scan(plan, on_event=said.append)) >= 6
    assert ("did not move" in said[-1].text) == is_even
    assert ("did not move" in read_record(tmp_path / "plan.h5").log[-1][1]) == is_even


def hung(instrument, at_s):
    return {"faults": [{"kind": "stuck", "instrument": instrument, "at_s": at_s, "duration_s": 1e6}]}


@pytest.mark.parametrize("instrument", ["sensor", "outer"])
def test_a_hung_magnitude_sensor_stops_the_scan(tmp_path, instrument):
    outer = {"other_sensors": {"outer": SCALAR | {"offset_mm": [10, 0, 0]}}}
    rig = ({"sensor": SCALAR} if instrument == "sensor" else outer) | {"simulation": hung(instrument, 0)}
    with pytest.raises(RigFault, match=f"^{instrument} "):
        mm.scan(write_plan(tmp_path, rig, field=None))
    assert not len(read_record(tmp_path / "plan.h5").standing())
    forced = mm.scan(write_plan(tmp_path, rig, field=None, check_motion=False), resume=True)
    assert np.unique(forced.rows).size == 7


@pytest.mark.parametrize("hangs", [True, False])
def test_a_hung_reference_sensor_is_left_out(tmp_path, hangs):
    rig = {"reference_sensor": SCALAR, "simulation": hung("reference_sensor", 0 if hangs else 1e5)}
    assert ("reference_uT" in mm.scan(write_plan(tmp_path, rig)).logged) != hangs


@pytest.mark.parametrize("steps", [0, 1])
def test_a_coarse_sensor_that_changes_by_one_step_at_a_far_end_is_alive(steps):
    def visit(at_mm):
        counts = np.array([[100 + steps * (at_mm[0] > 50), 0.0, 0.0]])
        return Visit(0.0, np.array(at_mm), counts, np.full(3, 12**-0.5), counts.repeat(5, axis=0))

    watch, points = StallWatch(load_rig(), 0, {}), np.arange(10)[:, None] * np.array([10.0, 0, 0])
    for point in points[:4]:
        watch.see(visit(point))
    assert watch.finds_stall(lambda: points, visit) == (not steps)
