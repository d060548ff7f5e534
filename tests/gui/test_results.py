from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import magmapper as mm
from magmapper.acquire.file_info import file_info
from magmapper.files.tables.writing import write_table
from magmapper.gui.widgets.result_view import for_spreadsheet
from magmapper.physics.geometry import patterns
from tests.gui.fields import true_field
from tests.gui.hands import LEFT, microtesla, value_drawn
from tests.gui.layout import faults_of
from tests.gui.spy import true_currents_A


def test_a_reading_shows_its_samples_and_is_left_out_or_retaken(operator):
    page, analysis = operator.window.readings_page, operator.bench.analysis
    operator.start_scan()
    operator.wait(lambda: analysis.last_fit)
    operator.turn_to("Readings")
    readings, field_map = analysis.data.readings, analysis.current.field_map
    operator.pick(page.against, "x (mm)")
    assert np.array_equal(page.dots.x_values, readings.positions_mm[:, 0])
    assert np.array_equal(page.dots.series["By"], readings.field_uT[:, 1])
    operator.pick(page.against, "Time (s)")
    operator.pick(page.what, "Residuals")
    operator.wait(lambda: page.misfit.tables)
    assert page.dots.series["Bz"] == pytest.approx(1000 * field_map.residuals()[:, 2])

    def click_on(point):
        index = analysis.current.field_map.readings.rows.tolist().index(point)
        QApplication.processEvents()
        QTest.mouseClick(
            page.dots.viewport(), LEFT, pos=QPoint(*page.dots.pixels(page.dots.series["Bx"])[index].round())
        )
        assert page.reading.title.text() == f"Point {point}"

    click_on(7)
    operator.wait(page.reading.picture.isEnabled)
    assert len(page.reading.samples.curves["By"].yData) == 12 and not faults_of(operator.window)
    operator.press("Retake")
    operator.wait(
        lambda: (
            analysis.current.field_map is not field_map
            and not analysis.current.is_live
            and page.misfit.tables
        )
    )
    assert file_info(operator.bench.scan.output).facts["superseded_dwells"] == 1
    click_on(9)
    operator.press("Leave out")
    operator.wait(lambda: not analysis.opening)
    assert 9 not in analysis.current.field_map.readings.rows and 9 in mm.read(operator.bench.scan.output).rows
    operator.press("Put all back")
    operator.wait(lambda: not analysis.opening)
    assert 9 in analysis.current.field_map.readings.rows and operator.window.page == "Readings"


def test_each_analysis_gives_tables_to_copy(operator, map_page):
    page = operator.window.analyze_page
    operator.turn_to("Analyze")
    operator.type(page.forms["homogeneity"].fields["tolerance_ppm"].box, "1,5")
    operator.press("Work it out")
    assert "Type a plain number" in page.view.remarks.text()
    operator.type(page.forms["homogeneity"].fields["tolerance_ppm"].box, "")
    operator.type(page.forms["homogeneity"].fields["region"].box, "x=0:20,y=-10:10,z=-10:10")
    operator.press("Work it out")
    operator.wait(lambda: page.view.tables)
    operator.press("Copy")
    mean = next(line for line in QApplication.clipboard().text().splitlines() if line.startswith("Mean"))
    truth = np.linalg.norm(true_field(mm.Box((10, 0, 0), (20, 20, 20)).even_points(4000)), axis=1).mean()
    assert microtesla(mean.split("\t")[1]) == pytest.approx(truth, abs=0.1)
    for tab in ("Harmonics", "Beam"):
        operator.open_tab(page.tabs, tab)
        assert not page.view.tables
        operator.press("Work it out")
        operator.wait(lambda: page.view.tables)
        assert not faults_of(operator.window)
    operator.open_tab(page.tabs, "Zero")
    operator.press("Work it out")
    operator.wait(lambda: "edge" in page.view.remarks.text())
    operator.open_tab(page.tabs, "Shim")
    operator.press("Work it out")
    assert "Each coil alone" in page.view.remarks.text()


def test_copied_text_is_never_a_formula():
    assert for_spreadsheet([["=1+1", "-1.5", "-1 ± 2", "@a\tb\n=c"]]) == "'=1+1\t-1.5\t−1 ± 2\t'@a b =c"


def test_the_rig_is_shimmed_to_a_uniform_field(operator):
    page = operator.window.analyze_page
    operator.drop(Path(__file__).parents[2] / "scans" / "shim.yaml")
    operator.pick(operator.window.header.speed, "At once")
    operator.press("Start scan")
    operator.wait(lambda: operator.bench.analysis.last_fit)
    assert "120 of 120 readings (30 points × 4" in operator.window.scan_page.count.text()
    assert operator.window.fits_page.facts.text().startswith("120 readings")
    assert "30 simulated points at each of 4 coil settings" in operator.banner
    operator.turn_to("Analyze")
    operator.open_tab(page.tabs, "Shim")
    operator.press("Work it out")
    operator.wait(lambda: page.view.tables)
    predicted = page.view.result
    assert predicted.held == ("main",) and predicted.remaining_uT < 0.7 * predicted.before_uT
    operator.press("Measure and refine")
    operator.wait(lambda: page.view.result.rounds)
    assert page.view.result.rounds[0].measured_uT == pytest.approx(predicted.remaining_uT, rel=0.05)
    operator.press("Details")
    assert true_currents_A(operator.truth)[-1] < 1e-3 and not faults_of(operator.window)
    operator.on_rig("Apply to the rig")
    operator.wait(lambda: operator.bench.rig.state.currents_A)
    assert operator.bench.rig.state.currents_A == pytest.approx(page.view.result.currents_A, abs=0.003)


def test_a_map_is_aligned_with_a_solvers_table(operator, map_page):
    page, points = (
        operator.window.compare_page,
        patterns.grid(mm.Box((10, 0, -5), (160, 140, 120)), (9, 8, 7)),
    )
    write_table(path := operator.folder / "design.csv", points, true_field(points) * 1.02)
    operator.turn_to("Compare")
    operator.press("Model…")
    operator.name_file(path)
    operator.wait(lambda: page.slices.views[2].sheet)
    truth = np.linalg.norm(true_field([35, 20, -5]))
    assert value_drawn(page.slices.views[1], page.slices.bars[0], 35, 20) == pytest.approx(
        1.02 * truth, abs=0.7
    )
    assert "differ" in page.verdict.tables[0].table.title
    operator.press("Save the difference…")
    operator.name_file(saved := operator.folder / "difference.h5")
    operator.wait(lambda: not operator.bench.writer.writing)
    assert mm.load_map(saved).field([[35, 20, -5]]) == pytest.approx(
        -0.02 * true_field([35, 20, -5]), abs=0.3
    )
    operator.click(page.align.box)
    operator.wait(lambda: page.comparison)
    assert page.comparison.to_json()["scale"] == pytest.approx(1 / 1.02, abs=0.003)


def test_a_midplane_of_one_component_gives_its_integral_and_with_symmetry_a_slab(operator):
    def dipole(points):
        mirrored = true_field(points * (1, -1, 1)) * (-1, 1, -1)
        return true_field(points) + mirrored

    plane = np.insert(np.mgrid[-30:31:15, -90:91:20].reshape(2, -1).T, 1, 0.0, axis=1)
    noise = np.random.default_rng(0).normal(0, 0.03, len(plane))
    path, page, card = operator.folder / "plane.csv", operator.window.map_page, operator.window.fits_page.fit
    np.savetxt(
        path,
        np.c_[plane, dipole(plane)[:, 1] + noise],
        delimiter=",",
        header="x_mm,y_mm,z_mm,By_uT",
        comments="",
    )
    operator.open(path)
    operator.wait(lambda: "∫By dz" in page.profile.integrals.text())
    truth = dipole(np.linspace((0, 0, -90), (0, 0, 90), 2001))[:, 1].mean() * 0.18
    assert float(page.profile.integrals.text().splitlines()[2].split()[3]) == pytest.approx(truth, rel=1e-3)
    assert page.look.quantity.currentText() == "By" and not page.look.arrows.get()
    operator.turn_to("Fits")
    operator.pick(card.symmetry.mirrors["y"].box, "The field crosses it")
    operator.press("Fit")
    operator.wait(lambda: not operator.bench.analysis.fitting)
    above = np.array([[5.0, 3, 20]])
    assert operator.bench.analysis.current.field_map.field(above) == pytest.approx(dipole(above), abs=0.1)
    operator.turn_to("Map")
    operator.wait(lambda: "∫By dz" in page.profile.integrals.text())
    assert float(page.profile.integrals.text().splitlines()[2].split()[3]) == pytest.approx(truth, rel=1e-3)


def test_the_worst_probe_heads_the_table(operator, table):
    readings, path = mm.read(table), operator.folder / "probes.csv"
    probe = np.arange(64) % 3
    noise = np.random.default_rng(1).normal(0, 0.3, (64, 3)) * (probe == 1)[:, None]
    rows = np.c_[readings.positions_mm, readings.field_uT + noise, probe]
    np.savetxt(path, rows, "%.9g", ",", header="x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT,probe", comments="")
    operator.open(path)
    operator.turn_to("Readings")
    page = operator.window.readings_page
    operator.wait(lambda: page.misfit.tables)
    assert page.misfit.tables[0].item(0, 0).text() == "Probe 1" and page.misfit.tables[1].rowCount() == 3
    operator.pick(page.group, "Probe 1")
    assert np.array_equal(np.isfinite(page.dots.series["Bx"]), probe == 1) and not faults_of(operator.window)
