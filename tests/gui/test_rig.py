import numpy as np
import pytest

from magmapper.acquire.rigs.rig_file import load_rig
from tests.gui.hands import microtesla, pixels
from tests.gui.spy import true_currents_A, went_on_and_off


@pytest.fixture
def page(operator):
    operator.turn_to("Rig")
    operator.pick(operator.window.header.speed, "At once")
    return operator.window.rig_page


def shown_field(page):
    return np.array([microtesla(one.text()) for one in page.reading.values])


def test_connect_home_jog_and_null(operator, page):
    rig = operator.bench.rig
    operator.press("Connect")
    operator.wait(lambda: 30 < np.linalg.norm(shown_field(page)) < 70)
    assert "RM3100" in page.instruments.text() and not page.stage.jogs["+x"].isEnabled()
    for button in ("Home", "−x", "Move", "+z"):
        operator.press(button)
        operator.wait(lambda: rig.is_free)
    operator.wait(lambda: page.stage.position.text() == "at (0, 0, 10) mm")
    operator.type(page.stage.target.boxes[0], "900")
    operator.press("Move")
    operator.wait(lambda: "beyond the stage's travel" in operator.banner)
    operator.type(page.field.at.boxes[1], "1,5")
    operator.press("Null the field")
    assert "Type a plain number" in operator.banner and not true_currents_A(operator.truth)
    operator.type(page.field.at.boxes[1], "0")
    operator.press("Null the field")
    operator.wait(lambda: page.field.state.isVisible() and np.linalg.norm(shown_field(page)) < 0.5)
    assert page.field.target.get() == [0, 0, 0]
    chart, shown = (
        page.reading.chart,
        [one.text().split()[0].replace("−", "-") for one in page.reading.values],
    )
    assert [curve.yData[-1] for curve in chart.curves.values()] == pytest.approx(np.float64(shown), abs=1e-3)
    # Thin lines blend with what is behind them, so their exact colours come and go.
    operator.wait(lambda: np.sum(np.ptp(pixels(chart), axis=2) > 40) > 100)
    operator.press("Disconnect")
    operator.wait(lambda: not rig.is_open)
    assert went_on_and_off(operator.truth)


def test_the_doctor_and_the_guided_calibrations(operator, page):
    rig, card = operator.bench.rig, page.calibration
    operator.pick(page.choice, "Simulated: flawed probe, drift")
    operator.hold_scan_at(6)
    operator.press("Run the doctor")
    operator.wait(lambda: "No problems" in page.diagnoses.text())
    assert "sensor calibration: none" in page.diagnoses.text()
    operator.click(card.buttons["sensor"])
    operator.wait(card.go_on.isVisible)
    assert "Take the sensor from its holder" in card.instruction.text()
    operator.press("Go on")
    operator.wait(lambda: rig.is_free)
    assert "Put the sensor back" in operator.banner
    operator.click(card.buttons["coils"])
    operator.wait(lambda: rig.is_free)
    kept = load_rig(operator.folder / "simulated-flawed-rig.yaml").calibration
    assert kept.sensor.iron is not None and kept.coils.names == ("x", "y", "z")
    assert card.buttons["coils"].text() == "Repeat" and "µT/A" in card.result.text()
    assert "coil z: (" in card.result.text() and "  " not in card.result.text()
    assert operator.window.scan_page.plan.plan.load_rig().calibration.coils is not None
    operator.click(card.buttons["probe"])
    operator.wait(lambda: card.bar.value() > 0)
    operator.wait(lambda: np.linalg.norm(shown_field(page)) > 100)
    operator.press("Cancel", card)
    operator.wait(card.finish_probe.isVisible)
    assert went_on_and_off(operator.truth)
