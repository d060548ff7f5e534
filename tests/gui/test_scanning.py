import time

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import magmapper as mm
from magmapper.acquire.file_info import file_info
from magmapper.gui.theme import theme
from tests.gui.hands import LEFT, count_of, painted_share, pixels, write_plan
from tests.gui.spy import true_currents_A, went_on_and_off

SIMULATED_BADGE, STOP_RED = "#f5b301", "#d11f1f"


def test_two_clicks_start_a_preset_and_its_map_appears(operator):
    window, scan = operator.window, operator.bench.scan
    assert count_of(window.header, SIMULATED_BADGE) > 1500
    assert painted_share(window.scan_page.slices.views[0]) == 0
    operator.hold_scan_at(12)
    operator.press("30 points")
    operator.press("Start scan")
    operator.wait(lambda: len(scan.rows) >= 12)
    operator.press("Pause")
    operator.wait(lambda: window.scan_page.slices.views[0].sheet)
    assert scan.is_running and scan.progress.total == 30
    operator.wait(lambda: all(painted_share(view) > 0.02 for view in window.scan_page.slices.views))
    operator.wait(lambda: "COILS ON" in window.header.coils.text())


def test_slices_refresh_live_through_a_pause_and_a_retake(operator):
    page, scan = operator.window.scan_page, operator.bench.scan

    def is_drawn():
        return (sheet := page.slices.views[2].sheet) and sheet.plane.source is page.slices.field_map

    operator.start_scan(hold_at=10)
    operator.wait(lambda: len(scan.rows) >= 10)
    operator.press("Pause")
    operator.wait(lambda: page.status.text() == "Paused" and "from 10 points" in page.map_note.text())
    operator.wait(lambda: operator.window.foot.work.text() == "Paused")
    operator.wait(is_drawn)
    early, rows, dots = pixels(page.slices), len(scan.rows), count_of(page.course, theme().colours.series[0])
    QTest.qWait(400)
    assert len(scan.rows) == rows == 10 and true_currents_A(operator.truth)[-1] > 0.3
    QTest.mouseClick(page.table.viewport(), LEFT, pos=page.table.viewport().rect().center())
    again = int(page.retakes.get())
    operator.press("Retake")
    operator.press("Resume")
    operator.wait(lambda: "from 30 points" in page.map_note.text() and operator.bench.analysis.last_fit)
    operator.wait(is_drawn)
    assert "complete" in operator.banner
    operator.press("Dismiss")
    operator.wait(lambda: pixels(page.slices).shape == early.shape)
    assert np.mean(np.abs(pixels(page.slices) - early).max(axis=2) > 10) > 0.001
    assert count_of(page.course, theme().colours.series[0]) > dots
    facts = file_info(scan.output).facts
    assert (facts["status"], facts["points"], facts["superseded_dwells"]) == ("complete", 30, 1)
    assert mm.read(scan.output).rows.tolist().count(again) == 1
    assert page.count.text().startswith("30 of 30")
    assert [entry.title for entry in operator.bench.analysis.entries] == ["small, bayes"]
    assert went_on_and_off(operator.truth)


def test_abort_keeps_the_points_and_continue_measures_the_rest(operator):
    scan = operator.bench.scan
    operator.start_scan(hold_at=2)
    operator.wait(lambda: len(scan.rows) >= 2)
    operator.press("Abort")
    operator.wait(lambda: not scan.is_running)
    assert went_on_and_off(operator.truth)
    operator.wait(lambda: operator.window.header.coils.text() == "Coils off")
    assert file_info(scan.output).facts["status"] == "stopped"
    operator.press("Continue")
    operator.wait(lambda: not scan.is_running)
    facts = file_info(scan.output).facts
    assert (facts["status"], facts["points"], facts["segments"]) == ("complete", 30, 2)


def test_stop_works_under_a_dialog_and_while_the_event_loop_stands_still(operator):
    operator.start_scan(hold_at=1)
    operator.wait(lambda: operator.bench.rig.state.coils_on and true_currents_A(operator.truth))
    operator.window.ask_to_open()
    operator.dialog()
    for page in ("Rig", "Map", "Fits", "Compare"):
        operator.turn_to(page)
        assert count_of(operator.window.header, STOP_RED) > 2500
    QTest.mousePress(operator.window.header.stop, LEFT)
    deadline = time.monotonic() + 60
    while not went_on_and_off(operator.truth):  # no event is handled, not even the button's release
        assert time.monotonic() < deadline
        time.sleep(0.02)
    QTest.mouseRelease(operator.window.header.stop, LEFT)
    operator.wait(lambda: operator.bench.scan.status == "stopped")


def test_an_instrument_fault_is_named_with_a_remedy_and_the_scan_goes_on_later(operator):
    window, scan = operator.window, operator.bench.scan
    fault = "faults: [{kind: unplugged, instrument: sensor, at_s: 100, duration_s: 9999}]"
    operator.start_scan(fault)
    operator.wait(lambda: not scan.is_running)
    assert (
        scan.status == "failed"
        and operator.banner.startswith("sensor:")
        and "coils are off" in operator.banner
    )
    assert count_of(window.foot.banner, theme().colours.error_tint) > 10_000
    assert went_on_and_off(operator.truth)
    operator.turn_to("Rig")
    assert count_of(window.rig_page.instruments, theme().colours.error_tint) > 500
    operator.press("Continue the scan")
    operator.wait(lambda: not scan.is_running)
    assert file_info(scan.output).facts["status"] == "complete"


def test_coils_that_may_be_on_keep_the_window_open_and_the_alarm_up(operator):
    fault = "faults: [{kind: unplugged, instrument: supply_x, at_s: 80, duration_s: 9999}]"
    operator.start_scan(fault)
    operator.wait(lambda: not operator.bench.scan.is_running)
    operator.bench.messages.post("good", "Something else happened.")
    assert (
        "COILS MAY STILL BE ON" in operator.banner
        and operator.window.header.coils.text() == "COILS MAY BE ON"
    )
    operator.window.close()
    assert "by hand" in operator.dialog().words.text() and operator.window.isVisible()


def test_closing_in_mid_scan_asks_and_then_takes_the_safe_route(operator):
    window, scan = operator.window, operator.bench.scan
    operator.start_scan(hold_at=2)
    operator.wait(lambda: len(scan.rows) >= 1)
    operator.press("Pause")
    window.close()
    operator.press("Cancel", operator.dialog())
    assert window.isVisible() and scan.is_running and not went_on_and_off(operator.truth)
    window.close()
    operator.press("Close", operator.dialog())
    operator.wait(lambda: not window.isVisible())
    assert went_on_and_off(operator.truth)
    assert file_info(scan.output).facts["status"] == "stopped"
    assert not list(operator.folder.glob("*.journal"))


def test_a_scan_to_a_target_in_a_sphere_chooses_its_own_points(operator):
    form, scan = operator.window.scan_page.plan.form, operator.bench.scan
    operator.drop(write_plan(operator.folder))
    operator.pick(form.volume.kind, "Sphere")
    operator.pick(form.points.kind, "Until a target error is met")
    operator.type(form.points.fields["target_uT"].box, "1")
    operator.type(form.volume.fields["radius_mm"].box, "20")
    operator.pick(operator.window.header.speed, "At once")
    QTest.keyClick(operator.window.scan_page.plan.start, Qt.Key.Key_Space)
    operator.wait(lambda: not scan.is_running)
    facts = file_info(scan.output).facts
    assert facts["target"]["met"] and facts["points"] == len(scan.rows) < 30
    assert np.linalg.norm([row.position_mm for row in scan.rows], axis=1).max() == pytest.approx(20, abs=0.1)
