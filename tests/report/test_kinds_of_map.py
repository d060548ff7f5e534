import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import magmapper as mm
from magmapper.physics.arrays import nodes_of
from magmapper.physics.measurement.probe import ProbeSheet
from magmapper.report.analyses import profile_curves
from tests.analysis.fields import dipole
from tests.report.samples import BOX, Page, plain_fit, readings_in, true_field

NOISE_uT = 0.02


def page_of(field_map, folder):
    mm.write_report(field_map, folder / "report.html")
    page = Page(folder / "report.html")
    assert not re.search(r"\bnan\b", page.text, re.IGNORECASE)
    return page


@pytest.mark.parametrize("name", ["Bz", "|B|"])
def test_one_number_per_point(name, tmp_path, sketches):
    plain = readings_in(count=100)
    field, central = plain.field_uT, true_field(np.array(BOX.center_mm))
    if name == "Bz":
        readings, wanted = replace(plain, values_uT=field * [np.nan, np.nan, 1]), central[2]
    else:
        readings = mm.Readings(
            plain.positions_mm, magnitude_uT=np.linalg.norm(field, axis=1), context=plain.context
        )
        wanted = np.linalg.norm(central)
    field_map = mm.reconstruct(readings, self_calibration=False, direction="z")
    page = page_of(field_map, tmp_path)
    assert f"Only {name} was measured" in page.text and f"{name} as read" in page.rows
    value, std = map(float, re.search(r"at the centre ([\d.]+) ± ([\d.]+)", page.text).groups())
    own = field_map.std(BOX.center_mm)[0, 2] if name == "Bz" else field_map.std_strength(BOX.center_mm)[0]
    assert abs(value - wanted) < 3 * std and std == pytest.approx(own, rel=0.15)
    read, mapped = readings.magnitude_uT, field_map.strength(readings.positions_mm)
    if name == "Bz":
        read, mapped = field[:, 2], field_map.field(readings.positions_mm)[:, 2]
    assert page.number("Fitted", 1) == pytest.approx(np.sqrt(np.mean((read - mapped) ** 2)), rel=0.01)
    assert "not measured" in page.rows["Bx"] and "Field components" not in page.images
    assert f"Standard error of {name}" in page.images["Standard error of the field"]
    assert f"Shim terms of {name}" in page.text and "Bx" not in page.images["Residuals in the order taken"]


def test_a_drift_that_only_the_order_of_the_rows_shows(tmp_path, sketches):
    points = np.random.default_rng(0).uniform(-30, 30, (150, 3))
    field = true_field(points) + np.outer(np.linspace(0, 1, len(points)), [0, 0, 3])
    field_map = mm.reconstruct(mm.Readings(points, np.random.default_rng(1).normal(field, NOISE_uT)))
    assert field_map.summary["drift"]["largest_uT"] == pytest.approx(3, rel=0.1)
    page = page_of(field_map, tmp_path)
    assert "order of the rows" in page.text and "Drift" not in page.images


def test_one_plane(tmp_path):
    points = nodes_of([np.linspace(-30, 30, 7), np.linspace(-40, 40, 9), np.array([20.0])])
    field = true_field(points) + np.random.default_rng(0).normal(0, NOISE_uT, points.shape)
    page = page_of(plain_fit(mm.Readings(points, field)), tmp_path)
    assert "lie in one plane" in page.text and "Partial map" not in page.text
    assert page.number("Mean") == pytest.approx(np.linalg.norm(field, axis=1).mean(), rel=0.01)


def test_a_line_is_drawn_as_a_curve(tmp_path, sketches):
    points = nodes_of([np.zeros(1), np.zeros(1), np.linspace(-40, 40, 21)])
    field = true_field(points) + np.random.default_rng(0).normal(0, NOISE_uT, points.shape)
    field_map = plain_fit(mm.Readings(points, field * [np.nan, np.nan, 1]))
    page, curve = page_of(field_map, tmp_path), profile_curves(field_map, "uT")[0]
    assert "Along the line" in page.images["The field"] and "Shim terms" not in page.text
    assert list(curve.series) == ["Bz"]
    even, on_line = mm.homogeneity(field_map), true_field(np.outer(curve.x, [0, 0, 1]))[:, 2]
    assert (even.rms_uT, even.peak_to_peak_uT) == pytest.approx((on_line.std(), np.ptp(on_line)), abs=0.1)
    assert even.std_rms_uT < 0.1
    assert curve.series["Bz"][0] == pytest.approx(true_field(np.outer(curve.x, [0, 0, 1]))[:, 2], abs=0.1)


def test_two_components_of_three(tmp_path, sketches):
    plain = readings_in(count=100)
    field_map = plain_fit(replace(plain, values_uT=plain.field_uT * [1, np.nan, 1]))
    page = page_of(field_map, tmp_path)
    assert "Bz at the centre" in page.text and page.rows["By"][0] == "not measured"
    assert "Standard error of Bx, Bz" in page.images["Standard error of the field"]
    assert re.findall(r"<!-- (B.) \(", page.images["Field components"]) == ["Bx"]


def test_a_dipoles_fringe_has_no_ppm_and_no_slice_stands_twice(tmp_path, sketches):
    points = nodes_of([np.linspace(-10, 10, 3), np.zeros(1), np.linspace(-60, 60, 13)])
    poles = dipole((0, 40, 0), (0, 1e8, 0))(points) + dipole((0, -40, 0), (0, 1e8, 0))(points)
    field = (poles + np.random.default_rng(0).normal(0, 10, points.shape)) * [np.nan, 1, np.nan]
    field_map = mm.reconstruct(mm.Readings(points, field), symmetry="normal:y=0", self_calibration=False)
    page = page_of(field_map, tmp_path)
    assert "ppm" not in page.text
    # A magnet may be askew, which By alone cannot show. Its gradient still follows from that of By.
    assert "measured" in page.rows["Bx"][0] and "±" in page.rows["Bx"][2]
    assert re.findall(r"<!-- (B.) \(", page.images["Field components"]) == ["Bx", "Bz"]
    assert re.findall(r"<!-- (.) = ", page.images["The measured component"]) == ["x", "y", "z"]


def test_two_turned_probes_and_two_files(tmp_path, sketches):
    plain = readings_in(count=130)
    probe, run = np.arange(len(plain)) % 2, np.arange(len(plain)) // 2 % 2
    turns = Rotation.from_rotvec(np.outer(probe, [0, 0, np.pi / 2])).as_matrix()
    readings = mm.Readings(
        plain.positions_mm, plain.field_uT + np.outer(run, [0, 0, 2]), probe=probe, run=run, orientation=turns
    ).with_context(volume=BOX, probes=(ProbeSheet("inner"), ProbeSheet("outer")), runs=("monday", "friday"))
    page = page_of(mm.reconstruct(readings), tmp_path)
    assert page.number("Probe outer", 1) < 2.5e3 * NOISE_uT and "Misfit by file" in page.text
    assert "probe's x axis" in page.images["Residuals in the order taken"]
    added = [
        float(number)
        for number in re.findall(r"-?[\d.]+(?:e-\d+)?", page.rows["friday"][0].replace("−", "-"))
    ]
    gain = float(page.rows["friday"][1].replace("−", "-")) / 100
    assert added + gain * plain.field_uT.mean(axis=0) == pytest.approx([0, 0, 2], abs=0.1)


def test_frame_and_shape_errors_stand_apart(box_map, tmp_path):
    page, summary = page_of(box_map, tmp_path), box_map.summary
    shown = [page.number(label) for label in page.rows if label.startswith(("Frame:", "Shape:"))]
    assert shown == pytest.approx([summary["frame_error_uT"], summary["shape_error_uT"]], rel=0.05)
    assert np.linalg.norm(shown) == pytest.approx(page.number("In quadrature"), rel=0.1)
