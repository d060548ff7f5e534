import os
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from magmapper.errors import MagmapperError
from magmapper.files.scan_file import read_scan
from magmapper.physics.fields.loop_fields import eight_loops
from magmapper.progress import on_progress
from magmapper.studies.paper import loop_cases, methods, rig_cases, scope
from magmapper.studies.paper.jobs import run_jobs
from tests.pinn.fields import TINY

SMALL = replace(
    scope.QUICK, per_face=(3,), noise_percent=(1,), probes=("flawed",), sizes=replace(TINY, adamw_steps=10)
)


def test_the_command_writes_everything_and_carries_on(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(scope, "QUICK", SMALL)
    outcome = cli("paper", tmp_path, "--quick", "--workers", 1)
    assert outcome.status == 0
    assert outcome.out.startswith("Simulated data. Quick run")
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [f"figure{n}.png" for n in (3, 4, 5, 6)]
    table1, table2 = (pd.read_csv(tmp_path / f"table{number}.csv") for number in (1, 2))
    assert len(table1) == 2 * 3
    assert table1["vector_relative_mean"].between(1e-3, 0.1).all()
    errors = table2.set_index(["points", "method"])["vector_mean_uT"]
    assert errors[98, rig_cases.SELF_CALIBRATED] < 0.1 < 1 < errors[98, methods.PINN]
    assert errors[98, methods.HINDSIGHT] <= errors[98, methods.CROSS_VALIDATED]
    page = (tmp_path / "tables.md").read_text(encoding="utf-8")
    assert f"{errors[30, methods.PINN]:.3f}" in page

    surface, inside = rig_cases.split(read_scan(tmp_path / "scans" / "flawed-400uT.h5"), 30)
    layout = {tuple(row) for row in np.sort(np.abs(surface.positions_mm).round())}
    assert (len(np.unique(surface.rows)), len(inside), layout) == (30, 27, {(0, 0, 80), (40, 40, 80)})

    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*")}
    (tmp_path / "tables.md").unlink()
    assert cli("paper", tmp_path, "--quick").status == 0
    assert (tmp_path / "tables.md").read_text(encoding="utf-8") == page
    assert stamps == {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*")}


def test_a_file_is_no_folder(cli, tmp_path):
    (tmp_path / "notes").touch()
    outcome = cli("paper", tmp_path / "notes")
    assert (outcome.status, "not a folder" in outcome.err) == (2, True)


def test_an_interruption_ends_running_jobs_and_keeps_finished_ones(tmp_path):
    def interrupt(now):
        if now.share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), on_progress(interrupt):
        run_jobs({"a": partial(abs, -1), "b": partial(time.sleep, 3600)}, tmp_path, 1)
    (tmp_path / "c.json").write_text('{"cut sh')
    jobs = {name: partial(abs, -2) for name in "abc"}
    assert run_jobs(jobs, tmp_path, 1) == {"a": 1, "b": 2, "c": 2}


def test_the_results_of_another_version_are_made_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("magmapper.studies.paper.jobs.VERSION", "0.0.1")
        run_jobs({"a": partial(abs, -1)}, tmp_path, 1)
    (tmp_path / "b.json").write_text('[{"points": 30}]')  # as release 0.1.0 stored them
    (tmp_path / "c.json").write_text('{"points": 30}')
    assert run_jobs({name: partial(abs, -2) for name in "abc"}, tmp_path, 1) == dict.fromkeys("abc", 2)


def test_a_worker_that_dies_is_reported(tmp_path):
    with pytest.raises(MagmapperError, match="worker process died"):
        run_jobs({"a": partial(os._exit, 1)}, tmp_path, 1)


def test_signed_errors_cancel_and_magnitudes_miss_a_turn():
    truth = np.array([[0, 0, 10.0]] * 3)
    errors = methods.errors(np.array([[0, 0, 11.0], [0, 0, 9.0], [6.0, 0, 8.0]]), truth)
    assert errors["signed_relative_mean"] == pytest.approx(0)
    assert errors["magnitude_mean_uT"] == pytest.approx(2 / 3)
    assert errors["vector_relative_max"] == pytest.approx(np.hypot(6, 2) / 10)


def test_noise_is_a_share_of_the_local_field():
    readings = loop_cases.face_readings("Eight loops", 18, "random", noise_percent=1)
    truth = eight_loops(readings.positions_mm)
    shares = (readings.field_uT - truth) / np.linalg.norm(truth, axis=1, keepdims=True)
    assert shares.std() == pytest.approx(0.01, rel=0.15)
