import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QImage, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import magmapper as mm
from magmapper.gui.theme import theme
from magmapper.gui.widgets.plots import ARROW_PX
from magmapper.maps.preview import RoughPlane
from tests.gui.fields import true_field
from tests.gui.hands import LEFT, count_of, microtesla, pixel_of, pixels, value_drawn

NO_KEY, SHIFT = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier


def strength(points):
    return np.linalg.norm(true_field(points), axis=1)


def settle(operator, slices):
    def is_exact():
        wish = slices.picture.wish
        is_last = wish.bounds_mm is slices.bounds_mm and wish.point_mm is slices.point_mm
        return (
            is_last
            and wish.look == slices.look
            and not any(isinstance(one.plane, RoughPlane) for one in slices.picture.sheets)
        )

    operator.wait(is_exact)


def drag(view, button, start, end, keys=NO_KEY):
    QTest.mousePress(view.viewport(), button, keys, start)
    QTest.mouseMove(view.viewport(), end)
    QTest.mouseRelease(view.viewport(), button, keys, end)


def test_zoom_pan_typed_coordinates_and_colour_limits(operator, map_page):
    slices, look, view = map_page.slices, map_page.look, map_page.slices.views[2]
    for switch in (look.arrows, look.points):
        operator.click(switch.box)
    operator.enter(slices.sliders[2].typed.box, "12.345")
    spot = pixel_of(view, 40, 20)
    turn = QWheelEvent(
        QPointF(spot),
        QPointF(spot),
        QPoint(),
        QPoint(0, 6 * 120),
        Qt.MouseButton.NoButton,
        NO_KEY,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(view.viewport(), turn)
    settle(operator, slices)
    assert view.sheet.plane.at_mm == 12.345 and np.ptp(view.sheet.plane.across_mm) == pytest.approx(
        120 / 1.25**6
    )
    assert (pixel_of(view, 40, 20) - spot).manhattanLength() < 6
    drag(view, Qt.MouseButton.RightButton, spot, spot + QPoint(-30, 10))
    settle(operator, slices)
    assert (pixel_of(view, 40, 20) - spot - QPoint(-30, 10)).manhattanLength() < 6
    truth = strength([40, 20, 12.345])[0]
    assert value_drawn(view, slices.bar, 40, 20) == pytest.approx(truth, abs=0.3)

    operator.enter(look.high.box, "150")
    slices.drawn.emit()  # as a picture does that was asked for before
    operator.enter(look.low.box, "50")
    QTest.keyClick(view, Qt.Key.Key_0)
    QTest.keyClick(view, Qt.Key.Key_Right)
    settle(operator, slices)
    assert slices.point_mm == pytest.approx([13, 0, 12.345]) and np.ptp(view.sheet.plane.across_mm) == 120
    assert slices.bar.scale_shown[:2] == (50, 150) and look.limits.value == "locked"
    assert value_drawn(view, slices.bar, 40, 20) == pytest.approx(truth, abs=1)
    operator.enter(look.low.box, "151")
    assert "must be below" in operator.banner
    operator.pick(look.limits, "Symmetric")
    operator.window.menus.units["gauss"].trigger()
    operator.wait(lambda: slices.bar.scale_shown.diverging and slices.bar.title == "|B| (G)")
    assert -look.low.get() == look.high.get() == pytest.approx(slices.bar.scale_shown.high / 100, rel=0.001)


def test_arrows_share_one_keyed_scale_and_contours_are_level(operator, map_page):
    slices = map_page.slices
    operator.click(map_page.look.contours.box)
    for _ in ("to scale", "stretched"):
        settle(operator, slices)
        for normal, view in enumerate(slices.views):
            ends = np.c_[view.arrows.xData, view.arrows.yData].reshape(-1, 6, 2)[:, :2]
            tails, tips = (
                np.array(
                    [view.frame.getViewBox().mapViewToScene(QPointF(*one)).toTuple() for one in ends[:, end]]
                )
                for end in (0, 1)
            )
            drawn = (tips - tails) * (1, -1) * microtesla(slices.bar.arrow_key) / ARROW_PX
            field = true_field(np.insert(ends.mean(axis=1), normal, slices.point_mm[normal], axis=1))
            assert drawn == pytest.approx(np.delete(field, normal, axis=1), abs=1.5)
        operator.click(map_page.look.to_scale.box)
    line = np.c_[view.contours.xData, view.contours.yData]
    steps = strength(np.insert(line[np.isfinite(line[:, 0])], 2, -5, axis=1)) / microtesla(
        slices.bar.contour_key
    )
    assert len(set(steps.round())) > 3 and np.abs(steps - steps.round()).max() < 0.1


def test_a_profile_along_any_line_has_a_band_an_integral_and_can_be_taken_away(operator, map_page):
    profile, view = map_page.profile, map_page.slices.views[2]
    drag(view, LEFT, pixel_of(view, -30, -20), pixel_of(view, 50, 35), SHIFT)
    operator.wait(lambda: "ds" in profile.integrals.text())
    start, end = profile.start.vector(), profile.end.vector()
    assert [*start, *end] == pytest.approx([-30, -20, -5, 50, 35, -5], abs=1) and view.line.isVisible()
    points = np.linspace(start, end, 2001)
    value, _, error, unit = profile.integrals.text().splitlines()[2].split()[-4:]
    truth = true_field(points)[:, 1].mean() * np.linalg.norm(np.subtract(end, start)) / 1000
    assert unit == "µT·m" and abs(float(value) - truth) < 4 * float(error) < 0.02 * truth
    operator.press("Copy", profile)
    rows = np.loadtxt(QApplication.clipboard().text().splitlines(), skiprows=1)
    assert rows[:, 3] == pytest.approx(strength(rows[:, :3]), abs=0.3)
    band = profile.plot.bands["|B|"].path().boundingRect()
    assert band.bottom() == pytest.approx((rows[:, 3] + 2 * rows[:, 4]).max())
    operator.press("Picture…", profile)
    operator.name_file(operator.folder / "profile.png")
    assert QImage(str(operator.folder / "profile.png")).width() == 2 * profile.plot.width()


def test_the_3d_view_shows_slices_and_lines_that_follow_the_field(operator, map_page):
    view = map_page.slices.volume
    operator.pick(map_page.look.layout, "3D")
    operator.wait(lambda: view.lines)
    for line in view.lines:
        steps, field = np.diff(line, axis=0), true_field((line[1:] + line[:-1]) / 2)
        cosines = (
            np.sum(steps * field, axis=1) / np.linalg.norm(steps, axis=1) / np.linalg.norm(field, axis=1)
        )
        assert (cosines > 0.9999).all() and map_page.slices.field_map.covers(line).all()
    before = pixels(view)
    assert count_of(view, theme().colours.series[1]) > 100 and np.mean(np.ptp(before, axis=2) > 40) > 0.03
    QTest.keyClick(view, Qt.Key.Key_Left)
    assert np.mean(pixels(view) != before) > 0.02


def test_a_warning_stands_beside_its_map_on_every_page(operator, table):
    window, readings = operator.window, mm.read(table)
    spike, path = np.outer(np.arange(64) == 20, (30, -20, 10)), operator.folder / "spiked.csv"
    np.savetxt(
        path,
        np.c_[readings.positions_mm, readings.field_uT + spike],
        delimiter=",",
        header="x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT",
        comments="",
    )
    operator.open(path)
    finding = operator.bench.analysis.current.findings[0]
    assert finding.severity == "warning" and window.map_page.summary.remarks.text().startswith(
        finding.message
    )
    for name, page in (
        ("Readings", window.readings_page),
        ("Analyze", window.analyze_page),
        ("Compare", window.compare_page),
    ):
        operator.turn_to(name)
        assert page.warnings.words.text() == finding.message and page.warnings.badge.isVisible()
    operator.turn_to("Analyze")
    operator.press("Work it out")
    operator.wait(lambda: window.analyze_page.view.result)
    assert (
        finding.message in window.analyze_page.view.remarks.text()
        and not window.analyze_page.warnings.words.text()
    )


def test_a_warnings_remedy_is_a_button(operator):
    plane = np.insert(np.mgrid[-30:31:15, -90:91:20].reshape(2, -1).T, 1, 0.0, axis=1)
    field, path = np.random.default_rng(0).normal(true_field(plane)[:, 1], 0.03), operator.folder / "flat.csv"
    np.savetxt(path, np.c_[plane, field], delimiter=",", header="x_mm,y_mm,z_mm,By_uT", comments="")
    operator.open(path)
    operator.turn_to("Analyze")
    operator.press("Details and remedies…")
    operator.press("State that the field crosses it at right angles", operator.dialog())
    operator.wait(lambda: not operator.bench.analysis.opening and not operator.bench.analysis.fitting)
    assert operator.bench.analysis.current.field_map.readings.context.symmetry == ("normal:y=0",)
