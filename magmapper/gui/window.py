"""The main window: its pages, menus, files and the way out."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSettings, QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import QMainWindow, QSplitter, QStackedWidget

from drivers import asking
from magmapper.errors import MagmapperError
from magmapper.files.calibration_file import is_calibration, read_calibration
from magmapper.files.scan_file import is_scan
from magmapper.files.yaml_file import Document
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.menus import Menus
from magmapper.gui.pages.analyze_page import AnalyzePage
from magmapper.gui.pages.compare_page import ComparePage
from magmapper.gui.pages.fits_page import FitsPage
from magmapper.gui.pages.frame import Foot, Header, LogPane
from magmapper.gui.pages.map_page import MapPage
from magmapper.gui.pages.prompt_dialog import PromptDialog
from magmapper.gui.pages.read_dialog import ReadDialog
from magmapper.gui.pages.readings_page import ReadingsPage
from magmapper.gui.pages.rig_page import RigPage
from magmapper.gui.pages.scan_page import ScanPage
from magmapper.gui.pages.setup_page import SetupPage
from magmapper.gui.state.bench import Bench
from magmapper.gui.theme import STYLE_FOLDER, THEMES, theme
from magmapper.gui.widgets.basics import column, holder
from magmapper.gui.widgets.dialogs import Confirmation, ask_to_open
from magmapper.gui.widgets.keyboard import move_focus, tab_stops
from magmapper.gui.widgets.picture_button import PictureButton
from magmapper.physics.calibration.calibration_summary import describe
from magmapper.version import VERSION

PAGES_WITH_DATA = ("Fits", "Readings", "Map", "Analyze", "Compare")
FIRST_SIZE = QSize(1440, 900)
LOG_PX = 130
OPENABLE = (
    "Scans, maps, tables and plans (*.h5 *.journal *.csv *.tsv *.txt *.dat *.xlsx *.table *.TABLE *.fld "
    "*.xls *.xlsb *.ods *.json *.nxs *.vti *.npy *.npz *.mat *.gz *.zip *.yaml *.yml)"
)


def _as_counted(path: Path) -> list[str | int]:
    """Puts run2 before run10. Undated files follow one another, and take their planes, in this order."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


class Window(QMainWindow):
    def __init__(self, store: QSettings) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        theme().use(str(store.value("theme", THEMES[0])))
        theme().use_colour_map(str(store.value("colour map", "")))
        self.setWindowTitle(f"magmapper {VERSION}")
        self.setWindowIcon(QIcon(str(STYLE_FOLDER / "icon.svg")))
        self.bench = bench = Bench(store, self)
        self.rig_page, self.scan_page, self.map_page = RigPage(bench), ScanPage(bench), MapPage(bench)
        self.fits_page, self.compare_page = FitsPage(bench, self.ask_to_open), ComparePage(bench)
        self.readings_page, self.analyze_page = ReadingsPage(bench), AnalyzePage(bench)
        self.setup_page = SetupPage(bench)
        self.setup_page.plan_proposed.connect(self.scan_page.plan.propose)
        self._pages = pages = {
            "Setup": self.setup_page,
            "Rig": self.rig_page,
            "Scan": self.scan_page,
            "Fits": self.fits_page,
            "Readings": self.readings_page,
            "Map": self.map_page,
            "Analyze": self.analyze_page,
            "Compare": self.compare_page,
        }
        self.page_names, self.pages = list(pages), QStackedWidget()
        for page in pages.values():
            self.pages.addWidget(page)
        self.header, self.log = Header(bench.rig, self.page_names), LogPane(bench.messages)
        self.foot = Foot(bench, self.log)
        self.header.tabs.setCurrentIndex(first := self.page_names.index("Scan"))
        self.pages.setCurrentIndex(first)
        self.setCentralWidget(holder(column(self.header, self.pages, self.foot, grow=self.pages, gap=0)))
        self.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self.log)
        self.header.tabs.currentChanged.connect(self.pages.setCurrentIndex)
        self.pages.currentChanged.connect(lambda: self.foot.banner.turn_to(self.page))
        bench.analysis.page_wanted.connect(self.show_page)
        bench.analysis.options_needed.connect(self._ask_how_to_read)
        bench.rig.consent_needed.connect(self._ask_for_consent)
        bench.rig.asked.connect(self._prompt)
        bench.rig.stopped.connect(self._withdraw_question)
        self._is_leaving = False
        self._question: Confirmation | None = None
        self._consent: Confirmation | None = None
        self.menus = self._make_menus()
        # Only now, since Qt would match the sheet anew against every widget at each level of nesting.
        self._follow_theme()
        theme().changed.connect(self._follow_theme)
        self._restore()

    @property
    def page(self) -> str:
        return self.page_names[self.pages.currentIndex()]

    def show_page(self, name: str) -> None:
        self.header.tabs.setCurrentIndex(self.page_names.index(name))

    def ask_to_open(self) -> None:
        ask_to_open(self, "Open", self.bench.preferences.browsing_folder, OPENABLE, self.open, several=True)

    def ask_for_scan(self) -> None:
        def open_scan(path: Path) -> None:
            self.open(path)
            self.show_page("Scan")

        folder = self.bench.preferences.browsing_folder
        ask_to_open(self, "Continue a scan", folder, "Scans (*.h5 *.journal)", open_scan)

    def open(self, *paths: Path) -> None:
        """A scan, map, table, plan, rig file or calibration; or several files of readings, for one map."""
        try:
            described = [path for path in paths if path.suffix.lower() in (".yaml", ".yml")]
            for path in described:
                self._open_description(path)
            if data := sorted((path.absolute() for path in paths if path not in described), key=_as_counted):
                self.bench.analysis.open(Recipe(tuple(data)))
                if self.page not in PAGES_WITH_DATA:
                    self.show_page("Map")
        except (MagmapperError, OSError) as error:
            self.bench.messages.fail(error)

    def _open_description(self, path: Path) -> None:
        if is_calibration(path):
            self.bench.messages.post("info", "\n".join(describe(read_calibration(path))))
        elif Document.read(path).has("stage"):
            self.bench.rig.choose(str(path.absolute()))
            self.bench.preferences.remember(path)
            self.show_page("Rig")
        else:
            self.scan_page.plan.load(path)
            self.show_page("Scan")

    def focusNextPrevChild(self, forwards: bool) -> bool:
        stops = [*tab_stops(self.centralWidget()), *tab_stops(self.log.text)]
        move_focus(stops, self.focusWidget(), forwards=forwards)
        return True

    def leave(self) -> None:
        """Close without asking, by the safe route."""
        if self.bench.rig.is_open:
            self.bench.rig.disconnect_rig(self.leave)
        else:
            self._is_leaving = True
            self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._is_leaving and (losses := self._cost_of_leaving()):
            event.ignore()
            if self._question is None:
                self._question = Confirmation(
                    self, "Close magmapper?", "\n\n".join(losses), "Close", self.leave
                )
                self._question.finished.connect(lambda: setattr(self, "_question", None))
            self._question.show()
        elif self.bench.rig.is_open:
            event.ignore()
            self.leave()
        else:
            self.bench.preferences.keep("geometry", self.saveGeometry())
            self.bench.preferences.keep("docks", self.saveState())
            for key, panes in self._panes().items():
                self.bench.preferences.keep(key, panes.saveState())
            self.bench.close()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.open(*(Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()))

    def _follow_theme(self) -> None:
        self.setStyleSheet(theme().style_sheet)

    def _make_menus(self) -> Menus:
        menus, maps, scan = Menus(self.menuBar(), self.bench), self.map_page, self.scan_page
        file, run, view = (partial(menus.add, one) for one in (menus.file, menus.run, menus.view))
        file("&Open…", "Ctrl+O", self.ask_to_open)
        menus.add_recent(self.open)
        menus.file.addSeparator()
        file("Save the p&lan…", "Ctrl+Shift+S", scan.plan.save)
        file("&Save the map…", "Ctrl+S", maps.save)
        file("&Export the map…", "Ctrl+E", maps.export)
        file("Write the repor&t…", "Ctrl+R", maps.report)
        file("Save this page's &picture…", "Ctrl+P", self._save_picture)
        menus.file.addSeparator()
        file("&Quit", "Ctrl+Q", self.close)
        run("&Start the scan", "F5", scan.plan.start)
        run("&Pause or resume the scan", "F6", scan.pause)
        run("&Continue a stored scan…", "", self.ask_for_scan)
        run("&Fit", "F7", self.fits_page.fit.run)
        menus.run.addSeparator()
        run("STOP", "F12", self.bench.rig.stop).setShortcutContext(Qt.ShortcutContext.ApplicationShortcut)
        for number, name in enumerate(self.page_names, 1):
            view(name, f"Ctrl+{number}", partial(self.show_page, name))
        menus.view.addSeparator()
        view("Show or hide the &log", "Ctrl+L", self.log.toggleViewAction().trigger)
        menus.add_settings()
        menus.add(menus.help, "&Help on this page", "F1", lambda: menus.show_help(self.page))
        menus.add(menus.help, "&Keys", "", partial(menus.show_help, "Keys"))
        return menus

    def _save_picture(self) -> None:
        stops = tab_stops(self.pages.currentWidget())
        if button := next((stop for stop in stops if isinstance(stop, PictureButton)), None):
            button.click()

    def _cost_of_leaving(self) -> list[str]:
        rig, analysis, losses = self.bench.rig, self.bench.analysis, []
        if self.bench.scan.is_running:
            losses.append(
                "A scan is running. Closing stops it and switches the coils off. "
                "The points so far are kept, and you can continue it later."
            )
        elif rig.job or rig.state.coils_on:
            losses.append("The rig is in use. Closing stops it and switches the coils off.")
        if rig.is_unsafe or rig.left_on:
            losses.append("The coils may still be on. Switch their supplies off by hand.")
        if analysis.fitting or self.bench.writer.writing:
            losses.append("A fit, or a file that is being written, will be cancelled.")
        if self.setup_page.is_edited:
            losses.append("The rig on the Setup page has not been saved.")
        if unsaved := [entry.title for entry in analysis.entries if entry.is_at_risk]:
            losses.append(f"These maps have not been saved: {'; '.join(unsaved)}.")
        return losses

    def _ask_how_to_read(self, recipe: Recipe, error: MagmapperError | None) -> None:
        ReadDialog(self, recipe, error, self.bench.analysis.open).show()

    def _ask_for_consent(self, warning: str, agree: Callable[[], None]) -> None:
        """Stop, or a newer question, takes the place of one that was left open."""
        self._withdraw_question()
        self._consent = Confirmation(self, "This is a real rig", warning, "Go ahead", agree)
        self._consent.finished.connect(lambda: setattr(self, "_consent", None))
        self._consent.show()

    def _prompt(self, question: asking.Question | None) -> None:
        if question:
            PromptDialog(self, self.bench.rig, question).show()

    def _withdraw_question(self) -> None:
        if self._consent:
            self._consent.reject()

    def _panes(self) -> dict[str, QSplitter]:
        """By their keys in the settings."""
        return {
            f"panes/{name}-{number}": panes
            for name, page in self._pages.items()
            for number, panes in enumerate(page.panes)
        }

    def _restore(self) -> None:
        preferences = self.bench.preferences
        self.resize(self.screen().availableSize().boundedTo(FIRST_SIZE))
        self.resizeDocks([self.log], [LOG_PX], Qt.Orientation.Vertical)
        self.log.hide()
        if preferences.value("geometry") and preferences.value("docks"):
            self.restoreGeometry(preferences.value("geometry"))
            self.restoreState(preferences.value("docks"))
        for key, panes in self._panes().items():
            if state := preferences.value(key):
                panes.restoreState(state)
        self.bench.rig.look_for_coils_left_on()
        if (unfinished := preferences.text("unfinished")) and is_scan(unfinished):
            self.bench.analysis.open(Recipe((Path(unfinished),)), quietly=True)
