import hashlib
import re
from dataclasses import replace

import numpy as np
import pytest

import magmapper as mm
from magmapper.maps.models import Expansion
from magmapper.physics.readings import Setting
from magmapper.report.measures import maxwell_residuals
from magmapper.report.residuals import MOST_PER_GROUP
from tests.report.samples import BOX, Page, plain_fit, readings_in, true_field, write_readings

MARKUP = "<script>alert(1)</script>\"'><img src=x onerror=alert(2)> =1+1 {{ 7 * 7 }} $x^$"


def report_of(field_map, folder):
    mm.write_report(field_map, folder / "report.html")
    return Page(folder / "report.html")


@pytest.fixture(scope="module")
def flawed_map():
    """A tilted probe, a steady drift with revisits, one outlier, and markup in every text."""
    plain = readings_in(count=100, checks=15)
    order = np.insert(np.random.default_rng(0).permutation(len(plain)), np.arange(0, len(plain), 8), -1)
    readings, t_s = plain.select(np.maximum(order, 0)), 10.0 * np.arange(len(order))
    field = readings.field_uT + np.cross([0, np.radians(0.8), 0], readings.field_uT)
    field += np.outer(t_s / t_s[-1], [0.9, 0, 0]) + np.random.default_rng(1).normal(0, 0.01, field.shape)
    field[np.argmax(order == 5)] += 7
    source = dict.fromkeys(("name", "path", "plan", "rig", "status"), MARKUP)
    source |= {
        "kind": "scan",
        "instruments": {MARKUP: MARKUP},
        "columns": {"x": MARKUP},
        "options": {"x": MARKUP},
    }
    readings = replace(
        readings,
        field_uT=field,
        t_s=t_s,
        roles=np.where(order < 0, "reference", readings.roles),
        rows=order + 1,
    ).with_context(simulated=True, notes=(MARKUP,), source=source, settings=(Setting(MARKUP, {MARKUP: 1.0}),))
    return mm.reconstruct(readings, setting=MARKUP)


@pytest.fixture(scope="module")
def page(flawed_map, tmp_path_factory):
    return report_of(flawed_map, tmp_path_factory.mktemp("page"))


def test_users_text_stays_text(page):
    assert page.text.count(MARKUP) >= 12
    assert page.rows["Note"] == [MARKUP]
    assert not [tag for tag, _ in page.tags if tag == "script"]
    assert not [name for _, attributes in page.tags for name in attributes if name.startswith("on")]


def test_the_page_needs_nothing_else(page):
    links = [value for _, attrs in page.tags for name, value in attrs.items() if name in ("src", "href")]
    assert len(links) == 8 and all(link.startswith("data:image/svg+xml") for link in links)
    for drawing in page.images.values():
        assert all(link.startswith(("#", "data:")) for link in re.findall('href="([^"]*)"', drawing))


def test_simulated_is_said_on_the_page_and_in_each_figure(page):
    assert "Nothing here was measured" in page.text
    assert all("SIMULATED" in drawing for drawing in page.images.values())


def test_numbers_are_those_of_the_true_field(page):
    center, steps = np.array(BOX.center_mm), 0.01 * np.eye(3)
    gradient = (true_field(center + steps) - true_field(center - steps)).T / 0.02
    shown = [[page.number(f"B{axis}", column + 1) for column in range(3)] for axis in "xyz"]
    assert shown == pytest.approx(1e3 * gradient, abs=4) and "∂/∂x (µT/m)" in page.text

    strength = np.linalg.norm(true_field(BOX.random_points(50_000, np.random.default_rng(0))), axis=1)
    assert page.number("rms", 1) == pytest.approx(100 * strength.std() / strength.mean(), rel=0.03)
    assert page.number("Mean") == pytest.approx(strength.mean(), abs=0.2)
    assert page.number("c(1,0)", 2) == pytest.approx(true_field(center)[2], abs=0.5)


def test_the_flaws_put_in_are_shown(page):
    assert page.number("Tilt about each axis (°)", 1) == pytest.approx(0.8, abs=0.2)
    assert float(re.search(r"drift by up to ([\d.]+) nT", page.text)[1]) == pytest.approx(900, abs=100)
    assert "Reference revisits" in page.images["Drift"]
    assert page.number("Outliers") == 1
    assert page.number("Outliers", 2) == pytest.approx(7 * 3**0.5, abs=0.3)
    assert page.number("Held out") == 15
    assert page.number("Fitted", 1) < 0.06 and page.number("Held out", 1) < 0.06


def test_the_budget_adds_up_and_names_what_is_unknown(page):
    parts = [
        page.number(cause)
        for cause in ("Noise and sampling", "Probe", "Drift", "Stage")
        if cause in page.rows
    ]
    assert page.number("In quadrature") == pytest.approx(np.linalg.norm(parts), rel=0.06)
    assert page.text.count("sensor gain") == 1


def test_a_network_on_a_cylinder(tmp_path, sketches):
    pytest.importorskip("torch")
    field_map = plain_fit(readings_in(mm.Cylinder((0, 0, 0), 20, 160, "x"), count=50), "pinn")
    page = report_of(field_map, tmp_path)
    assert "∇×B" in page.images["Loss curves"]
    assert 0 < page.number("∇·B", 2) < 5 and 0 < page.number("|∇×B|", 2) < 5
    assert "Integrated multipoles" in page.text and "Zero or minimum" not in page.text
    assert "gives no error bars" in page.text and "Standard error of the field" not in page.images
    assert "Not tested" in page.text and "No readings were held out" in page.text
    assert "SIMULATED" not in page.text + "".join(page.images.values())
    assert not page.command and "did not come from a file" in page.text


def test_maxwell_residuals_of_a_known_gradient(box_map):
    class Linear(Expansion):
        def gradient(self, points):
            return np.tile([[1, 3, 0], [0, 1, 4], [0, 0, 0.5]], (len(points), 1, 1))

    found = maxwell_residuals(replace(box_map, model=Linear(box_map.model.bases, box_map.model.coefficients)))
    assert (*found.divergence, *found.curl) == pytest.approx((2.5, 2.5, 5, 5))


def test_a_partial_map_and_an_overridden_fault_are_said_first(half_map, tmp_path):
    fault = {"kind": "lag", "severity": "fault", "message": "Rows are late.", "rows": [], "remedies": []}
    page = report_of(replace(half_map, summary={**half_map.summary, "findings": [fault]}), tmp_path)
    top = page.text.partition("Summary")[0]
    assert "Partial map" in top and "overridden" in top
    assert page.rows["Fault"] == ["Rows are late."]
    assert "middle of the covered part" in page.text


def test_many_readings_on_a_sphere_make_a_small_page(tmp_path, monkeypatch):
    monkeypatch.undo()  # the figures are what grows
    ball = mm.Sphere((0, 0, 0), 30)
    field_map = plain_fit(readings_in(ball), "multipole")
    page = report_of(replace(field_map, readings=readings_in(ball, count=30_000, noise_uT=1.0)), tmp_path)
    assert page.rows["Fitted"][0] == f"{MOST_PER_GROUP:,} at random of 30,000"
    assert page.number("Fitted", 1) == pytest.approx(3**0.5, rel=0.03)
    assert (tmp_path / "report.html").stat().st_size < 3e6


def test_command_gives_checksums(cli, tmp_path):
    table, stored = write_readings(tmp_path / "table.csv", readings_in()), tmp_path / "map.h5"
    mm.reconstruct(mm.read(table), "multipole").save(stored)
    assert cli("report", stored).status == 0
    page = Page(tmp_path / "map.html")
    for part, path in (("Data", table), ("Map", stored)):
        assert hashlib.sha256(path.read_bytes()).hexdigest() in page.rows[part][0]
    assert "have no times" in page.text


def test_a_result_joins_the_report_and_gauss_is_used_throughout(cli, box_map, tmp_path, sketches):
    box_map.save(stored := tmp_path / "map.h5")
    report = tmp_path / "report.html"
    cli("analyze", "harmonics", stored, "--convention", "mri", "--unit", "gauss", "--report", report)
    page = Page(report)
    assert "Z2" in page.rows and "c(1,0)" not in page.rows and "Peak to peak" in page.rows
    assert not re.search(
        r"\b[nµm]T\b", page.text + "".join(re.findall("<!--.*-->", "".join(page.images.values())))
    )
    cli("compare", stored, stored, "--report", report)
    assert "The maps agree" in Page(report).text and "Map 2 − map 1" in Page(report).images


def test_command_refuses_to_overwrite_other_files(cli, box_map, tmp_path):
    table, stored = write_readings(tmp_path / "table.csv", readings_in()), tmp_path / "map.h5"
    box_map.save(stored)
    before = table.read_bytes(), stored.read_bytes()
    for arguments, cause in (
        ((stored, "-o", table), "holds a table of readings"),
        ((stored, "-o", tmp_path / "a.txt"), ".html"),
        ((stored, "-o", stored), "also the input"),
        ((stored, "-o", tmp_path / "none" / "a.html"), "does not exist"),
        ((table,), "table.csv"),
    ):
        outcome = cli("report", *arguments)
        assert outcome.status == 2 and cause in outcome.err
    assert (table.read_bytes(), stored.read_bytes()) == before


def test_a_measured_sphere(public_data, tmp_path, sketches):
    page = report_of(mm.reconstruct(mm.read(public_data / "mpi_tdesign" / "surface_36.csv")), tmp_path)
    assert page.number("Bz", 2) == pytest.approx(2, rel=0.02)  # the magnet's stated 2 T/m
    assert "The field's zero" in page.text and "µT/m" not in page.text
    assert "sphere" in page.rows["Volume"][0] and "|B| (mT)" in page.images["Field strength"]
