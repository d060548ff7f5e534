import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

import magmapper as mm
from magmapper.files.scan_samples import samples_of
from magmapper.files.tables.writing import write_table
from magmapper.gui.background.jobs import samples_behind
from magmapper.gui.theme import theme
from tests.gui.fields import true_field
from tests.gui.hands import PLAN, cells, count_of, microtesla, painted_share, pixels, value_drawn, write_plan
from tests.gui.layout import faults_of


def fit(operator, method):
    operator.pick(operator.window.fits_page.fit.method.box, method)
    operator.press("Fit")
    operator.wait(lambda: not operator.bench.analysis.fitting)
    return operator.bench.analysis.last_fit.field_map


def test_bayes_and_pinn_side_by_side_and_a_cancelled_training(operator, table):
    page, analysis, compare = operator.window.fits_page, operator.bench.analysis, operator.window.compare_page
    operator.open(table)
    operator.turn_to("Fits")
    operator.click(page.fit.holdout.box)
    bayes, pinn = fit(operator, "Bayes"), fit(operator, "PINN")
    assert (bayes.method, pinn.method) == ("bayes", "pinn") and "at 8 points" in cells(page.summary)[
        "Held-out error"
    ]

    operator.turn_to("Compare")
    operator.wait(lambda: compare.slices.views[2].sheet)
    point = [[35, 20, -5]]
    for view in compare.slices.views[:2]:
        assert value_drawn(view, compare.slices.bars[0], 35, 20) == pytest.approx(
            np.linalg.norm(true_field(point)), abs=1
        )
    difference = np.linalg.norm(pinn.field(point) - bayes.field(point))
    assert value_drawn(compare.slices.views[2], compare.slices.bars[1], 35, 20) == pytest.approx(
        difference, abs=0.01
    )
    assert microtesla(compare.errors.tables[0].item(1, 2).text()) == pytest.approx(
        pinn.summary["held_out"]["rms_uT"], rel=0.01
    )

    operator.turn_to("Fits")
    operator.pick(page.fit.recipe.box, "The paper's (minutes)")
    operator.press("Fit")
    operator.wait(lambda: "step" in page.state.text() and page.slice.sheet and page.curves.isVisible())
    assert not faults_of(operator.window)
    early = pixels(page.slice)
    operator.wait(
        lambda: (pixels(page.slice) != early).mean() > 0.05 and len(page.curves.curves["data"].xData) > 3
    )
    assert painted_share(page.slice) > 0.2
    operator.wait(lambda: count_of(page.curves, theme().colours.series[1]) > 20)
    operator.click(page.fit.cancel)
    assert not analysis.fitting and len(analysis.entries) == 3 and analysis.last_fit.field_map is pinn
    operator.wait(lambda: page.slice.sheet and page.slice.sheet.plane.source is pinn)
    assert page.stale.isVisible()  # the boxes still ask for the paper's recipe
    assert fit(operator, "Multipole").method == "multipole" and not page.stale.isVisible()


def test_a_table_without_units_is_asked_about_and_a_fault_offers_its_remedy(operator, table):
    readings, path = mm.read(table), operator.folder / "bare.txt"
    swapped = readings.field_uT[:, [1, 0, 2]] / 100
    np.savetxt(path, np.c_[readings.positions_mm / 10, swapped], "%.5f", header="x y z Bx By Bz", comments="")
    operator.drop(path)
    dialog = operator.dialog()
    assert dialog.preview.item(0, 0).text() == "-5"
    assert [field.get() for _, field in dialog.answers] == [None, None]
    for (_, field), unit in zip(dialog.answers, ("cm", "G"), strict=True):
        operator.pick(field.box, unit)
    operator.press("Read", dialog)
    operator.wait(lambda: "No map was made" in operator.banner)
    assert "swapped or reversed" in operator.window.fits_page.findings.text()
    assert not operator.bench.analysis.entries and "--" not in operator.banner
    operator.press("Use axes y,x,z")
    operator.wait(lambda: operator.bench.analysis.current)
    assert operator.bench.analysis.current.field_map.field([[0, 0, 0]]) == pytest.approx(
        true_field([0, 0, 0]), abs=0.3
    )

    operator.turn_to("Fits")
    operator.press("Reading options…")
    operator.type(operator.dialog().options["region"].box, "x=-51:31")
    operator.press("Read", operator.dialog())
    operator.wait(lambda: not operator.bench.analysis.opening)
    assert operator.bench.analysis.current.field_map.volume.size_mm == pytest.approx((80, 100, 80))
    operator.turn_to("Fits")
    operator.press("Check the data")
    operator.wait(lambda: not operator.bench.analysis.fitting)
    assert "keeps 48 of 64" in operator.window.fits_page.findings.text()


def test_several_coil_settings_give_any_field(operator):
    settings = "[{name: none}, {name: a, currents_A: {x: 0.5}}, {name: b, currents_A: {z: 0.5}}]"
    plan = (
        PLAN.replace("{currents_A: {x: 0.4, z: 0.3}}", settings)
        .replace("160", "60")
        .replace("face: 5", "face: 3")
    )
    mm.scan(write_plan(operator.folder, plan=plan))
    operator.open(operator.folder / "plan.h5")
    operator.turn_to("Fits")
    card = operator.window.fits_page.fit

    def center_uT(title):
        operator.pick(card.field_of.box, title)
        if title == "Any currents":
            operator.type(card.currents.boxes["x"], "-1.5")
        return fit(operator, "Bayes").field([[0, 0, 0]])[0]

    ambient, per_ampere = center_uT("Ambient, with the coils off"), center_uT("Coil x, per ampere")
    assert center_uT("Setting a") == pytest.approx(ambient + 0.5 * per_ampere, abs=0.3)
    assert center_uT("Any currents") == pytest.approx(ambient - 1.5 * per_ampere)
    assert np.abs(center_uT("The currents that null it")[[0, 2]]).max() < 1 < np.abs(ambient[[0, 2]]).min()
    assert "The best null is at x = -0.1" in operator.window.fits_page.summary.remarks.text()


def test_bad_files_give_messages_and_text_stays_text(operator, table, stored_map):
    (damaged := operator.folder / "cut.h5").write_bytes(stored_map.read_bytes()[:3000])
    operator.open(damaged)
    assert "damaged" in operator.banner
    operator.open(operator.folder / "gone.csv")
    assert "gone.csv" in operator.banner
    (plan := operator.folder / "plan.yaml").write_text("rig: simulated\n<script><h1>=1+1: 2\n")
    operator.drop(plan)
    assert "<script><h1>=1+1" in operator.banner
    flat = np.c_[mm.read(table).positions_mm[:, :2], np.zeros(64)]
    write_table(path := operator.folder / "=1+1 &amp; co.csv", flat, true_field(flat))
    operator.open(path)
    assert path.name in operator.banner and operator.window.fits_page.name.text() == path.name
    labels = [label for label in operator.window.findChildren(QLabel) if label.text()]
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}


def test_several_files_make_one_map_and_a_question_offers_its_other_remedies(operator, table):
    readings, paths = mm.read(table), [operator.folder / name for name in ("monday.csv", "tuesday.csv")]
    rows = np.c_[readings.positions_mm, readings.field_uT, np.arange(64)]
    for path, some in zip(paths, (rows[:32], rows[32:]), strict=True):
        np.savetxt(path, some, delimiter=",", header="x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT,time", comments="")
    operator.drop(*paths)
    operator.press("Take time from the rows", operator.dialog())
    operator.wait(lambda: operator.bench.analysis.current)
    assert operator.bench.analysis.current.field_map.volume.size_mm == pytest.approx((120, 100, 80))
    operator.turn_to("Readings")
    page = operator.window.readings_page
    operator.wait(lambda: page.misfit.tables)
    assert {row[0] for row in page.misfit.tables[0].table.rows} == {"monday.csv", "tuesday.csv"}


def test_numbered_files_are_read_in_the_order_that_the_dialog_shows(operator):
    plane = np.indices((4, 4)).reshape(2, -1).T * 10.0
    paths = {z: operator.folder / f"z{z}.csv" for z in (10, 0, 5)}
    for z, path in paths.items():
        rows = np.c_[plane, true_field(np.insert(plane, 2, z, axis=1))]
        np.savetxt(path, rows, delimiter=",", header="x_mm,y_mm,Bx_uT,By_uT,Bz_uT", comments="")
    operator.drop(*paths.values())
    dialog = operator.dialog()
    operator.type(dialog.options["fixed_mm"].box, "z=0/5/10")
    shown = [label.text() for label in dialog.findChildren(QLabel)]
    operator.press("Read", dialog)
    operator.wait(lambda: operator.bench.analysis.data)
    readings = operator.bench.analysis.data.readings
    assert readings.field_uT == pytest.approx(true_field(readings.positions_mm))
    assert "In this order: z0.csv, z5.csv, z10.csv" in shown


def test_a_scan_and_a_table_are_read_together(operator):
    plan = "{rig: simulated, points: [[0, 0, 0], [9, 0, 0]], dwell_s: 1, reference: {every: 0}}"
    mm.scan(write_plan(operator.folder, plan=plan), scan := operator.folder / "a.h5")
    (table := operator.folder / "b.csv").write_text("x;y;z;Bx_uT;By_uT;Bz_uT\n0;0;9;1,234;2;3\n")
    operator.drop(scan, table)
    for answer in ("comma", "mm"):
        dialog = operator.dialog()
        operator.pick(dialog.answers[0][1].box, answer)
        operator.press("Read", dialog)
    operator.wait(lambda: operator.bench.analysis.data or operator.dialogs())
    data = operator.bench.analysis.data
    assert data and data.readings.field_uT[2].tolist() == [1.234, 2, 3]
    samples_uT = samples_behind(data.readings.select(np.array([1])), data.recipe)[1]
    assert samples_uT.tolist() == samples_of(scan, 1)[1].tolist()
