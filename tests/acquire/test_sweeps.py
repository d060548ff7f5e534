"""Sweeps through the real drivers, checked against the twins' truth."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import magmapper as mm
from drivers.motion import ReportingStage
from magmapper.acquire import events
from magmapper.acquire.faults import RigFault, Stopped
from magmapper.acquire.plans.preparation import prepare
from magmapper.acquire.rigs import motion
from magmapper.acquire.scanning import Scan, scan
from magmapper.errors import InputError
from magmapper.files.scan_file import read_record
from magmapper.files.scan_samples import samples_of
from tests.harness.scans import reading_errors_uT, write_plan

QUIET = {"wander_uT": 0, "backlash_mm": 0.2}
RIGHT_uT = 0.06
"""Ten standard errors. Leaving out the latency or the backlash would cost several times as much."""
ZABER = {
    "driver": "zaber",
    "options": {"port": "none", "speed_mm_s": 20, "microstep_um": 0.5},
    "travel": {"min_mm": [0, 0, 0], "max_mm": [200, 200, 200]},
    "origin_mm": [90, 90, 90],
    "axes": "y,-x,z",
}


def sweep_plan(folder, simulation=None, stage=None, seconds=45, speed_mm_s=20, **changes):
    near_home = {"origin_mm": [-90, -90, -90]}
    rig = {"simulation": QUIET | (simulation or {}), "stage": stage or near_home}
    changes = {"field": {"currents_A": {"x": 1.0, "z": -0.5}}, "dwell_s": 0.5} | changes
    points = {"pattern": "sweep", "duration_s": seconds, "speed_mm_s": speed_mm_s}
    return write_plan(folder, rig, points=points, **changes)


def ended_legs(record):
    return [(int(leg.row["setting"]), int(leg.row["leg"])) for leg in record.legs if leg.row["ended"]]


def assert_whole(plan, output):
    record = read_record(output)
    legs = len(record.header["sweep"]["path"]["waypoints_mm"]) - 1
    assert ended_legs(record) == [
        (one, leg) for one in range(len(record.header["settings"])) for leg in range(legs)
    ]
    assert record.header["status"] == "complete"
    assert reading_errors_uT(plan, mm.read(output)).max() < RIGHT_uT


@pytest.mark.parametrize("stage", [None, ZABER], ids=["grbl", "zaber"])
def test_a_sweep_keeps_its_time_and_its_readings_are_where_they_say(tmp_path, stage):
    plan, seen = sweep_plan(tmp_path, stage=stage, seconds=60), []
    readings = scan(plan, on_event=seen.append)
    assert_whole(plan, tmp_path / "plan.h5")
    record = read_record(tmp_path / "plan.h5")
    assert record.elapsed_s == pytest.approx(60, abs=2)
    speed = np.linalg.norm(readings.logged["velocity_mm_s"], axis=1)
    assert np.median(speed) == pytest.approx(20, rel=0.01)
    assert np.sum(np.diff(np.r_[0, speed == 0]) == 1) >= 3
    assert np.all(np.diff(readings.t_s) > 0) and len(set(readings.rows)) == len(readings)
    assert readings.context.probes[0].delays_s == pytest.approx([0.0011, 0.0034, 0.0057], abs=1e-4)
    done = [event.progress.done for event in seen if isinstance(event, events.Swept)]
    assert done == sorted(done) and len(done) > 1.5 * done[-1] > 50
    t_s, field_uT = samples_of(tmp_path / "plan.h5", 20)
    assert t_s.mean() == pytest.approx(readings.t_s[20])
    assert field_uT.mean(axis=0) == pytest.approx(readings.field_uT[20], abs=0.1)
    assert samples_of(tmp_path / "plan.h5", 0)[1].mean(axis=0) == pytest.approx(readings.field_uT[0])


@pytest.mark.parametrize(
    ("options", "size_mm", "speed_mm_s"),
    [({}, 160, 50), ({"sweep_speed_mm_s": None}, 160, 20), ({"sweep_speed_mm_s": 900}, 80, 25)],
)
def test_the_speed_is_what_the_rig_allows_and_the_volume_needs(tmp_path, options, size_mm, speed_mm_s):
    plan = sweep_plan(tmp_path, None, {"options": options}, 99, None, volume={"size_mm": [size_mm] * 3})
    assert prepare(plan).path.pace.speed_mm_s == pytest.approx(speed_mm_s)


def test_a_fast_sweep_states_its_errors_and_may_be_resumed_more_slowly(tmp_path):
    def plan(speed_mm_s):
        stage = {"origin_mm": [-90, -90, -90], "options": {"sweep_speed_mm_s": speed_mm_s}}
        return sweep_plan(tmp_path, stage=stage, speed_mm_s=None)

    job = Scan(plan(50))
    with pytest.raises(Stopped):
        job.run(lambda event: isinstance(event, events.Swept) and event.progress.done > 15 and job.abort())
    readings = scan(plan(30), resume=True)
    speed = np.linalg.norm(readings.logged["velocity_mm_s"], axis=1)
    assert [speed[readings.segment == one].max() for one in (0, 1)] == pytest.approx([50, 30], rel=0.02)
    assert np.max(reading_errors_uT(plan(30), readings) / readings.sigma_uT.max(axis=1)) < 6


def test_each_setting_is_swept_and_checked(tmp_path, cli):
    field = [{"currents_A": {"x": 0.3}}, {"currents_A": {"y": 0.3}}]
    plan = sweep_plan(
        tmp_path, seconds=90, field=field, check_points=[[0, 0, 0], [10, 0, 0]], notes="Door shut"
    )
    facts = json.loads(cli("scan", plan, "--json").out)
    assert_whole(plan, tmp_path / "plan.h5")
    readings = mm.read(tmp_path / "plan.h5")
    assert readings.setting[readings.roles == "check"].tolist() == [0, 0, 1, 1]
    assert (facts["check_points"], facts["notes"]) == (2, "Door shut")
    assert facts["log"][-1]["t_s"] == pytest.approx(85, abs=5)


def test_the_probe_never_enters_a_keep_out_box(tmp_path):
    box = {"min_mm": [-30, -30, -120], "max_mm": [30, 30, 40]}
    plan = sweep_plan(tmp_path, stage={"origin_mm": [-90, -90, -90], "keep_out": [box]}, seconds=70)
    positions = scan(plan).positions_mm
    assert not ((positions > box["min_mm"]) & (positions < box["max_mm"])).all(axis=1).any()
    assert np.ptp(positions, axis=0).min() > 100


@pytest.mark.parametrize(
    ("kind", "instrument", "duration_s"),
    [
        ("reset", "stage", 0),
        ("limit", "stage", 0),
        ("timeout", "stage", 1.5),
        ("garbled", "stage", 0.3),
        ("unplugged", "sensor", 2),
        ("stuck", "sensor", 0),
        ("spike", "sensor", 0.02),
        ("spike", "sensor", 0.5),
    ],
)
def test_a_fault_in_mid_leg_leaves_no_wrong_reading(tmp_path, kind, instrument, duration_s):
    fault = {"kind": kind, "instrument": instrument, "at_s": 18.3, "duration_s": duration_s}
    plan = sweep_plan(tmp_path, {"faults": [fault]}, seconds=33)
    scan(plan)
    assert_whole(plan, tmp_path / "plan.h5")
    record = read_record(tmp_path / "plan.h5")
    assert kind == "spike" or len(record.legs) > len(ended_legs(record))


@pytest.mark.parametrize("kinds", [["compliance"], ["reset", "unplugged"]], ids=["compliance", "power cut"])
def test_a_supply_that_fails_spoils_its_leg_and_ends_the_scan(tmp_path, kinds):
    faults = [{"kind": kind, "instrument": "supply_x", "at_s": 18.3} for kind in kinds]
    plan = sweep_plan(tmp_path, {"faults": faults})
    with pytest.raises(RigFault, match="The coils are off"):
        scan(plan)
    assert read_record(tmp_path / "plan.h5").legs[-1].row["bad"]
    scan(plan, resume=True)
    assert_whole(plan, tmp_path / "plan.h5")


def test_a_sweep_is_paused_stopped_and_resumed_and_a_kill_would_cost_under_a_second(tmp_path):
    plan, killed = sweep_plan(tmp_path), tmp_path / "killed"
    job, seen = Scan(plan), []

    def operate(event):
        seen.append(type(event))
        if isinstance(event, events.Paused):
            job.note("Lorry outside")
            job.resume()
        elif isinstance(event, events.Swept) and seen.count(events.Swept) == 5:
            job.pause()
        elif isinstance(event, events.Swept) and seen.count(events.Swept) == 36:
            shutil.copytree(tmp_path, killed, ignore=shutil.ignore_patterns("killed"))
            assert event.progress.elapsed_s - mm.read(killed / "plan.h5").t_s[-1] < 0.4
            assert len(job.readings()) == len(mm.read(killed / "plan.h5"))
            job.abort()

    with pytest.raises(Stopped):
        job.run(operate)
    assert events.Resumed in seen and "Lorry outside" in [text for _, text in job.record.log]
    with pytest.raises(InputError, match="no points to retake"):
        Scan(plan, retake=[3])
    for folder in (tmp_path, killed):
        before = mm.read(folder / "plan.h5")
        after = scan(folder / "plan.yaml", resume=True)
        assert_whole(plan, folder / "plan.h5")
        assert (after.field_uT[: len(before)] == before.field_uT).all()


def test_a_damaged_piece_of_the_journal_costs_only_its_own_samples(tmp_path):
    plan, killed, seen = sweep_plan(tmp_path), tmp_path / "killed", []
    job = Scan(plan)

    def copy_and_stop(event):
        seen.append(type(event))
        if seen.count(events.Swept) == 12 and not killed.exists():
            shutil.copytree(tmp_path, killed, ignore=shutil.ignore_patterns("killed"))
            job.abort()

    with pytest.raises(Stopped):
        job.run(copy_and_stop)
    whole = mm.read(killed / "plan.h5")
    with closing(sqlite3.connect(killed / "plan.h5.journal")) as journal, journal:
        journal.execute("UPDATE pieces SET checksum = checksum + 1 WHERE id = 1")
    rest = mm.read(killed / "plan.h5")
    assert "11 of the 12 pieces" in rest.context.notes[0]
    assert len(whole) - 3 <= len(rest) < len(whole)
    assert reading_errors_uT(plan, rest).max() < RIGHT_uT


def test_a_new_keep_out_box_across_the_rest_of_the_path_refuses_a_resume(tmp_path):
    job = Scan(sweep_plan(tmp_path))
    with pytest.raises(Stopped):
        job.run(lambda event: isinstance(event, events.Swept) and job.abort())
    middle = np.mean(job.record.header["sweep"]["path"]["waypoints_mm"][:2], axis=0)
    box = {"min_mm": (middle - 1).tolist(), "max_mm": (middle + 1).tolist()}
    with pytest.raises(InputError, match="now bars the sweep's leg"):
        Scan(sweep_plan(tmp_path, stage={"origin_mm": [-90, -90, -90], "keep_out": [box]}), resume=True)


def test_a_stage_that_cannot_report_in_motion_is_named_and_short_dwells_are_offered(tmp_path, monkeypatch):
    monkeypatch.setattr(motion, "ReportingStage", type("Other", (ReportingStage,), {}))
    with pytest.raises(
        InputError, match=r"stage \(grbl\) cannot report.*pattern: optimal, count: 30.*dwell_s: 1"
    ):
        prepare(sweep_plan(tmp_path, seconds=180))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"points": "sweep"}, "needs duration_s"),
        ({"points": {"pattern": "sweep", "duration_s": 5}}, "needs at least"),
        ({"points": {"pattern": "sweep", "duration_s": 1e9}}, "7200"),
        ({"points": {"pattern": "sweep", "duration_s": 99, "speed_mm_s": 60}}, "allows the stage 50 mm/s"),
        ({"points": {"pattern": "sweep", "duration_s": 99, "count": 5}}, "takes no count"),
        ({"check_points": "interior"}, "cannot be interior"),
        ({"volume": {"size_mm": [400, 100, 100]}}, "beyond the stage's travel"),
        ({"volume": None}, "volume is missing"),
    ],
)
def test_a_sweep_that_cannot_be_made_is_refused(tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        prepare(write_plan(tmp_path, **{"points": {"pattern": "sweep", "duration_s": 99}} | changes))


def test_a_dry_run_predicts_less_error_for_more_time(tmp_path, cli):
    short, long = (
        json.loads(cli("scan", sweep_plan(tmp_path, seconds=s), "--dry-run", "--json").out)
        for s in (100, 400)
    )
    assert (short["duration_s"], long["duration_s"]) == pytest.approx((100, 400), abs=1)
    assert long["predicted_error_uT"] < 0.7 * short["predicted_error_uT"]
    assert not (tmp_path / "plan.h5").exists()
