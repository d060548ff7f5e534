import json
import re
import shutil

import numpy as np
import pytest

import magmapper as mm
from magmapper.acquire.calibrate.adoption import adopt
from magmapper.acquire.rigs.rig_editing import save_rig
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.files.calibration_file import read_calibration
from magmapper.files.yaml_file import Document
from tests.calibration.rigs import FLAWED_SENSOR, write_rig
from tests.calibration.test_chain import STORED
from tests.calibration.test_iron import OFFSET, flips, tumble

PLAN = "rig: rig.yaml\npoints: [[0, 0, 0], [9, 0, 0]]\ndwell_s: 2\n"
LIST = "calibration: []"


def write_table(path, readings):
    np.savetxt(path, readings, delimiter=",", header="Bx_uT,By_uT,Bz_uT", comments="")
    return path


def test_each_new_calibration_is_put_to_use_and_the_old_file_stays(cli, tmp_path):
    rig = write_rig(tmp_path, FLAWED_SENSOR)
    before = rig.read_text(encoding="utf-8")
    for arguments in (["sensor", rig, "--flip"], ["coils", rig], ["sensor", rig, "--sweep"]):
        outcome = cli("calibrate", *arguments)
        assert outcome.status == 0 and "SIMULATED" in outcome.out and "now uses it" in outcome.err
    setup = load_rig(rig)
    assert setup.calibration.sensor.iron.offset_uT == pytest.approx([1.5, -0.8, 2.1], abs=0.1)
    assert setup.calibration.sensor.nonlinearity and setup.calibration.coils
    assert len(setup.calibration_paths) == 2 and len(list(tmp_path.glob("rig-*.yaml"))) == 3
    assert re.sub(r"calibration: \[.*\]", LIST, rig.read_text(encoding="utf-8")) == before


def test_an_old_scan_takes_a_new_calibration_and_is_not_touched(cli, tmp_path):
    rig = write_rig(tmp_path, FLAWED_SENSOR)
    (tmp_path / "plan.yaml").write_text(PLAN)
    plain = mm.scan(tmp_path / "plan.yaml")
    stored = (tmp_path / "plan.h5").read_bytes()
    assert cli("calibrate", "sensor", rig, "--flip", "-o", tmp_path / "s.yaml").status == 0
    again = mm.read(tmp_path / "plan.h5", calibration=tmp_path / "s.yaml")
    assert (plain.field_uT - again.field_uT)[0] == pytest.approx([1.5, -0.8, 2.1], abs=0.1)
    assert plain.context.common_errors.offset_uT is None and again.context.common_errors.offset_uT < 0.05
    assert (tmp_path / "plan.h5").read_bytes() == stored
    mm.scan(tmp_path / "plan.yaml", tmp_path / "new.h5")
    (tmp_path / "s.yaml").unlink()
    assert mm.read(tmp_path / "new.h5").field_uT == pytest.approx(again.field_uT)


def test_a_rehearsals_calibration_is_refused_on_the_real_rig_and_can_be_replaced(cli, tmp_path):
    rig = write_rig(tmp_path)
    for arguments in (["sensor", rig, "--flip"], ["coils", rig]):
        cli("calibrate", *arguments)
    text = rig.read_text(encoding="utf-8")
    rig.write_text(text[text.index("\nsensor:") :], encoding="utf-8")
    with pytest.raises(mm.InputError, match=r"rig.yaml, line \d+: calibration: .* simulated rig"):
        load_rig(rig)
    outcome = cli("calibrate", "sensor", write_table(tmp_path / "t.csv", tumble(50)), "--rig", rig)
    assert outcome.status == 0 and "no longer used" in outcome.err
    assert [part.origin.simulated for part in load_rig(rig).calibration.parts] == [False]


@pytest.mark.parametrize(
    "entry",
    [
        "",
        "calibration:",
        "Calibration:   # mine",
        "calibration: coils.yaml",
        "calibration:\n  - coils.yaml\n# end",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_calibration_is_listed_however_the_rig_file_is_written(tmp_path, entry, newline):
    rig = write_rig(tmp_path, (LIST, entry))
    rig.write_text(rig.read_text(encoding="utf-8"), encoding="utf-8", newline=newline)
    comments = re.findall(rb"#[^\r\n]*", rig.read_bytes())
    shutil.copy(STORED / "coils.yaml", tmp_path)
    adopt(rig, shutil.copy(STORED / "sensor.yaml", tmp_path / "a #1: µ.yaml"))
    assert load_rig(rig).config.calibration == ("a #1: µ.yaml", *["coils.yaml"] * ("coils" in entry))
    assert all(comment + newline.encode() in rig.read_bytes() for comment in comments)


@pytest.mark.parametrize("name", ["rig.yaml", "rig.json"])
def test_a_rig_file_that_does_not_look_like_one_can_be_changed(tmp_path, name):
    text = write_rig(tmp_path).read_text(encoding="utf-8")
    text = json.dumps(Document.parse(text, name).data) if name == "rig.json" else "# History\n" * 500 + text
    (rig := tmp_path / name).write_text(text, encoding="utf-8")
    save_rig(text, rig, replaces=load_rig(rig))
    adopt(rig, shutil.copy(STORED / "sensor.yaml", tmp_path / "sensor.yaml"))
    assert load_rig(rig).calibration.sensor and rig.read_text(encoding="utf-8").startswith(text[:500])


def test_tables_of_a_tumble_and_of_a_flip(cli, tmp_path):
    table = write_table(tmp_path / "tumble.csv", tumble(80))
    result = json.loads(cli("calibrate", "sensor", table, "--reference-uT", 48.2, "--json").out)
    assert result["offset_uT"] == pytest.approx(OFFSET, abs=0.03)
    assert result["gain_error"] == pytest.approx(0.01, rel=0.01)
    assert read_calibration(result["file"]).iron.offset_uT.tolist() == result["offset_uT"]
    table = write_table(tmp_path / "flip.csv", flips(np.array([20, 30, -30]), 0))
    outcome = cli("calibrate", "sensor", table, "--flip")
    assert outcome.status == 0 and re.search(r"gain +unknown", outcome.out)


@pytest.mark.parametrize("lists", [["mag"], ["mag", "grav"]])
def test_json_that_is_not_in_microtesla_needs_its_unit(cli, tmp_path, lists):
    (table := tmp_path / "log.json").write_text(json.dumps(dict.fromkeys(lists, (tumble(40) / 100).tolist())))
    outcome = cli("calibrate", "sensor", table)
    assert outcome.status == 2 and "--field-unit" in outcome.err
    result = json.loads(cli("calibrate", "sensor", table, "--field-unit", "G", "--json").out)
    assert result["offset_uT"] == pytest.approx(OFFSET, abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sensor t.csv -o t.csv", "also the input"),
        ("sensor t.csv -o rig.yaml", "holds a rig"),
        ("coils rig.yaml -o nowhere/c.yaml", "does not exist"),
        ("sensor t.csv --sweep", "needs the rig"),
        ("sensor t.csv --flip --reference-uT 48", "only with a tumble"),
        ("sensor t.csv --reference-uT -48", "above zero"),
        ("sensor rig.yaml --up-to-uT 900", "up to 760"),
        ("coils rig.yaml --at-mm 0 0 -500", "travel"),
        ("probe rig.yaml --size-mm 900", "out of reach"),
        ("sensor missing.csv", "missing.csv"),
    ],
)
def test_bad_requests_change_nothing(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    files = {
        path: path.read_bytes() for path in (write_rig(tmp_path), write_table(tmp_path / "t.csv", tumble(30)))
    }
    outcome = cli("calibrate", *arguments.split())
    assert outcome.status == 2 and cause in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    ("columns", "cells"), [("sigma_nT", "0.2"), ("sigma_Bx_pT,sigma_By_pT,sigma_Bz_pT", "200,200,200")]
)
def test_a_flip_takes_the_errors_that_its_table_states(cli, tmp_path, columns, cells):
    rows = ["8,-3,11", "8,-5,7", "6,-3,7", "6,-5,11"]
    lines = [f"Bx_nT,By_nT,Bz_nT,{columns}", *(f"{row},{cells}" for row in rows)]
    (tmp_path / "flip.csv").write_text("\n".join(lines))
    result = json.loads(cli("calibrate", "sensor", tmp_path / "flip.csv", "--flip", "--json").out)
    assert result["offset_uT"] == pytest.approx([7e-3, -4e-3, 9e-3])
    assert result["offset_sigma_uT"] == pytest.approx([1e-4] * 3, rel=0.1)
