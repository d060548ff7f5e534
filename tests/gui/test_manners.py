"""The window stays out of the way."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QComboBox, QLineEdit, QSlider, QTabBar, QWidget

from magmapper.gui.widgets.charts import Chart
from magmapper.gui.widgets.turntable import Turntable
from tests.gui.hands import PLAN
from tests.gui.layout import faults_of

CONTROLS = (QAbstractButton, QComboBox, QLineEdit, QSlider, QTabBar, Chart, Turntable)


def test_undo_brings_back_what_a_preset_replaced_even_with_a_fault(operator):
    card = operator.window.scan_page.plan
    size = card.form.volume.fields["size_mm"]
    operator.type(size.boxes[0], "123")
    operator.press("30 points")
    operator.type(size.boxes[1], "1,5")
    operator.press("5×5×5 grid")
    assert size.get() == [160, 160, 160]
    operator.press("Undo")
    assert size.get() == [160, "1,5", 160] and not card.start.isEnabled()
    operator.press("Undo")
    assert card.plan.plan.volume.size_mm == (123, 160, 160) and not card.undo.isEnabled()
    assert card.text.toPlainText().startswith("# ")


def test_messages_move_nothing_and_finished_work_takes_no_focus(operator, table):
    window, analysis = operator.window, operator.bench.analysis
    operator.start_scan(plan=PLAN.replace("face: 5", "face: 2"), hold_at=1)
    operator.wait(lambda: operator.bench.scan.rows)
    operator.press("Pause")
    operator.drop(table)
    operator.turn_to("Rig")
    (box := window.rig_page.stage.target.boxes[0]).setFocus()
    operator.wait(lambda: not analysis.opening)
    operator.bench.scan.set_paused(False)
    operator.wait(lambda: not operator.bench.scan.is_running)
    assert (window.page, window.focusWidget(), analysis.current.title) == ("Rig", box, "table, bayes")

    def places():
        QApplication.processEvents()
        return [one.geometry() for one in (window.pages, window.header.stop, window.foot)]

    before = places()
    operator.bench.messages.post(
        "error", "A long story.\n" * 99 + "The end", [(f"Remedy {n}", int) for n in range(5)]
    )
    assert places() == before and not faults_of(window)
    operator.press("More…")
    operator.press("Remedy 4", operator.dialog())
    operator.press("Dismiss")
    assert places() == before


def test_tab_reaches_every_control_and_nothing_is_clipped(operator, table, stored_map):
    window = operator.window
    window.activateWindow()
    operator.wait(window.isActiveWindow)
    operator.open(table)
    operator.open(stored_map)
    for page in window.page_names:
        operator.turn_to(page)
        if page == "Compare":
            operator.wait(lambda: window.compare_page.comparison)
        for size in ((3840, 2100), (1280, 720)):
            window.resize(*size)
            operator.wait_for_pictures()  # one that arrives later changes the layout and the controls
            assert not faults_of(window) and window.size().toTuple() == size, page
        reached = []
        while len(reached) == len(set(reached)):
            QTest.keyClick(window.focusWidget() or window, Qt.Key.Key_Tab)
            reached.append(window.focusWidget())
        usable = [one for one in window.findChildren(QWidget) if one.isVisible() and one.isEnabled()]
        controls = {
            one for one in usable if isinstance(one, CONTROLS) and not isinstance(one.parent(), CONTROLS)
        }
        assert len(controls) > 5 and not controls - set(reached), page


def test_help_opens_at_the_page_and_covers_them_all(operator):
    operator.window.activateWindow()
    operator.wait(operator.window.isActiveWindow)
    operator.turn_to("Map")
    QTest.keyClick(operator.window, Qt.Key.Key_F1)
    dialog = operator.dialog()
    topics = [dialog.topics.item(index).text() for index in range(dialog.topics.count())]
    assert "zooms" in dialog.text.toPlainText() and set(operator.window.page_names) < set(topics)
    dialog.topics.setCurrentRow(topics.index("Keys"))
    assert "F12" in dialog.text.toPlainText()
