"""What the window says of the rig, and what it does to it unasked."""

import re
import time

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import magmapper as mm
from magmapper.acquire.file_info import file_info
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.files.scan_file import read_record
from magmapper.fit import live_map
from magmapper.gui.background.rig_server import RigServer
from magmapper.gui.background.rig_watch import RigWatch
from tests.gui.hands import PLAN, REAL_RIG, microtesla, write_plan
from tests.gui.spy import true_currents_A, went_on_and_off

SHORT = PLAN.replace("face: 5", "face: 1")


def test_coils_are_shown_as_measured_and_a_refusal_changes_nothing(operator):
    window, rig = operator.window, operator.bench.rig
    page, seen = window.rig_page, []
    path = write_plan(operator.folder).with_name("rig.yaml")
    path.write_text(path.read_text("utf-8").replace("max_current_A: 3", "max_current_A: 1"), "utf-8")
    operator.drop(path)
    operator.pick(window.header.speed, "At once")
    for signal in (rig.changed, rig.measured):
        signal.connect(lambda: seen.append((window.header.coils.text(), page.field.measured.text())))
    operator.on_rig("Null the field")
    operator.wait(lambda: rig.state.on_target and rig.state.currents_A)
    held_A = true_currents_A(operator.truth)[-1]
    # The sensor cannot read the first, the stage cannot reach the second, and the third is known to fail
    # only once the coils have been tried.
    for field, at, cause in (
        ("9000", "0", "beyond the sensor"),
        ("0", "900", "x can be at most 149 mm"),
        ("790", "20", "cannot make"),
    ):
        operator.type(page.field.target.boxes[1], field)
        operator.type(page.field.at.boxes[0], at)
        operator.click(page.field.set_field)
        operator.wait(lambda: rig.is_free)
        assert cause in operator.banner and "machine" not in operator.banner
        assert rig.state.on_target is not None
        assert true_currents_A(operator.truth)[-1] == pytest.approx(held_A, abs=0.005)
    operator.click(page.calibration.show_options)
    operator.type(page.calibration.at.boxes[0], "900")
    operator.click(page.calibration.buttons["coils"])
    operator.wait(lambda: rig.is_free)
    assert "x can be at most" in operator.banner and rig.state.on_target is not None
    assert true_currents_A(operator.truth)[-1] == pytest.approx(held_A, abs=0.005)
    operator.wait(lambda: page.stage.position.text() == "at (0, 0, 0) mm")
    operator.wait(lambda: abs(microtesla(page.reading.values[0].text())) < 0.5)
    operator.press("Coils off")
    operator.wait(lambda: window.header.coils.text() == "Coils off")
    beside_off = [text for badge, text in seen if badge == "Coils off"]
    assert beside_off and all(
        re.fullmatch(r"Measured \d+ s ago: (\w 0.000\d A(, )?){3}", one) for one in beside_off
    )
    rig.state = type(rig.state)(currents_A={"x": 0.0}, measured_s=time.time() - 300)
    rig.measured.emit()
    assert window.header.coils.text() == "Off 5 min ago" and "5 min ago" in page.field.measured.text()


@pytest.mark.parametrize("on_target", [None, True], ids=["set by hand", "holding a field"])
def test_currents_measured_before_a_ramp_are_not_told_after_it(tmp_path, on_target):
    path, told = write_plan(tmp_path).with_name("rig.yaml"), []
    server = RigServer(str(path), told.append)
    with open_rig(load_rig(path), None, print) as server.rig:
        watch = server._watch = RigWatch(server.rig, told.append, lambda: on_target)
        server.set_currents({"x": 0.2})
        watch.take_currents(server.rig.coils.measure())
        watch.tell_state()
        server.rig.set_currents({"x": 0.2001})
        watch.tell_state()
        server.rig.set_currents({"x": 0.4})  # as Set field and a scan do
        watch.tell_state()

    assert told[0].currents_A["x"] == pytest.approx(0.2, abs=0.003)
    assert told[1].currents_A == (on_target and told[0].currents_A)
    assert told[2].coils_on and told[2].currents_A is None


def test_a_real_rig_says_what_it_will_do_and_asks(operator):
    folder, rig = operator.folder, operator.bench.rig
    write_plan(folder)
    (folder / "rig.yaml").write_text(REAL_RIG.format(port=folder / "no-sensor"))
    operator.drop(folder / "plan.yaml")
    operator.press("Start scan")
    assert "carry 0.4 A in x, 0.3 A in z" in operator.dialog().words.text()
    QTest.keyClick(operator.dialog(), Qt.Key.Key_Return)
    assert not (rig.is_open or operator.bench.scan.is_running or operator.dialogs())
    operator.turn_to("Rig")
    page = operator.window.rig_page
    said = {
        page.field.null: "hold (0, 0, 0) µT",
        page.field.set_currents: "0 A in x",
        page.stage.home: "home switch",
        page.stage.go: "home, and then take the probe to (0, 0, 0) mm",
        page.calibration.buttons["coils"]: "Each coil will be driven",
    }
    for button, words in said.items():
        operator.click(button)
        assert words in operator.dialog().words.text() and len(operator.dialogs()) == 1 and not rig.is_open
    operator.press("STOP")
    assert not operator.dialogs()
    operator.press("Home")
    operator.press("Go ahead", operator.dialog())
    assert "turned down to zero" in operator.dialog().words.text() and rig.job.title == "Homing"


def test_a_scan_that_was_closed_is_offered_again_with_its_own_plan_and_notes(new_operator):
    with new_operator() as operator:
        operator.drop(write_plan(operator.folder))
        operator.type(operator.window.scan_page.plan.form.name.fields["notes"].box, "Lid off")
        operator.hold_scan_at(1)
        operator.press("Start scan")
        operator.wait(lambda: operator.bench.scan.rows)
        operator.press("Pause")
        operator.press("Note…")
        QTest.keyClicks(operator.dialog().focusWidget(), "Door opened\r")
        operator.wait(lambda: "Door opened" in operator.window.log.text.toPlainText())
        operator.window.close()
        operator.press("Close", operator.dialog())
        operator.wait(lambda: not operator.window.isVisible())
    with new_operator() as operator:
        card, scan = operator.window.scan_page.plan, operator.bench.scan
        operator.wait(lambda: "was interrupted" in operator.banner)
        assert operator.window.page == "Scan" and card.form.points.kind.value == "On each face"
        operator.press("5×5×5 grid")
        operator.pick(operator.window.header.speed, "At once")
        operator.press("Continue the scan")
        assert card.form.points.kind.value == "On each face" and card.form.timing.get()["dwell_s"] == 4
        operator.wait(lambda: scan.status == "complete" and not scan.is_running)
    facts = file_info(scan.output).facts
    assert (facts["points"], facts["segments"], facts["notes"]) == (30, 2, "Lid off")
    assert any("Door opened" in text for _, text in read_record(scan.output).log)
    assert not operator.bench.preferences.text("unfinished")


def test_a_queue_runs_its_plans_in_turn_and_stop_halts_it(operator):
    card, queue, scan = operator.window.scan_page.plan, operator.bench.queue, operator.bench.scan
    for name in ("first", "second", "third"):
        operator.drop(write_plan(operator.folder, plan=SHORT.replace("small", name)))
        operator.open_tab(card.tabs, "Queue")
        operator.press("Add this plan")
    operator.hold_scan_at(1)
    operator.press("Run the queue")
    operator.wait(lambda: scan.status == "running")
    operator.press("STOP")
    operator.wait(lambda: not scan.is_running)
    assert not queue.is_running and [one.plan.name for one in queue.plans] == ["second", "third"]
    operator.press("Run the queue")
    operator.wait(lambda: "The queue is done" in operator.banner)
    statuses = [
        file_info(operator.folder / f"{name}.h5").facts["status"] for name in ("first", "second", "third")
    ]
    assert statuses == ["stopped", "complete", "complete"] and went_on_and_off(operator.truth)


def test_a_sweep_is_a_preset_and_is_mapped_as_it_goes(operator):
    page, scan = operator.window.scan_page, operator.bench.scan
    operator.drop(write_plan(operator.folder))
    operator.press("Sweep")
    operator.type(page.plan.form.points.fields["duration_s"].box, "120")
    operator.hold_scan_at(60)
    operator.press("Start scan")
    operator.wait(lambda: page.slices.views[0].sheet and len(page.course.swept_mm) > 5)
    assert scan.is_running and " s  ·" in page.count.text() and not page.retakes.isEnabled()
    operator.press("Abort")
    operator.wait(lambda: not scan.is_running)
    assert len(np.unique(mm.read(scan.output).positions_mm, axis=0)) > 5 and scan.can_continue
    operator.wait(lambda: operator.bench.analysis.data)
    assert scan.progress.done == file_info(scan.output).facts["points"]
    assert operator.window.fits_page.facts.text().startswith(f"{scan.progress.done} readings")


def test_a_map_that_covers_next_to_nothing_is_no_error(operator, map_page, table, monkeypatch):
    monkeypatch.setattr(mm.FieldMap, "covers", lambda self, points: np.zeros(len(points), bool))
    monkeypatch.setattr(live_map, "reconstruct", lambda *given, **options: sliver)
    sliver = map_page.slices.field_map
    assert live_map.live_map(mm.read(table)) is None
    operator.bench.scan.mapped.emit(sliver)
    assert operator.window.scan_page.slices.field_map is None and not operator.banner
