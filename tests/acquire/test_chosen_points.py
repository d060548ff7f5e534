import json
from dataclasses import replace

import numpy as np
import pytest

from magmapper.acquire import events
from magmapper.acquire.faults import Stopped
from magmapper.acquire.plans.forecast import forecast
from magmapper.acquire.plans.preparation import prepare
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.acquire.running.agenda import Agenda, with_retakes
from magmapper.acquire.scanning import Scan, scan
from magmapper.files.scan_record import REFERENCE_POINT
from magmapper.fit.reconstruction import reconstruct
from tests.harness.scans import write_plan

HOLDER = {"stage": {"keep_out": [{"min_mm": [-40, -40, -150], "max_mm": [40, 40, -50]}]}}


def test_optimal_points_keep_to_the_reachable_surface_and_beat_the_faces(tmp_path):
    faces = forecast(prepare(write_plan(tmp_path, points={"pattern": "faces", "per_face": 3})))
    prepared = prepare(write_plan(tmp_path, HOLDER, points={"pattern": "optimal", "count": 18}))
    points = prepared.layout.points_mm
    assert len(np.unique(points, axis=0)) == 18
    assert np.allclose(np.abs(points).max(axis=1), 80)
    assert not ((np.abs(points[:, :2]) <= 40).all(axis=1) & (points[:, 2] < 0)).any()
    assert forecast(prepared).predicted_error_uT < faces.predicted_error_uT


def test_a_scan_to_a_target_resumes_and_meets_it(tmp_path):
    plan = write_plan(tmp_path, volume={"radius_mm": 60}, points=None, target_uT=0.5, dwell_s=2)
    job = Scan(plan)
    with pytest.raises(Stopped):
        job.run(lambda event: isinstance(event, events.Measured) and event.progress.done == 5 and job.abort())
    readings = scan(plan, resume=True)
    numbers = readings.rows[readings.rows > 0]
    assert numbers.tolist() == list(range(1, len(numbers) + 1))
    assert readings.roles[5] == readings.roles[14] == "reference"
    assert np.sum(readings.roles == "check") >= 3
    points = readings.context.volume.even_points(200)
    truth = true_rig(job.prepared.setup)[0].field(points, [0.2, 0, -0.1])
    assert np.linalg.norm(reconstruct(readings).field(points) - truth, axis=1).mean() < 0.5
    retaken = scan(plan, retake=[2])
    assert np.array_equal(retaken.positions_mm[retaken.rows == 2], readings.positions_mm[readings.rows == 2])
    assert sorted(retaken.rows[retaken.rows > 0]) == numbers.tolist()


def test_chosen_points_keep_their_numbers_when_a_damaged_journal_has_lost_some(tmp_path):
    plan = write_plan(tmp_path, points={"pattern": "optimal", "count": 6}, target_uT=0.001)
    job = Scan(plan)
    with pytest.raises(Stopped):
        job.run(lambda event: isinstance(event, events.Measured) and event.progress.done == 5 and job.abort())
    dwells = job.record.dwells
    damaged = replace(job.record, dwells=dwells[~np.isin(dwells["point"], [3, 4])])
    retaking = replace(damaged, header=damaged.header | {"retakes": with_retakes(damaged, [5])})
    for record, only_retakes, wanted in ((damaged, False, 6), (retaking, True, 5)):
        agenda = Agenda(job.prepared, record, only_retakes=only_retakes)
        assert [agenda.next_step(record).point for _ in range(2)] == [REFERENCE_POINT, wanted]


def test_a_missed_target_is_said_and_the_readings_are_kept(cli, tmp_path):
    plan = write_plan(tmp_path, points={"pattern": "optimal", "count": 6}, target_uT=0.001)
    assert "misses the target" in cli("scan", plan, "--dry-run").out
    outcome = cli("scan", plan)
    assert outcome.status == 1
    assert "limit of 6 points" in outcome.out
    facts = json.loads(cli("info", tmp_path / "plan.h5", "--json").out)
    assert (facts["points"], facts["target"]["met"]) == (6, False)
