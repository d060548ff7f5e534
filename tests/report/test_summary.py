"""The fit's summary in words, from summaries written by hand so that no fit can sway it."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from matplotlib.figure import Figure

import magmapper as mm
from magmapper.analysis.summary_text import details, headline, summary_lines, symmetry_text
from tests.analysis.fields import Exact, formula

SUMMARY = {
    "method": "bayes",
    "simulated": False,
    "points": 300,
    "volume_text": "sphere of radius 100 mm at (0, 0, 0) mm",
    "covers_whole_volume": True,
    "center_uT": [52_916.0, 3.0, -8.0],
    "std_center_uT": [56.0, 6.2e5, 6.2e5],
    "held_out": None,
    "cross_validated_uT": 5.66,
    "error_budget_uT": {"noise and sampling": 1.7e6, "sensor gain": None},
    "measured_error_uT": 57.0,
    "findings": [],
    "fit_seconds": 1.0,
}


@pytest.mark.parametrize(
    ("measured", "center"),
    [
        ("Bx", "Bx = 52.916 ± 0.056 mT; By, Bz not measured"),
        ("|B|", "|B| = 52.916 mT; its direction not measured"),
    ],
)
def test_the_error_is_that_of_what_was_measured(measured, center):
    summary = SUMMARY | {"measured": [measured]}
    rows = dict(headline(summary).rows)

    assert rows["Field at the centre"] == center
    assert rows["Standard error"] == f"57 µT rms in {measured}"
    assert "1.7 T" not in str(details(summary).rows)


def test_what_a_symmetry_fixes_is_known():
    summary = SUMMARY | {"measured": ["Bx"], "center_uT": [52_916.0, 0, 0], "std_center_uT": [56.0, 0, 0]}

    assert dict(headline(summary).rows)["Field at the centre"] == "(52.916 ± 0.056, 0, 0) mT"
    assert "y = 2.5 mm" in symmetry_text(["normal:y=2.5"]) and symmetry_text([]) == ""


def test_faults_come_first_and_corrections_share_a_line():
    kinds = [("tilt", "info"), ("outlier", "warning"), ("drift", "info"), ("lag", "fault")]
    findings = [
        {"kind": kind, "severity": severity, "message": f"<{kind}>", "rows": [], "remedies": []}
        for kind, severity in kinds
    ]
    brief = summary_lines(SUMMARY | {"findings": findings})

    assert brief[-3].endswith("tilt, drift") and brief[-2:] == ["Fault: <lag>", "Warning: <outlier>"]
    assert "<tilt>" in "\n".join(summary_lines(SUMMARY | {"findings": findings}, verbose=True))


def test_the_rigs_fit_takes_eight_lines_in_all(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("init")
    mm.scan("plan.yaml", "scan.h5")

    brief = cli("reconstruct", "scan.h5", "-o", "map.h5")
    whole = cli("reconstruct", "scan.h5", "-o", "map.h5", "--verbose")

    assert len(brief.out.splitlines()) <= 6  # with the files read and written on standard error
    assert whole.out.startswith(brief.out) and "sensor gain" in whole.out
    assert {"fit_seconds", "center_uT", "held_out"} <= set(
        json.loads(cli("info", "map.h5", "--json").out)["summary"]
    )


@dataclass(frozen=True)
class OneAxis(Exact):
    """Bx is known to 1 µT. A uniform By and one gradient that Bx does not show are open."""

    summary = SUMMARY | {"measured": ["Bx"], "measured_error_uT": 1.0}


def test_analyses_lead_with_few_numbers_and_name_what_is_open():
    causes = [lambda x, y, z: (1, 0, 0), lambda x, y, z: (0, 1e6, 0), lambda x, y, z: (0, 1e4 * z, 1e4 * y)]
    source = OneAxis(formula(lambda x, y, z: (5e4 + 2 * x, -2 * y, 0)), modes=tuple(map(formula, causes)))

    terms = mm.harmonics(source, "nedm", order=2)
    values = {row[0]: row[3] for row in terms.tables()[0].rows}
    assert {name for name, text in values.items() if text == "not measured"} == {"G(0,-1)", "G(1,-1)"}
    assert len(terms.headline().rows) == 4 and terms.headline().rows[0][0] == "G(1,2)"
    assert terms.to_dataframe().loc["G(1,2)", "value"] == pytest.approx(2)
    assert mm.homogeneity(source, component="y").headline().rows[0][1] == "not measured"
    spheres = mm.homogeneity(source, component="x").to_dataframe()
    assert list(spheres.peak_to_peak_uT) == pytest.approx(2 * spheres.index, rel=1e-3)


def test_a_zero_plots_the_field_about_it():
    zero = mm.field_zero(Exact(formula(lambda x, y, z: (-(x - 2), -y, 2 * z))))
    zero.plot(axes := Figure().subplots())
    distances, strengths = axes.lines[2].get_data()
    assert strengths == pytest.approx(2 * np.abs(distances), abs=1e-3)


@pytest.mark.parametrize(("shape_uT", "text"), [(2.0, "; 2 µT in the field's shape"), (20.0, "")])
def test_an_error_that_is_mostly_of_the_frame_comes_with_that_of_the_shape(shape_uT, text):
    rows = dict(headline(SUMMARY | {"measured": ["Bx"], "shape_error_uT": shape_uT}).rows)
    assert rows["Standard error"] == f"57 µT rms in Bx{text}"
