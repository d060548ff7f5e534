"""Working the window as a person would, and looking at what it draws."""

import re
from functools import partial

import numpy as np
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QLineEdit, QListView, QPushButton

from magmapper.acquire.presets import built_in_rig
from magmapper.gui.widgets.plots import colour_table
from tests.gui.spy import serve_and_tell_the_truth

LEFT = Qt.MouseButton.LeftButton
PLAN = """
name: small
rig: rig.yaml
volume: {size_mm: [160, 160, 160]}
points: {pattern: faces, per_face: 5}
field: {currents_A: {x: 0.4, z: 0.3}}
dwell_s: 4
sample_rate_hz: 3
"""
REAL_RIG = """
sensor: {{driver: serial-lines, options: {{port: '{port}', unit: uT}}}}
stage: {{driver: manual, travel: {{min_mm: [-99, -99, -99], max_mm: [99, 99, 99]}}, origin_mm: [0, 0, 0]}}
supplies: {{knobs: {{driver: manual}}}}
coils:
  x: {{supply: knobs, channel: 1, max_current_A: 1, max_voltage_V: 9}}
  z: {{supply: knobs, channel: 2, max_current_A: 1, max_voltage_V: 9}}
"""


def write_plan(folder, simulation="", plan=PLAN):
    """On a rig without coil geometry, whose fits are quick."""
    rig = re.sub(r" +geometry:.*\n", "", built_in_rig("simulated"))
    (folder / "rig.yaml").write_text(
        rig.replace("  seed: 0\n", f"  seed: 0\n  {simulation}\n"), encoding="utf-8"
    )
    (folder / "plan.yaml").write_text(plan)
    return folder / "plan.yaml"


def pixels(widget):
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGBA8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].astype(int)


def count_of(widget, colour):
    wanted = [int(colour[start : start + 2], 16) for start in (1, 3, 5)]
    return int((np.abs(pixels(widget) - wanted).max(axis=2) < 12).sum())


def painted_share(view, diverging=False):
    """Of a view's pixels, those in a colour of the scale."""
    codes = np.array([65536, 256, 1])
    return np.isin(pixels(view) @ codes, colour_table(diverging)[:, :3] @ codes).mean()


def pixel_of(view, across_mm, up_mm):
    return view.mapFromScene(view.frame.getViewBox().mapViewToScene(QPointF(across_mm, up_mm)))


def value_drawn(view, bar, across_mm, up_mm):
    """What a reader would take from the colour there and the colour bar."""
    spot, scale = pixel_of(view, across_mm, up_mm), bar.scale_shown
    misses = np.abs(colour_table(scale.diverging)[:, :3] - pixels(view)[spot.y(), spot.x()]).sum(axis=1)
    assert misses.min() <= 3, "that is no colour of the scale"
    return scale.low + (misses.argmin() + 0.5) / 256 * (scale.high - scale.low)


def microtesla(text):
    """Of "1.5 mT", or "1.5 ± 0.1 mT"."""
    number, *_, unit = text.replace("−", "-").replace("–", "nan T").split()
    return float(number) * {"nT": 1e-3, "µT": 1, "mT": 1e3, "T": 1e6}[unit]


def cells(view):
    """Of a result's headline, by their labels."""
    return {label: rest[0] for label, *rest in view.tables[0].table.rows}


class Operator:
    def __init__(self, window, qtbot, folder):
        self.window, self.bench, self.folder, self._qtbot = window, window.bench, folder, qtbot
        self.truth = folder / "true-currents.txt"
        self.serve_rig = partial(serve_and_tell_the_truth, self.truth)

    def hold_scan_at(self, done):
        """Before the rig is connected. Its first scan then waits there for Pause or Stop."""
        self.serve_rig.keywords["hold_at"] = done
        self.pick(self.window.header.speed, "At once")

    def wait(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=100_000)

    def click(self, widget):
        assert widget.isVisible() and widget.isEnabled()
        spot = QPoint(8, widget.height() // 2) if widget.inherits("QCheckBox") else widget.rect().center()
        QTest.mouseClick(widget, LEFT, pos=spot)

    def press(self, text, within=None):
        QApplication.processEvents()
        buttons = (within or self.window).findChildren(QPushButton)
        self.click(next(button for button in buttons if button.isVisible() and button.text() == text))

    def turn_to(self, page):
        tabs = self.window.header.tabs
        QTest.mouseClick(tabs, LEFT, pos=tabs.tabRect(self.window.page_names.index(page)).center())
        assert self.window.page == page

    def pick(self, choice, title):
        assert choice.isVisible() and choice.isEnabled() and choice.findText(title) >= 0
        while (gap := choice.findText(title) - choice.currentIndex()) != 0:
            QTest.keyClick(choice, Qt.Key.Key_Down if gap > 0 else Qt.Key.Key_Up)

    def pick_like(self, choice, beginning):
        self.pick(choice, choice.itemText(choice.findText(beginning, Qt.MatchFlag.MatchStartsWith)))

    def open_tab(self, tabs, title):
        index = next(one for one in range(tabs.count()) if tabs.tabText(one).startswith(title))
        QTest.mouseClick(tabs, LEFT, pos=tabs.tabRect(index).center())

    def wait_for_pictures(self):
        """Until the sampler has delivered all that was asked of it, and all that those results asked."""
        for _ in range(3):
            self.bench.sampler.request(self, int, (delivered := []).append)
            self.wait(lambda delivered=delivered: delivered)

    def on_rig(self, text, within=None):
        self.press(text, within)
        self.wait(lambda: self.bench.rig.is_free)

    def type(self, box, text):
        QApplication.processEvents()
        assert box.isVisible() and box.isEnabled()
        box.selectAll()
        QTest.keyClick(box, Qt.Key.Key_Delete)
        QTest.keyClicks(box, text)

    def enter(self, box, text):
        self.type(box, text)
        QTest.keyClick(box, Qt.Key.Key_Return)

    def drop(self, *paths):
        data, action, keys = QMimeData(), Qt.DropAction.CopyAction, Qt.KeyboardModifier.NoModifier
        data.setUrls([QUrl.fromLocalFile(path) for path in paths])
        try:
            entering = QDragEnterEvent(QPointF(50, 50), action, data, LEFT, keys)
        except TypeError:  # an older Qt takes only the whole point, which the newest deprecates
            entering = QDragEnterEvent(QPoint(50, 50), action, data, LEFT, keys)
        QApplication.sendEvent(self.window, entering)
        assert entering.isAccepted()
        QApplication.sendEvent(self.window, QDropEvent(QPointF(50, 50), action, data, LEFT, keys))

    def open(self, *paths):
        self.drop(*paths)
        self.wait(lambda: not self.bench.analysis.opening)

    def dialogs(self):
        return [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()]

    def dialog(self):
        self.wait(self.dialogs)
        assert QApplication.activeModalWidget() is None, "a modal dialog would block Stop"
        return self.dialogs()[-1]

    def name_file(self, path):
        dialog = self.dialog()
        dialog.findChild(QListView, "listView").clearSelection()  # as typing would
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def start_scan(self, simulation="", plan=PLAN, hold_at=None):
        self.drop(write_plan(self.folder, simulation, plan))
        self.hold_scan_at(hold_at)
        self.press("Start scan")

    @property
    def banner(self):
        return message.text if (message := self.window.foot.banner.message) else ""
