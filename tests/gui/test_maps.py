import re

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest

import magmapper as mm
from magmapper.analysis.quantity_errors import quantity_errors
from magmapper.gui.theme import DARK, LIGHT, theme
from magmapper.maps.preview import Preview, RoughPlane
from magmapper.maps.slices import plane
from magmapper.physics.measurement.probe import CommonErrors
from tests.gui.fields import true_field
from tests.gui.hands import LEFT, count_of, pixel_of, pixels, value_drawn
from tests.gui.layout import faults_of


@pytest.fixture
def page(map_page):
    return map_page


def show(operator, page, title, label):
    operator.pick(page.look.quantity, title)
    operator.wait(lambda: page.slices.bar.title == label)


def test_colours_and_colour_bar_give_the_true_field_in_each_slice(operator, page):
    plain = pixels(page.slices)
    operator.click(page.look.arrows.box)
    operator.click(page.look.points.box)
    operator.wait(lambda: not page.slices.views[2].arrows.isVisible())
    assert np.sum(np.abs(pixels(page.slices) - plain).max(axis=2) > 40) > 1000
    bar, center = page.slices.bar, np.array([10.0, 0, -5])
    quantities = {
        ("|B|", "|B| (µT)"): lambda field: np.linalg.norm(field),
        ("Bz", "Bz (µT)"): lambda field: field[2],
        ("Deviation from the centre", "|B| − |B₀| (µT)"): lambda field: (
            np.linalg.norm(field) - np.linalg.norm(true_field(center))
        ),
    }
    for names, of in quantities.items():
        show(operator, page, *names)
        for normal, view in enumerate(page.slices.views):
            for spot in ((40, 25), (-33, 17), (21, -30)):
                truth = of(true_field(np.insert(np.array(spot, float), normal, center[normal]))[0])
                span = bar.scale_shown.high - bar.scale_shown.low
                assert value_drawn(view, bar, *spot) == pytest.approx(truth, abs=0.015 * span)
    assert bar.scale_shown.diverging and bar.scale_shown.low == -bar.scale_shown.high
    show(operator, page, "Uncertainty", "Standard error of B (nT)")
    std = np.linalg.norm(page.slices.field_map.std([[40, 25, -5]]))
    assert value_drawn(page.slices.views[2], bar, 40, 25) == pytest.approx(std, rel=0.05)


def test_slices_are_linked_and_the_cursor_gives_value_and_error(operator, page):
    slices, view = page.slices, page.slices.views[2]
    operator.click(page.look.arrows.box)
    QTest.mouseClick(view.viewport(), LEFT, pos=pixel_of(view, 50, -30))
    operator.wait(lambda: slices.views[0].sheet.plane.at_mm == pytest.approx(50, abs=1))
    assert slices.views[1].sheet.plane.at_mm == pytest.approx(-30, abs=1)
    operator.wait(lambda: "±" in page.readout.text() and not page.readout.text().startswith("(10.0"))
    value, error = map(float, re.search(r"\|B\| = (\S+) ± (\S+) µT", page.readout.text()).groups())
    assert abs(value - np.linalg.norm(true_field(slices.point_mm))) < 4 * error < 2
    slider = slices.sliders[2].slider
    QTest.mousePress(slider, LEFT, pos=slider.rect().center())
    QTest.mouseMove(slider, QPoint(slider.width() + 20, 10))
    operator.wait(lambda: view.sheet.plane.at_mm == 35)
    assert value_drawn(view, slices.bar, -20, 20) == pytest.approx(
        np.linalg.norm(true_field([-20, 20, 35])), abs=1
    )
    QTest.mouseRelease(slider, LEFT, pos=QPoint(slider.width() + 20, 10))
    operator.wait(lambda: not any(isinstance(one.sheet.plane, RoughPlane) for one in slices.views))
    along = np.c_[np.linspace(-50, 70, 201), np.full((201, 2), slices.point_mm[1:])]
    truth = np.linalg.norm(true_field(along), axis=1)
    operator.wait(lambda: np.allclose(page.profile.plot.curves["|B|"].yData, truth, atol=0.3))
    assert count_of(page.profile.plot, theme().colours.series[0]) > 200
    for size in ((2400, 700), (1300, 1100)):
        operator.window.resize(*size)
        assert not faults_of(operator.window)
        view = page.slices.views[2]
        diagonal = pixel_of(view, 50, -40) - pixel_of(view, -30, 40)
        assert diagonal.x() == pytest.approx(diagonal.y(), abs=3) and diagonal.x() > 100


def test_export_report_picture_and_save(operator, page, table):
    def write(button, name):
        operator.press(button)
        if button == "Export…":
            dialog = operator.dialog()
            operator.type(dialog.step.box, "0.001")
            assert "past the limit" in dialog.verdict.text() and not dialog.confirm.isEnabled()
            operator.type(dialog.step.box, "20")
            operator.click(dialog.confirm)
        operator.name_file(operator.folder / name)
        operator.wait(lambda: not operator.bench.writer.writing)
        assert name == table or operator.banner.startswith("Wrote"), operator.banner
        return operator.folder / name

    grid = mm.read(write("Export…", "grid.csv"))
    assert len(grid) == 7 * 6 * 5 and np.abs(grid.field_uT - true_field(grid.positions_mm)).max() < 1
    assert "interpolation error" in operator.banner
    assert mm.load_map(write("Save map…", "again.h5")).summary == page.slices.field_map.summary
    assert write("Figure…", "slices.png").read_bytes().startswith(b"\x89PNG")
    assert "again.h5" in write("Report…", "report.html").read_text(encoding="utf-8")
    before = table.read_bytes()
    write("Export…", table)
    operator.press("Replace it", operator.dialog())
    operator.wait(lambda: "is also the input" in operator.banner)
    assert table.read_bytes() == before


def test_theme_layout_and_recent_files_are_remembered(new_operator, stored_map):
    with new_operator() as operator:
        operator.open(stored_map)
        assert count_of(operator.window, LIGHT.card) > 300_000
        operator.window.menus.themes["dark"].trigger()
        operator.press("Log")
        operator.wait(lambda: count_of(operator.window, LIGHT.card) < 20_000)
        assert count_of(operator.window, DARK.card) > 300_000
        assert (
            operator.window.minimumSizeHint().boundedTo(operator.window.size())
            == operator.window.minimumSizeHint()
        )
        operator.window.close()
    with new_operator() as operator:
        assert theme().colours is DARK and operator.window.log.isVisible()
        operator.window.menus.recent.aboutToShow.emit()
        operator.window.menus.recent.actions()[0].trigger()
        operator.wait(lambda: operator.bench.analysis.current)


@pytest.mark.parametrize("normal", "xyz")
def test_a_dragged_plane_looks_like_the_exact_one(stored_map, normal):
    field_map = mm.load_map(stored_map)
    for quantity in ("y", "uncertainty"):
        exact = plane(field_map, normal, 31.0, 40).values(quantity)
        assert np.abs(
            Preview(field_map).plane(normal, 31.0, 40).values(quantity) - exact
        ).max() < 0.01 * np.ptp(exact)


def test_a_gain_error_is_in_the_strength_but_not_in_its_relative_deviation(table):
    field_map = mm.reconstruct(mm.read(table).with_context(common_errors=CommonErrors(gain=0.02)))
    points = np.array([[30.0, 10, 5], [500, 0, 0]])
    strength, outside = quantity_errors(field_map, points, "strength")
    assert strength == pytest.approx(0.02 * np.linalg.norm(true_field(points[0])), rel=0.1) and np.isnan(
        outside
    )
    assert quantity_errors(field_map, points, "deviation_ppm")[0] < 1000
