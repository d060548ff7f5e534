import re
import shlex
from pathlib import Path

import pytest

import magmapper as mm
from magmapper import errors
from tests.report.samples import Page


def held_out_errors(text):
    return {method: float(rms) for method, rms in re.findall(r"^  (\w+), .*? ([\d.]+) +[\d.]+$", text, re.M)}


def test_without_torch_and_then_again_with_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Path("magmapper-demo")
    with monkeypatch.context() as patch:
        patch.setattr(errors, "find_spec", lambda module: None)
        first = cli("demo")

    assert first.status == 0 and "SIMULATED" in first.out
    assert len([line for line in first.out.splitlines() if "PINN" in line or "torch" in line]) == 1
    found = held_out_errors(first.out)
    assert found.keys() == {"multipole", "bayes"} and found["bayes"] < found["multipole"] / 10
    assert found["bayes"] == round(mm.load_map(folder / "bayes.h5").summary["held_out"]["rms_uT"], 3)
    assert {path.name for path in folder.glob("*.png")} == {"field.png", "uncertainty.png", "difference.png"}
    assert "Checked: with these options" in Page(folder / "report.html").text
    [sweep] = re.findall(r"magmapper (scan .*)  #", first.out)
    assert "Sweep: about" in cli(*shlex.split(sweep), "--dry-run").out
    for command in re.findall(r"magmapper ((?:compare|init) .*)  #", first.out):
        assert cli(*shlex.split(command)).status == 0

    pytest.importorskip("torch")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for drawing in ("save_picture", "write_report"):  # slow, and tested by the first run
        monkeypatch.setattr(f"magmapper.studies.demo.{drawing}", lambda *arguments, **options: None)
    monkeypatch.setattr("magmapper.studies.demo._scan", lambda *_: mm.read(folder / "scan.h5"))
    monkeypatch.setattr(
        "magmapper.studies.demo.reconstruct",
        lambda readings, method, **_: (
            mm.reconstruct(readings, method) if method == "pinn" else mm.load_map(folder / f"{method}.h5")
        ),
    )
    second = cli("demo", folder)
    assert second.status == 0 and (folder / "run-2" / "pinn.h5").exists()
    assert held_out_errors(second.out)["PINN"] < found["multipole"] / 10
    assert {path: path.read_bytes() for path in before} == before


def test_a_file_is_no_folder(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    outcome = cli("demo", tmp_path / "notes")
    assert outcome.status == 2 and "not a folder" in outcome.err
