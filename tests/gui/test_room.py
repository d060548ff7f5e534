"""The pictures get the room, and the words are the operator's."""

import inspect
import re

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QLabel

import magmapper as mm
from magmapper.analysis.catalogue import ANALYSES
from magmapper.analysis.dipoles import Dipole, Dipoles
from magmapper.analysis.results import Table
from magmapper.gui.theme import theme
from magmapper.gui.widgets.result_view import TableView
from tests.analysis.fields import Exact, formula
from tests.gui.fields import true_field
from tests.gui.hands import LEFT, count_of, pixel_of, pixels, value_drawn
from tests.gui.layout import faults_of


def height_px(view):
    """Of the map's 100 mm along y."""
    return pixel_of(view, 0, -50).y() - pixel_of(view, 0, 50).y()


def test_a_slice_can_be_enlarged_and_a_dragged_border_is_remembered(new_operator, stored_map):
    with new_operator() as operator:
        page = operator.window.map_page
        operator.open(stored_map)
        operator.wait_for_pictures()
        view = page.slices.views[2]
        assert height_px(view) > 250
        QTest.mouseDClick(view.viewport(), LEFT, pos=pixel_of(view, 10, 0))
        assert not page.slices.views[0].isVisible()
        operator.press("Enlarge", page.panes[0].widget(0))
        assert not faults_of(operator.window) and height_px(view) > 420 and not page.profile.isVisible()
        operator.press("Restore")
        assert page.profile.isVisible() and not faults_of(operator.window)
        handle, before = page.panes[0].handle(1), page.profile.height()
        QTest.mousePress(handle, LEFT, pos=QPoint(50, 4))
        QTest.mouseMove(handle, QPoint(50, -96))
        QTest.mouseRelease(handle, LEFT, pos=QPoint(50, 4))
        assert page.profile.height() == before + 100
        operator.window.close()
    with new_operator() as operator:
        operator.turn_to("Map")
        assert not faults_of(operator.window)
        assert operator.window.map_page.profile.height() == pytest.approx(before + 100, abs=5)


def test_another_colour_map_reads_the_same_and_the_3d_view_has_a_true_ruler(operator, map_page):
    slices, view = map_page.slices, map_page.slices.views[2]
    operator.click(map_page.look.arrows.box)
    operator.wait_for_pictures()
    before = pixels(view)
    operator.pick(map_page.look.colour_map, "Inferno")
    assert np.mean(pixels(view) != before) > 0.3
    assert value_drawn(view, slices.bar, 40, 25) == pytest.approx(
        np.linalg.norm(true_field([40, 25, -5])), abs=0.5
    )
    operator.pick(map_page.look.layout, "3D")
    operator.wait_for_pictures()
    length_mm, length_px = slices.volume.ruler()
    rightwards = length_mm * slices.volume.directions()[:, 0]
    assert rightwards @ slices.volume.projection(slices.volume.extent_mm())[:3] == pytest.approx(
        [length_px, 0]
    )


def test_a_table_of_long_cells_wraps_to_its_room(qtbot):
    qtbot.addWidget(
        view := TableView(Table("Rounds", ("Scan", "Currents (A)"), [("one", "0.123456, " * 30)]))
    )
    view.resize(400, 20)
    view.show()
    assert view.horizontalHeader().length() <= 400 and view.height() > 6 * view.fontMetrics().height()


def test_no_keyword_of_a_file_is_on_screen(operator):
    operator.bench.messages.post("info", "State normal:z=-4.5, or axial:z. Try `analyze track`.")
    assert "z = -4.5" in operator.banner and "“Track”" in operator.banner
    operator.turn_to("Setup")
    page = operator.window.setup_page
    operator.open_tab(page.tabs, "Stage")
    operator.type(
        page.sections["Stage"].fields["stage"].others.fields["travel"].fields["max_mm"].boxes[0], "-9999"
    )
    operator.press("Save and use")
    assert "From (mm)" in page.verdict.text()
    widgets = [*operator.window.findChildren(QLabel), *operator.window.findChildren(QAbstractButton)]
    texts = [one.text() for one in widgets]
    assert min(one.font().pixelSize() for one in widgets if one.isVisible()) >= 11
    assert not [text for text in texts if re.search(r"\b[a-z]+_(mm|uT|A|s|deg)\b|normal:", text)]


def test_each_analysis_has_a_form_and_its_picture(operator, map_page):
    page = operator.window.analyze_page
    for kind, analysis in ANALYSES.items():
        assert set(page.forms[kind].fields) <= set(inspect.signature(analysis).parameters)
    operator.turn_to("Analyze")
    operator.open_tab(page.tabs, "Track")
    operator.type(page.forms["track"].fields["momentum_MeV"].box, "1")
    operator.press("Work it out")
    operator.wait(lambda: page.view.result)
    name, drawn = next(iter(page.pictures.stack.currentWidget().curves.items()))
    assert np.array_equal(drawn.yData, page.view.result.path_mm[:, "xyz".index(name)])

    page.view.say("A long result.\n" * 13)
    assert not faults_of(operator.window) and page.view.visibleRegion().boundingRect() != page.view.rect()
    page._make_room()
    assert not faults_of(operator.window) and page.view.visibleRegion().boundingRect() == page.view.rect()

    wiggles = formula(lambda x, y, z: (0, 1e6 * np.cos(z / 3) * (1 + z / 9000), 0))
    page.pictures.show_result(found := mm.undulator(Exact(wiggles, mm.Box((0, 0, 0), (10, 4, 300)))))
    operator.open_tab(page.pictures.tabs, "Phase errors")
    assert np.array_equal(
        page.pictures.stack.currentWidget().curves["Phase error"].yData, found.phase_errors_deg
    )

    screw = Dipole(np.array([0, 0, 70.0]), np.ones(3), np.array([0, 0, -0.02]), np.ones(3), 0.02, 1.0)
    page.pictures.show_result(
        Dipoles(dipoles=(screw,), background_order=1, remainders_uT=np.ones(2), noise_uT=1)
    )
    view = page.pictures.stack.currentWidget()
    assert not faults_of(operator.window) and count_of(view, theme().colours.series[0]) > 40
    assert view.arrows_mm[0] == pytest.approx(np.array([[0, 0, 85], [0, 0, 55]]))


def test_shim_magnets_show_their_trays_and_only_a_fresh_placement_is_saved(operator, map_page):
    page, slots = operator.window.analyze_page, operator.folder / "slots.csv"
    slots.write_text(
        "x_mm,y_mm,z_mm,mx_Am2,my_Am2,mz_Am2\n90,0,0,0,0.02,0\n0,90,0,0,0.02,0\n-90,0,0,0,0.02,0\n"
    )
    operator.turn_to("Analyze")
    operator.open_tab(page.tabs, "Slots")
    operator.press("File…")
    operator.name_file(slots)
    operator.type(page.forms["slots"].fields["region"].box, "r=20")
    operator.press("Work it out")
    operator.wait(lambda: page.pictures.before_after.views[1].sheet)
    before, after = (np.nanstd(one.sheet.values) for one in page.pictures.before_after.views)
    assert after < before
    operator.open_tab(page.pictures.tabs, "Trays")
    paper = page.pictures.stack.currentWidget().paper
    operator.wait(paper.isEnabled)
    assert np.sum(np.ptp(pixels(paper), axis=2) > 80) > 300 and not faults_of(operator.window)
    for name in ("fresh.csv", "stale.csv"):
        operator.press("Save the placement…")
        if name == "stale.csv":
            slots.write_text(slots.read_text() + "0,-90,0,0,0.02,0\n")
        operator.name_file(operator.folder / name)
        operator.wait(lambda: not operator.bench.writer.writing)
    assert (operator.folder / "fresh.csv").exists() and not (operator.folder / "stale.csv").exists()
