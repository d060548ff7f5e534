"""The menus, and with them every shortcut."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QAbstractButton, QMenu, QMenuBar

from magmapper.gui.pages.help_dialog import HelpDialog
from magmapper.gui.state.bench import Bench
from magmapper.gui.theme import THEMES, theme

UNITS = {
    None: "nT to T, by size",
    "gauss": "Gauss, by size",
    "uT": "Always µT",
    "mT": "Always mT",
    "T": "Always T",
}

Command = Callable[[], Any] | QAbstractButton


class Menus:
    def __init__(self, bar: QMenuBar, bench: Bench) -> None:
        self._bar, self._rig, self._preferences = bar, bench.rig, bench.preferences
        self._keys: dict[str, str] = {}
        self.file, self.run, self.view, self.help = map(bar.addMenu, ("&File", "&Run", "&View", "&Help"))

    def add(self, menu: QMenu, title: str, keys: str, command: Command) -> QAction:
        """An entry that stands for a button is enabled when that is."""
        entry = menu.addAction(title)
        entry.triggered.connect(command.click if isinstance(command, QAbstractButton) else lambda: command())
        if isinstance(command, QAbstractButton):
            menu.aboutToShow.connect(lambda: entry.setEnabled(command.isEnabled()))
            menu.aboutToHide.connect(lambda: entry.setEnabled(True))  # so that its keys reach the button
        if keys:
            entry.setShortcut(QKeySequence(keys))
            self._keys[keys] = title.replace("&", "")
        return entry

    def add_recent(self, open_file: Callable[[Path], None]) -> None:
        def fill() -> None:
            self.recent.clear()
            for path in self._preferences.recent:
                self.add(self.recent, str(path).replace("&", "&&"), "", partial(open_file, path))
            if self.recent.isEmpty():
                self.recent.addAction("None yet").setEnabled(False)

        self.recent = self.file.addMenu("Open &recent")
        self.recent.aboutToShow.connect(fill)

    def add_settings(self) -> None:
        looks = {name: f"{name.capitalize()} theme" for name in THEMES}
        self.themes = self._add_choices(looks, theme().name, self._use_theme)
        self.units = self._add_choices(UNITS, self._preferences.unit, self._preferences.use_unit)
        self.view.aboutToShow.connect(self._offer_themes)

    def show_help(self, topic: str) -> None:
        HelpDialog(self._bar.window(), topic, self._keys).show()

    def _add_choices(
        self, titles: Mapping[Any, str], present: Any, use: Callable[[Any], None]
    ) -> dict[Any, QAction]:
        self.view.addSeparator()
        entries, group = {}, QActionGroup(self.view)
        for value, title in titles.items():
            entries[value] = group.addAction(self.add(self.view, title, "", partial(use, value)))
            entries[value].setCheckable(True)
            entries[value].setChecked(value == present)
        return entries

    def _offer_themes(self) -> None:
        """Restyling every widget would keep Stop waiting."""
        for entry in self.themes.values():
            entry.setEnabled(not self._rig.is_in_use)

    def _use_theme(self, name: str) -> None:
        self._preferences.keep("theme", name)
        theme().use(name)
