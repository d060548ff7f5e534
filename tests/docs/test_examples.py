"""The Python examples of the reference pages run, on the files that they name."""

import shutil
from pathlib import Path

import numpy as np

import magmapper as mm
from tests.docs.pages import FENCE, ROOT, page_text


def run_examples(page):
    names = {}
    for language, body in FENCE.findall(page_text(page)):
        if language == "python":
            exec(body, names)
    return names


def test_from_a_scan_to_its_analyses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    shutil.copy(ROOT / "scans" / "sparse.yaml", "scans")

    run_examples("scanning.md")
    readings = mm.read(Path("sparse.h5").rename("scan.h5"))
    field_map = mm.reconstruct(readings)
    field_map.save("map.h5")

    assert len(run_examples("scan-files.md")["dwells"]) == len(readings)
    source = run_examples("exports.md")["source"]
    np.testing.assert_allclose(1e6 * source.getB((0.01, 0, 0)), field_map.field([[10, 0, 0]])[0])
    assert run_examples("analysis.md")["even"].largest_sphere.diameter_mm > 0
    assert run_examples("comparing.md")["comparison"].agree is False  # the rig has other coils
