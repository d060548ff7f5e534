"""What surrounds the pages: the header with Stop, the banner, the status line and the log."""

from datetime import datetime
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget, QFrame, QPlainTextEdit, QStatusBar, QTabBar

from magmapper.gui.state.bench import Bench
from magmapper.gui.state.messages import Message, Messages
from magmapper.gui.state.rig_link import SPEEDS, RigLink
from magmapper.gui.widgets.basics import (
    MARGIN,
    STRETCH,
    Action,
    Badge,
    Bar,
    Button,
    Choice,
    Label,
    OneLine,
    Paragraph,
    clear,
    restyle,
    row,
)

MOST_LOG_LINES = 5000
MOST_BANNER_LINES, MOST_BANNER_CHARACTERS = 6, 900


class Header(QFrame):
    def __init__(self, rig: RigLink, pages: list[str]) -> None:
        super().__init__()
        self.setObjectName("header")
        self._rig = rig
        self.tabs = QTabBar(drawBase=False, usesScrollButtons=False, expanding=False)
        for page in pages:
            self.tabs.addTab(page)
        self.name, self.simulated, self.coils = (
            OneLine(role="muted"),
            Badge("SIMULATED RIG", "simulated"),
            Badge(),
        )
        self.speed_title, self.speed = Label("Speed", "muted"), Choice(SPEEDS, 7)

        self.speed.activated.connect(lambda: rig.set_speed(self.speed.value))
        self.stop = Button("STOP", lambda: None, "stop", "Halt the stage and switch the coils off. F12")
        self.stop.pressed.connect(rig.stop)  # not on release, which may be a while in coming
        parts = (self.name, self.simulated, self.speed_title, self.speed, self.coils, self.stop)
        layout = row(self.tabs, STRETCH, *parts, gap=10)
        layout.setContentsMargins(4, 0, MARGIN, 1)
        layout.setAlignment(self.tabs, Qt.AlignmentFlag.AlignBottom)
        self.setLayout(layout)
        self.setFixedHeight(50)
        rig.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        rig = self._rig
        self.name.setText(rig.setup.config.name)
        self.speed.choose(rig.speed)
        for widget in (self.simulated, self.speed_title, self.speed):
            widget.setVisible(rig.setup.simulated)
        if rig.is_unsafe:
            self.coils.say("COILS MAY BE ON", "error")
        elif not rig.identities:
            self.coils.say(*(("Connecting", "info") if rig.is_open else ("Not connected", "plain")))
        elif rig.state.coils_on:
            self.coils.say("● COILS ON", "warning")
        else:
            self.coils.say("Coils off" if rig.setup.config.coils else "Connected", "good")


class Banner(QFrame):
    def __init__(self, messages: Messages) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.message: Message | None = None
        self.words, self._buttons = Paragraph(), row()
        self.dismiss = Button("Dismiss", partial(self._display, None), "quiet")
        layout = row(self.words, self._buttons, self.dismiss, grow=self.words)
        layout.setContentsMargins(MARGIN + 4, 5, MARGIN, 5)
        self.setLayout(layout)
        messages.posted.connect(self._offer)
        self.hide()

    def _offer(self, message: Message | None) -> None:
        if not (self.message and self.message.is_alarm) or (message and message.is_alarm):
            self._display(message)

    def _display(self, message: Message | None) -> None:
        self.message = message
        clear(self._buttons)
        if message:
            text = "\n".join(message.text.splitlines()[:MOST_BANNER_LINES])[:MOST_BANNER_CHARACTERS]
            self.words.setText(text + " … The log has the rest." * (len(text) < len(message.text.rstrip())))
            restyle(self, tone=message.tone)
            for action in message.actions:
                self._buttons.addWidget(Button(action[0], partial(self._act, action)))
        self.setVisible(message is not None)

    def _act(self, action: Action) -> None:
        self._display(None)
        action[1]()


class LogPane(QDockWidget):
    def __init__(self, messages: Messages) -> None:
        super().__init__("Log")
        self.setObjectName("log pane")
        self.text = QPlainTextEdit(readOnly=True, maximumBlockCount=MOST_LOG_LINES)
        self.text.setObjectName("log")
        self.text.setMinimumHeight(60)
        self.setWidget(self.text)
        self.setFeatures(QDockWidget.DockWidgetFeature.DockWidgetClosable)
        messages.logged.connect(self._add)

    def _add(self, text: str) -> None:
        self.text.appendPlainText(f"{datetime.now():%H:%M:%S}  {text}")


class StatusLine(QStatusBar):
    def __init__(self, bench: Bench, log: LogPane) -> None:
        super().__init__(sizeGripEnabled=False)
        self._bench = bench
        self.last_entry, self.work, self.bar = OneLine(role="muted"), OneLine(), Bar()
        self.cancel = Button("Cancel", self._cancel, "quiet")
        self.bar.setFixedWidth(140)
        self.setContentsMargins(MARGIN, 0, 4, 0)
        self.addWidget(self.last_entry, 1)
        for widget in (
            self.work,
            self.bar,
            self.cancel,
            Button("Log", log.toggleViewAction().trigger, "quiet"),
        ):
            self.addPermanentWidget(widget)
        bench.messages.logged.connect(self._show_entry)
        for source in (bench.rig, bench.scan, bench.analysis, bench.writer):
            source.changed.connect(self._refresh)
        self._refresh()

    def _show_entry(self, text: str) -> None:
        self.last_entry.setText(text.partition("\n")[0][:300])

    def _cancel(self) -> None:
        (self._bench.writer if self._bench.writer.writing else self._bench.analysis).cancel()

    def _refresh(self) -> None:
        rig, scan, analysis, writer = (
            self._bench.rig,
            self._bench.scan,
            self._bench.analysis,
            self._bench.writer,
        )
        aside = [
            analysis.opening,
            analysis.fitting,
            *(f"Writing {path.name}" for path in writer.writing.values()),
        ]
        on_rig = "Making the rig safe" if rig.is_closing else rig.job.title if rig.job else ""
        share = writer.share if writer.writing else None
        if scan.is_running and scan.progress.total and not writer.writing:
            share = scan.progress.done / scan.progress.total
        self.work.setText("  ·  ".join(filter(None, [on_rig, *aside])))
        self.bar.setVisible(bool(self.work.text()))
        self.bar.show_share(share)
        self.cancel.setVisible(any(aside))
