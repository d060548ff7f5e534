import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import magmapper as mm
from drivers.clock import SimulatedClock
from magmapper.acquire.plans.plan_file import load_plan
from magmapper.files.scan_file import read_record, read_scan
from tests.harness.scans import write_plan

STORED = Path(__file__).parent / "stored"


def test_init_writes_files_that_scan_and_never_overwrites_them(cli, tmp_path):
    folder = tmp_path / "new" / "lab"
    assert cli("init", folder, "--flawed").status == 0
    assert load_plan(folder / "plan.yaml").load_rig().config.simulation.drift
    outcome = cli("scan", folder / "plan.yaml", "--json")
    facts = json.loads(outcome.out)
    assert (facts["points"], facts["status"], facts["simulated"]) == (125, "complete", True)
    assert "on a simulated rig" in outcome.err
    assert "min left" in outcome.err
    assert cli("init", folder).status == 2
    assert "drift" in (folder / "rig.yaml").read_text(encoding="utf-8")


def test_nothing_is_overwritten(cli, tmp_path):
    plan = write_plan(tmp_path)
    assert cli("scan", plan).status == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for output in (
        [],
        ["-o", plan],
        ["-o", tmp_path],
        ["-o", tmp_path / "plan.h5.journal"],
        ["-o", tmp_path / "no/a.h5"],
    ):
        assert cli("scan", plan, *output).status == 2
    assert cli("scan", plan, "--resume", "-o", tmp_path / "typo.h5").status == 2
    assert cli("scan", plan, "--resume").status == 0
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_dry_run_opens_no_instrument_and_writes_nothing(cli, tmp_path):
    plan = write_plan(tmp_path, {"simulation": None}, points={"pattern": "faces", "per_face": 5}, dwell_s=10)
    outcome = cli("scan", plan, "--dry-run")
    assert outcome.status == 0
    assert "Duration: about 10 min" in outcome.out
    assert "Predicted error" in outcome.out
    assert len(list(tmp_path.iterdir())) == 2
    assert "simulated rigs" in cli("scan", plan, "--speed", 2).err


@pytest.mark.parametrize(("shape", "is_mapped"), [([2, 2, 1], False), ([4, 4, 1], True)])
def test_a_dry_run_says_when_the_points_will_give_no_map(shape, is_mapped, cli, tmp_path):
    plan = write_plan(tmp_path, points={"pattern": "grid", "shape": shape}, field="off")
    printed = cli("scan", plan, "--dry-run").out
    assert ("No map can be made" not in printed) == is_mapped
    assert "Predicted error" not in printed


def test_speed_paces_a_simulated_scan(cli, tmp_path, monkeypatch):
    waits_s = []
    monkeypatch.setattr(SimulatedClock, "_pace", lambda clock, real_s: waits_s.append(real_s))
    assert cli("scan", write_plan(tmp_path), "--speed", 200).status == 0
    assert sum(waits_s) == pytest.approx(read_record(tmp_path / "plan.h5").elapsed_s / 200)
    assert cli("scan", tmp_path / "plan.yaml", "--speed", 0).status == 2


def test_info_describes_tables_maps_and_calibrations(cli, tmp_path):
    readings = mm.scan(write_plan(tmp_path, points={"pattern": "faces", "per_face": 4}))
    mm.reconstruct(readings, method="multipole").save(tmp_path / "map.h5")
    (tmp_path / "table.csv").write_text("x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT\n0,0,0,3,4,0\n1,0,0,6,8,0\n")
    expected = {
        tmp_path / "table.csv": {"kind": "table", "points": 2, "magnitude_uT": [5, 10], "simulated": False},
        tmp_path / "map.h5": {"kind": "map", "points": 24, "method": "multipole", "simulated": True},
        STORED / "sensor.yaml": {"kind": "calibration", "simulated": True},
    }
    for path, facts in expected.items():
        assert json.loads(cli("info", path, "--json").out).items() >= facts.items()
        assert f"a {'SIMULATED ' * facts['simulated']}{facts['kind']}" in cli("info", path).out
    assert "--dry-run" in cli("info", tmp_path / "plan.yaml").err


@pytest.mark.parametrize("name", ["scan.h5", "killed.h5.journal"])
def test_a_damaged_scan_is_bad_input(cli, tmp_path, name):
    content = (STORED / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    outcome = cli("info", tmp_path / name)
    assert outcome.status == 2
    assert "damaged" in outcome.err


def test_info_loads_nothing_heavy():
    code = "import sys; from magmapper.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code, "info", STORED / "scan.h5"], encoding="utf-8"
    )
    assert "Status: complete" in printed
    assert not {"torch", "PySide6", "scipy", "pandas", "magpylib", "matplotlib"} & set(printed.split())


@pytest.mark.parametrize(("name", "rows"), [("scan.h5", [1, 3, 0, 0, 2, 0]), ("killed.h5", [1, 2])])
def test_format_version_1_still_opens(name, rows):
    readings = read_scan(STORED / name)
    assert readings.rows.tolist() == rows
    assert readings.positions_mm[0].tolist() == [0, 0, 0]
    assert np.allclose(readings.field_uT[0], [93.05, -3.41, -59.70], atol=0.01)
    assert readings.context.settings[0].currents_A == {"x": 0.2, "y": 0.0, "z": -0.1}


def test_a_scan_keeps_its_rigs_calibration(cli, tmp_path):
    plain = mm.scan(write_plan(tmp_path), tmp_path / "plain.h5")
    calibrated = mm.scan(write_plan(tmp_path, {"calibration": [str(STORED / "sensor.yaml")]}))
    assert np.allclose(plain.field_uT - calibrated.field_uT, [1, 2, 3])
    assert "Calibration: sensor of 2027-01-01" in cli("info", tmp_path / "plan.h5").out


def test_a_calibration_replaces_the_stored_one_without_touching_the_scan():
    plain, calibrated = (
        read_scan(STORED / "scan.h5"),
        mm.read(STORED / "scan.h5", calibration=[STORED / "sensor.yaml"]),
    )
    assert np.allclose(plain.field_uT - calibrated.field_uT, [1, 2, 3])
    with h5py.File(STORED / "scan.h5") as file:
        assert np.array_equal(file["dwells/field_uT"][~file["dwells/superseded"][()]], plain.field_uT)
        assert file["dwells/field_uT"].attrs["units"] == "uT"
