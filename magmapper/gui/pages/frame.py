"""What surrounds the pages: the header with Stop, the foot with its messages, and the log.

Header and foot never change their size, so that nothing moves under the pointer.
"""

import time
from datetime import datetime
from functools import partial

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QDockWidget, QFrame, QPlainTextEdit, QTabBar

from magmapper.acquire.wording import duration_text
from magmapper.gui.background.children import Job
from magmapper.gui.state.bench import Bench
from magmapper.gui.state.messages import Message, Messages
from magmapper.gui.state.rig_link import SPEEDS, RigLink
from magmapper.gui.titles import Action
from magmapper.gui.widgets.basics import (
    MARGIN,
    Badge,
    Bar,
    Button,
    Choice,
    Label,
    OneLine,
    clear,
    column,
    holder,
    restyle,
    row,
)
from magmapper.gui.widgets.dialogs import Notice
from magmapper.gui.widgets.remarks import Remarks

MOST_LOG_LINES = 5000
HEADER_PX, FOOT_PX, COILS_PX, WORK_PX = 50, 44, 150, 280
FRESH_S = 15.0
"""Longer than a usual dwell with its move. An older measurement of the coils is shown with its age."""
MOST_FOOT_BUTTONS = 3


def coil_state(rig: RigLink) -> tuple[str, str]:
    """Words and their tone. "Off" is said only of currents that were measured."""
    state = rig.state
    if rig.is_unsafe or rig.left_on:
        return "COILS MAY BE ON", "error"
    if not rig.identities:
        return ("Connecting", "info") if rig.is_open else ("Not connected", "plain")
    if not rig.setup.config.coils:
        return "Connected", "good"
    if state.coils_on:
        return "● COILS ON", "warning"
    if state.currents_A is None:
        return "Checking the coils", "info"
    age_s = time.time() - state.measured_s
    return ("Coils off", "good") if age_s < FRESH_S else (f"Off {duration_text(age_s)} ago", "plain")


class Header(QFrame):
    def __init__(self, rig: RigLink, pages: list[str]) -> None:
        super().__init__()
        self.setObjectName("header")
        self._rig = rig
        self.tabs = QTabBar(drawBase=False, usesScrollButtons=False, expanding=False)
        for page in pages:
            self.tabs.addTab(page)
        self.name, self.simulated = OneLine(role="muted"), Badge("SIMULATED RIG", "simulated")
        self.name.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.coils, self.speed = Badge(), Choice(SPEEDS, 7)
        self.coils.setFixedWidth(COILS_PX)
        self.speed.setToolTip("How fast the simulated rig runs")
        self.speed.setAccessibleName("Speed")
        self.speed.activated.connect(lambda: rig.set_speed(self.speed.value))
        self.stop = Button("STOP", lambda: None, "stop", "Halt the stage and switch the coils off. F12")
        self.stop.pressed.connect(rig.stop)  # not on release, which may be a while in coming
        parts = (self.name, self.simulated, self.speed, self.coils, self.stop)
        layout = row(self.tabs, *parts, grow=self.name, gap=10)
        layout.setContentsMargins(4, 0, MARGIN, 1)
        layout.setAlignment(self.tabs, Qt.AlignmentFlag.AlignBottom)
        self.setLayout(layout)
        self.setFixedHeight(HEADER_PX)
        ageing = QTimer(self, interval=1000)
        for signal in (rig.changed, rig.measured, ageing.timeout):
            signal.connect(self._refresh)
        ageing.start()
        self._refresh()

    def _refresh(self) -> None:
        rig = self._rig
        self.name.setText(rig.setup.config.name)
        if not self.speed.view().isVisible():
            self.speed.choose(rig.speed)
        for widget in (self.simulated, self.speed):
            widget.setVisible(rig.setup.simulated)
        self.coils.say(*coil_state(rig))


class _TwoLines(Label):
    """Shows as much of its text as two lines hold."""

    def minimumSizeHint(self) -> QSize:
        return QSize(20, 2 * self.fontMetrics().lineSpacing())

    sizeHint = minimumSizeHint

    def lines(self) -> list[str]:
        metrics, words, first = self.fontMetrics(), self.text().split(), list[str]()
        while words and metrics.horizontalAdvance(" ".join([*first, words[0]])) <= self.width():
            first.append(words.pop(0))
        rest = metrics.elidedText(" ".join(words), Qt.TextElideMode.ElideRight, self.width())
        return [line for line in (" ".join(first), rest) if line]

    @property
    def is_whole(self) -> bool:
        return " ".join(self.lines()).split() == self.text().split()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, "\n".join(self.lines()))


class Banner(QFrame):
    """The message that needs attention, or else the last line of the log."""

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.message: Message | None = None
        self._page = ""
        self.words, self._buttons, self._last_entry = _TwoLines(), row(), ""
        self.more = Button("More…", self._show_all)
        self.dismiss = Button("Dismiss", partial(self._display, None), "quiet")
        layout = row(self.words, self._buttons, self.more, self.dismiss, grow=self.words)
        layout.setContentsMargins(MARGIN, 0, MARGIN // 2, 0)
        self.setLayout(layout)
        bench.messages.logged.connect(self._note)
        bench.messages.posted.connect(self._offer)
        bench.messages.all_clear.connect(self._end_alarm)
        bench.changed.connect(self._review)
        self._display(None)

    def turn_to(self, page: str) -> None:
        self._page = page
        self._display(self.message)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._offer_more()

    def _note(self, text: str) -> None:
        self._last_entry = text.partition("\n")[0]
        if self.message is None:
            self.words.setText(self._last_entry)

    def _review(self) -> None:
        if self.message and self.message.origin.change:
            self._display(None)

    def _end_alarm(self) -> None:
        if self.message and self.message.is_alarm:
            self._display(None)

    def _offer(self, message: Message | None) -> None:
        self._last_entry = ""
        if not (self.message and self.message.is_alarm) or (message and message.is_alarm):
            self._display(message)

    def _display(self, message: Message | None) -> None:
        self.message = message
        clear(self._buttons)
        text = message.text if message else self._last_entry
        self.words.setText(text.partition("\n")[0] if message and self._page in message.shown_on else text)
        restyle(self.words, role="" if message else "muted")
        restyle(self, tone=message.tone if message else "")
        for action in message.actions[:MOST_FOOT_BUTTONS] if message else ():
            self._buttons.addWidget(button := Button(action[0], partial(self._act, action)))
            button.show()
        self.dismiss.setVisible(message is not None)
        self._offer_more()

    def _offer_more(self) -> None:
        self.more.hide()
        self.layout().activate()  # type: ignore[union-attr]
        if self.message and not (self.words.is_whole and len(self.message.actions) <= MOST_FOOT_BUTTONS):
            self.more.show()

    def _show_all(self) -> None:
        assert self.message is not None
        whole = Remarks()
        whole.add(self.message.text, actions=self.message.actions)
        Notice(self, "Message", whole).show()

    def _act(self, action: Action) -> None:
        self._display(None)
        action[1]()


class LogPane(QDockWidget):
    def __init__(self, messages: Messages) -> None:
        super().__init__("Log")
        self.setObjectName("log pane")
        self.text = QPlainTextEdit(readOnly=True, maximumBlockCount=MOST_LOG_LINES, tabChangesFocus=True)
        self.text.setObjectName("log")
        self.text.setMinimumHeight(40)
        self.setWidget(self.text)
        self.setFeatures(QDockWidget.DockWidgetFeature.DockWidgetClosable)
        messages.logged.connect(self._add)

    def _add(self, text: str) -> None:
        self.text.appendPlainText(f"{datetime.now():%H:%M:%S}  {text}")


class Foot(QFrame):
    def __init__(self, bench: Bench, log: LogPane) -> None:
        super().__init__()
        self.setObjectName("foot")
        self._bench, self._jobs = bench, list[Job]()
        self.banner, self.work, self.bar = Banner(bench), OneLine(), Bar()
        self.cancel = Button("Cancel", self._cancel, "quiet")
        for widget in (self.bar, self.cancel):
            policy = widget.sizePolicy()
            policy.setRetainSizeWhenHidden(True)
            widget.setSizePolicy(policy)
        progress = holder(column(self.work, self.bar, gap=2))
        progress.setFixedSize(WORK_PX, FOOT_PX - 14)
        show_log = Button("Log", log.toggleViewAction().trigger, "quiet")
        layout = row(self.banner, progress, self.cancel, show_log, grow=self.banner)
        layout.setContentsMargins(0, 1, 4, 0)
        self.setLayout(layout)
        self.setFixedHeight(FOOT_PX)
        for source in (bench.rig, bench.scan, bench.work):
            source.changed.connect(self._refresh)
        self._refresh()

    def _cancel(self) -> None:
        for job in self._jobs[:1]:
            self._bench.work.cancel(job)

    def _refresh(self) -> None:
        """The bar and Cancel belong to the first job that is named."""
        rig, scan = self._bench.rig, self._bench.scan
        self._jobs = jobs = self._bench.work.shown
        on_rig = "Making the rig safe" if rig.is_closing else rig.job.title if rig.job else ""
        if scan.is_running and scan.status == "paused" and not rig.is_closing:
            on_rig = "Paused"
        share = jobs[0].progress.share if jobs else None
        if not jobs and scan.is_running and scan.progress.total:
            share = scan.progress.done / scan.progress.total
        elif not jobs and on_rig == "Paused":
            share = 0.0
        self.work.setText("  ·  ".join(filter(None, [*(job.text for job in jobs), on_rig])))
        self.bar.setVisible(bool(self.work.text()))
        self.bar.show_share(share)
        self.cancel.setVisible(bool(jobs))
