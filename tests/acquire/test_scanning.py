import json
import threading
from pathlib import Path

import numpy as np
import pytest

import magmapper as mm
from magmapper.acquire import events
from magmapper.acquire.faults import RigBusy, Stopped
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.acquire.scanning import Scan, scan
from magmapper.errors import InputError
from magmapper.files.scan_file import read_record, read_samples, read_scan
from magmapper.physics.fields.paper_rig import NOMINAL_COILS
from magmapper.physics.measurement.probe import Tolerances
from tests.harness.scans import reading_errors_uT, write_plan

ROOT = Path(__file__).parents[2]


def after(done, action):
    """A listener that acts once, when this many points have been measured."""
    waiting = [action]

    def listen(event):
        if isinstance(event, events.Measured) and event.progress.done == done and waiting:
            waiting.pop()()

    return listen


def stopped_scan(plan, done, **options):
    job = Scan(plan, **options)
    with pytest.raises(Stopped, match="resume=True"):
        job.run(after(done, job.abort))
    return job.output


def test_the_papers_dense_scan(tmp_path):
    plan, seen = ROOT / "scans/dense.yaml", []
    job = Scan(plan, tmp_path / "dense.h5")
    readings = job.run(seen.append)
    assert [path.name for path in tmp_path.iterdir()] == ["dense.h5"]
    assert [np.sum(readings.roles == role) for role in ("map", "check", "reference")] == [98, 27, 16]
    assert sorted(readings.rows[readings.rows > 0]) == list(range(1, 126))
    assert reading_errors_uT(plan, readings).max() < 0.15
    assert np.allclose(readings.field_uT[readings.rows == 63], 231, atol=0.2)
    assert (np.diff(readings.t_s) > 10).all()
    assert readings.t_s[-1] == pytest.approx(job.prepared.duration_s, rel=0.03)
    assert 0.001 < readings.sigma_uT.min() < readings.sigma_uT.max() < 0.06
    context = readings.context
    assert (context.simulated, context.coils, context.tolerances) == (True, NOMINAL_COILS, Tolerances.ideal())
    assert context.volume == mm.Box((0, 0, 0), (160, 160, 160))
    assert context.source["plan"] == plan.read_text(encoding="utf-8")
    assert "RM3100" in context.source["instruments"]["sensor"]
    assert true_rig(job.prepared.setup)[0].coils != NOMINAL_COILS
    assert (type(seen[0]), seen[-1].status) == (events.Started, "complete")
    assert np.array_equal([e.field_uT for e in seen if isinstance(e, events.Measured)], readings.field_uT)


def test_a_flawed_probe_and_drift_show_in_the_readings(tmp_path):
    flawed = {"simulation": {"seed": 3, "probe": {"position_mm": 0}}, "sensor": {"axes": "y,z,-x"}}
    plan = write_plan(tmp_path, flawed, field={"currents_A": [1, 1, 1]})
    readings = scan(plan)
    built, _ = true_rig(Scan(plan).prepared.setup)
    assert reading_errors_uT(plan, readings).max() < 0.2
    assert np.abs(readings.field_uT - built.field(readings.positions_mm, [1, 1, 1])).max() > 1
    plan = write_plan(tmp_path, {"simulation": {"drift": {"swing_uT": [20, 0, 0]}}})
    first, last = (drifting := scan(plan, tmp_path / "drift.h5").select([0, -1])).field_uT[:, 0]
    assert last - first == pytest.approx(20 * np.diff(np.sin(drifting.t_s / 900))[0], abs=0.2)


@pytest.mark.parametrize("one_pass", [True, False])
def test_several_settings_survive_an_interruption(tmp_path, one_pass):
    settings = [
        {"name": "off"},
        {"name": "x", "currents_A": {"x": -0.5}},
        {"name": "null", "center_uT": [0, 0, 0]},
    ]
    plan = write_plan(tmp_path, field=settings, one_pass=one_pass, steady_limit_s=30)
    stopped_scan(plan, 8)
    readings = scan(plan, resume=True)
    assert [setting.name for setting in readings.context.settings] == ["off", "x", "null"]
    pairs = sorted(zip(readings.rows.tolist(), readings.setting.tolist(), strict=True))
    assert pairs[-18:] == [(point, setting) for point in range(1, 7) for setting in range(3)]
    assert set(pairs[:-18]) == {(0, 0), (0, 1), (0, 2)}
    assert reading_errors_uT(plan, readings).max() < 0.25


def test_a_closed_loop_inherits_no_current_from_the_setting_before_it(tmp_path):
    pair = {"axis": "z", "diameter_mm": 300, "spacing_mm": 260, "turns": 20, "opposed": True}
    rig = {
        "supplies": {"supply_g": {"driver": "scpi", "options": {"model": "kepco-bop", "address": "G"}}},
        "coils": {"g": {"supply": "supply_g", "max_current_A": 1, "max_voltage_V": 20, "geometry": pair}},
    }
    field = [{"currents_A": {"g": 1}}, {"center_uT": [0, 0, 0]}]
    readings = scan(write_plan(tmp_path, rig, points=[[0, 0, 0], [0, 0, 50]], field=field, one_pass=False))
    assert [setting.currents_A["g"] for setting in readings.context.settings] == [1, 0]
    assert reading_errors_uT(tmp_path / "plan.yaml", readings).max() < 0.25


@pytest.mark.parametrize(("name", "field"), [("bench", {"center_uT": [100, 100, 100]}), ("magnet", None)])
def test_the_example_real_rigs_can_be_rehearsed(tmp_path, name, field):
    plan = write_plan(tmp_path, field=field)
    (tmp_path / "rig.yaml").write_text(
        (ROOT / f"calibration/{name}-rig.yaml").read_text() + "simulation: {}\n"
    )
    assert reading_errors_uT(plan, scan(plan)).max() < 0.25


def test_resuming_marks_the_break_and_keeps_currents_and_data(tmp_path):
    plan = write_plan(tmp_path, field={"center_uT": [100, 0, 0]})
    before = read_scan(output := stopped_scan(plan, 4))
    samples = list(read_samples(output))
    assert "4 of 6" in before.context.notes[0]
    readings = scan(plan, resume=True)
    assert np.array_equal(readings.field_uT[:4], before.field_uT)
    assert all(map(np.array_equal, samples, read_samples(output)))
    assert readings.segment.tolist() == [0] * 4 + [1] * 4
    assert readings.roles[4:].tolist() == ["reference", "map", "map", "reference"]
    assert (np.diff(readings.t_s) > 0).all()
    assert len(np.unique(read_record(output).dwells["set_A"], axis=0)) == 1


@pytest.mark.parametrize(
    ("rig", "changes", "cause"),
    [
        ({}, {"dwell_s": 1}, r"plan.yaml, line 5: dwell_s: .* was 0.5"),
        ({}, {"field": None}, "field was"),
        ({"stage": {"origin_mm": [-150, -150, -151]}}, {}, "rig.yaml, .*origin_mm"),
        ({"sensor": {"options": {"cycle_count": 100}}}, {}, "cycle_count was 200"),
    ],
)
def test_resuming_refuses_another_plan_or_rig(tmp_path, rig, changes, cause):
    stopped_scan(write_plan(tmp_path), 1)
    with pytest.raises(InputError, match=cause):
        scan(write_plan(tmp_path, rig, **changes), resume=True)


def test_resuming_allows_a_new_port_but_not_new_points_in_the_file(tmp_path):
    (tmp_path / "points.csv").write_text("x_mm,y_mm,z_mm\n0,0,0\n9,0,0\n")
    stopped_scan(write_plan(tmp_path, points="points.csv"), 1)
    plan = write_plan(tmp_path, {"stage": {"options": {"port": "COM4"}}}, points="points.csv")
    assert set(scan(plan, resume=True).rows) == {0, 1, 2}
    (tmp_path / "points.csv").write_text("x_mm,y_mm,z_mm\n0,0,0\n8,0,0\n")
    with pytest.raises(InputError, match="not the points"):
        scan(plan, retake=[1])


def test_a_retake_supersedes_and_deletes_nothing(cli, tmp_path):
    before = scan(plan := write_plan(tmp_path))
    assert cli("scan", plan, "--retake", "2, 4-5").status == 0
    readings, facts = (
        read_scan(tmp_path / "plan.h5"),
        json.loads(cli("info", tmp_path / "plan.h5", "--json").out),
    )
    assert sorted(readings.rows[(readings.segment == 1) & (readings.rows > 0)]) == [2, 4, 5]
    assert sorted(readings.rows[readings.rows > 0]) == [1, 2, 3, 4, 5, 6]
    assert (facts["points"], facts["superseded_dwells"], facts["dwells"]) == (6, 3, len(before) + 5)
    for wrong in ("7", "0", "5-2", "two", ""):
        assert cli("scan", plan, "--retake", wrong).status == 2


def test_an_interrupted_retake_is_finished_by_resuming(tmp_path):
    scan(plan := write_plan(tmp_path))
    stopped_scan(plan, 4, retake=[2, 3, 6])
    readings = scan(plan, resume=True)
    assert sorted(readings.rows[(readings.segment > 0) & (readings.rows > 0)]) == [2, 3, 6]


def test_another_thread_pauses_reads_retakes_and_resumes(tmp_path):
    job, paused, result = Scan(write_plan(tmp_path)), threading.Event(), []
    pause = after(3, job.pause)
    listen = lambda event: paused.set() if isinstance(event, events.Paused) else pause(event)  # noqa: E731
    assert len(job.readings()) == 0
    worker = threading.Thread(target=lambda: result.append(job.run(listen)))
    worker.start()
    try:
        assert paused.wait(60)
        so_far = job.readings()
        assert len(so_far) == 3
        assert np.array_equal(read_scan(job.output).field_uT, so_far.field_uT)
        with pytest.raises(RigBusy, match="running"):
            scan(tmp_path / "plan.yaml", resume=True)
        with pytest.raises(RigBusy, match="in use"):
            scan(tmp_path / "plan.yaml", tmp_path / "other.h5")
        job.retake([int(so_far.rows[1])])
    finally:
        job.resume()
        worker.join()
    assert sorted(result[0].rows[result[0].rows > 0]) == [1, 2, 3, 4, 5, 6]
    assert np.sum(job.record.dwells["point"] == so_far.rows[1]) == 2


def test_an_abort_event_that_an_open_rig_would_not_heed_is_refused(tmp_path):
    with open_rig() as rig:
        assert len(Scan(write_plan(tmp_path), rig=rig, abort=rig.abort).agenda)
        with pytest.raises(InputError, match="open_rig"):
            Scan(tmp_path / "plan.yaml", rig=rig, abort=threading.Event())


def test_an_abort_at_each_event_leaves_an_open_rig_off_and_usable(tmp_path):
    plan, seen = write_plan(tmp_path, points=[[0, 0, 0], [20, 0, 0]]), []
    with open_rig(tmp_path / "rig.yaml") as rig:
        scan(plan, rig=rig, on_event=seen.append)
        for index in range(len(seen) - 1):
            job, count = Scan(plan, tmp_path / f"{index}.h5", rig=rig), iter(range(99))

            def listen(event, job=job, count=count, index=index):
                if next(count) == index:
                    job.pause()
                    job.abort()

            with pytest.raises(Stopped):
                job.run(listen)
            assert np.abs(rig.world.currents_A()).max() < 1e-6
            readings = scan(plan, job.output, rig=rig, resume=True)
            assert sorted(readings.rows[readings.rows > 0]) == [1, 2]
            assert reading_errors_uT(plan, readings).max() < 0.25
