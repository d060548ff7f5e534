import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import magmapper as mm
from magmapper.acquire.plans.plan_file import load_plan
from magmapper.acquire.rigs.rig_editing import checked_rig, rewritten, save_rig, with_origin_at
from magmapper.acquire.rigs.rig_file import load_rig
from magmapper.acquire.rigs.workspace import Workspace
from magmapper.acquire.starters import rig_starters, starter_rig
from magmapper.gui.pages.rig_form import rig_sections
from tests.gui.hands import write_plan
from tests.gui.layout import faults_of

EVERY_KIND = """
other_sensors:
  upper: {driver: serial-lines, options: {port: a, unit: nT, dtr: false}, offset_mm: [0, 0, 9]}
reference_sensor:
  driver: scpi-voltage
  options: {address: b, uT_per_V: {z: 3}, setup: ["A, B", C]}
  tolerances: {tilt_deg: 0}
noise_uT: 0.5
"""


def test_the_forms_hold_any_rig(qtbot):
    sections = rig_sections(lambda form: None).values()
    for section in sections:
        qtbot.addWidget(section)
    for text in (starter_rig("simulated") + EVERY_KIND, *map(starter_rig, rig_starters())):
        stated = checked_rig(text, None).config.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        for section in sections:
            section.put(own := {key: stated[key] for key in section.fields if key in stated})
            assert (section.get() or {}) == own
    assert set(stated) - {key for section in sections for key in section.fields} == {"name", "simulation"}


def test_a_printer_and_a_serial_sensor_are_set_up_on_their_twins_and_scan(operator):
    page, rig = operator.window.setup_page, operator.bench.rig
    operator.turn_to("Setup")
    operator.pick(operator.window.header.speed, "At once")
    page.starters.showPopup()
    QTest.keyClicks(page.starters.view(), "New, m")
    QTest.keyClick(page.starters.view(), Qt.Key.Key_Return)
    sensor, stage = page.sections["Sensors"].fields["sensor"], page.sections["Stage"].fields["stage"]
    operator.type(sensor.options.fields["port"].box.lineEdit(), str(operator.folder / "sensor"))
    operator.press("Test")
    operator.wait(lambda: "passes its self-test" in sensor.verdict.text())
    assert "stage" not in sensor.verdict.text() and not faults_of(operator.window)

    operator.open_tab(page.tabs, "Stage")
    operator.press("+ Add a keep-out box")
    operator.press("Save and use")
    assert page.verdict.text().startswith("Stage, Keep-out boxes, 1, From (mm)")
    box = stage.others.fields["keep_out"].items[0]
    for key, corner in (("min_mm", (50, 50, -60)), ("max_mm", (60, 60, -50))):
        for one, value in zip(box.fields[key].boxes, corner, strict=True):
            operator.type(one, str(value))
    operator.press("Save and use")
    operator.name_file(path := operator.folder / "printer.yaml")
    assert rig.source == str(path) and "# A 3D printer with Marlin firmware." in path.read_text("utf-8")
    assert rig.setup.config.sensor.options["port"] == str(operator.folder / "sensor")

    for button in ("Home", "Move", "+x"):
        operator.on_rig(button)
    operator.press("Take as origin")
    operator.press("Take it", operator.dialog())
    operator.wait(lambda: "origin is now at (120, 110, 120)" in operator.banner)
    assert load_rig(path).config.stage.keep_out[0].min_mm == (40, 50, -60)
    assert stage.others.fields["origin_mm"].get() == [120, 110, 120]

    operator.turn_to("Scan")
    operator.press("30 points")
    operator.press("Start scan")
    operator.wait(lambda: operator.bench.scan.status == "complete")
    readings = mm.read(operator.bench.scan.output)
    assert (
        np.abs(readings.positions_mm).max() == pytest.approx(30, abs=0.1) and np.ptp(readings.field_uT) > 100
    )


def test_a_halbach_magnet_gets_the_rig_and_plan_that_init_writes(operator, cli):
    page, folder = operator.window.setup_page, operator.folder
    cli("init", folder / "init", "--rig", "thm1176", "--magnet", "halbach")
    written = load_plan(folder / "init" / "plan.yaml")
    operator.turn_to("Setup")
    assert not page.magnets.isVisible()
    page.starters.showPopup()
    QTest.keyClicks(page.starters.view(), "New, thm")
    QTest.keyClick(page.starters.view(), Qt.Key.Key_Return)
    operator.pick_like(page.magnets, "A Halbach")
    operator.press("Save and use")
    operator.name_file(folder / "mine.yaml")
    assert operator.bench.rig.setup.config == written.load_rig().config
    assert operator.window.scan_page.plan.plan.plan.model_copy(update={"rig": "rig.yaml"}) == written.plan


def test_a_rig_that_is_worked_by_hand_asks_in_the_window(operator):
    text = starter_rig("manual")
    real = checked_rig(text, None)
    config = {key: value for key, value in real.document.data.items() if key != "simulation"}
    (operator.folder / "rig.yaml").write_text(rewritten(real, config), encoding="utf-8")
    plan = "{rig: rig.yaml, points: [[1, 2, 3], [4, 5, 6]], tours: 1, reference: {every: 0}}"
    (operator.folder / "plan.yaml").write_text(plan)
    operator.drop(operator.folder / "plan.yaml")
    operator.press("Start scan")
    operator.press("Go ahead", operator.dialog())
    assert "Put the probe at x = " in operator.dialog().words.text()
    QTest.keyClick(operator.dialog(), Qt.Key.Key_Return)
    for typed in (("1,5", "2", "3"), ("1.5", "2", "-3")):
        dialog = operator.dialog()
        for field, number in zip(dialog.boxes, typed, strict=True):
            operator.type(field.box, number)
        QTest.keyClick(dialog.boxes[-1].box, Qt.Key.Key_Return)
    dialog = operator.dialog()
    operator.window.bench.rig.stop()
    operator.wait(lambda: operator.bench.scan.status == "stopped" and not operator.dialogs())
    assert mm.read(operator.bench.scan.output).field_uT.tolist() == [[1500, 2000, -3000]]


def test_an_edit_keeps_comments_and_obstacles_and_spares_a_file_that_has_changed(tmp_path):
    write_plan(tmp_path)
    path = tmp_path / "rig.yaml"
    text = path.read_text("utf-8").replace(
        "keep_out: []", "keep_out: [{min_mm: [1, 2, 3], max_mm: [4, 5, 6]}]"
    )
    path.write_text(text.replace("axes: x,y,z                 # the machine", "axes: y,z,x # ours"), "utf-8")
    before = load_rig(path)
    save_rig(with_origin_at(before, (10, -20, 30)), path, replaces=before)
    old, new = (Workspace(one.config.stage) for one in (before, load_rig(path)))
    assert new.to_machine(np.zeros(3)) == pytest.approx(old.to_machine(np.array([10, -20, 30])))
    assert new.to_machine(new.keep_out_mm) == pytest.approx(old.to_machine(old.keep_out_mm))
    assert "# ours" in path.read_text("utf-8")
    with pytest.raises(mm.InputError, match="has changed"):
        save_rig(text, path, replaces=before)
