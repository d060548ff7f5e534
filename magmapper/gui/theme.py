"""The light and dark looks."""

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

STYLE_FOLDER = Path(__file__).with_name("style")
THEMES = ("system", "light", "dark")
FONT_PX = 13
COLOUR_MAPS = {
    "Viridis": ("viridis", "CET-D1A"),
    "Cividis": ("cividis", "CET-CBD1"),
    "Inferno": ("inferno", "CET-D3"),
    "Turbo": ("turbo", "CET-D9"),
}
"""pyqtgraph's scales for values of one sign, and of both. All but Turbo are perceptually uniform."""


@dataclass(frozen=True)
class Colours:
    page: str
    card: str
    well: str
    field: str
    line: str
    edge: str
    text: str
    muted: str
    faint: str
    accent: str
    link: str
    tint: str
    good: str
    good_tint: str
    warning: str
    warning_tint: str
    error: str
    error_tint: str
    series: tuple[str, ...]
    """For curves. They stay distinct to colour-blind eyes."""


LIGHT = Colours(
    page="#edf0f4",
    card="#ffffff",
    well="#f4f6f9",
    field="#ffffff",
    line="#dde2e9",
    edge="#c0c8d3",
    text="#1b222c",
    muted="#5a6675",
    faint="#9aa4b1",
    accent="#1f66d0",
    link="#1c5fc4",
    tint="#e2ecfc",
    good="#17703c",
    good_tint="#dff3e6",
    warning="#8a5300",
    warning_tint="#fdf0d3",
    error="#b91c1c",
    error_tint="#fde7e7",
    series=("#0072b2", "#d55e00", "#009e73", "#b5589a", "#b58900", "#56b4e9", "#5a6675"),
)
DARK = Colours(
    page="#12161c",
    card="#1b2129",
    well="#222933",
    field="#141920",
    line="#2c3541",
    edge="#445061",
    text="#e4e9f0",
    muted="#9ba8b8",
    faint="#637082",
    accent="#2b70d9",
    link="#72aaff",
    tint="#203451",
    good="#6fd597",
    good_tint="#183626",
    warning="#f2c15e",
    warning_tint="#3c3015",
    error="#ff9090",
    error_tint="#452022",
    series=("#56b4e9", "#f08a3c", "#2fcfa0", "#e08cc4", "#f0e442", "#8c9bff", "#9ba8b8"),
)


class Theme(QObject):
    changed = Signal()
    recoloured = Signal()
    """The colour map has changed."""

    def __init__(self) -> None:
        super().__init__()
        self.name, self.colours, self.colour_map = "", LIGHT, "Viridis"
        QApplication.setStyle("Fusion")
        font = QApplication.font()
        font.setPixelSize(FONT_PX)
        QApplication.setFont(font)
        QApplication.styleHints().colorSchemeChanged.connect(self._paint)

    def use(self, name: str) -> None:
        if name != self.name:
            self.name = name
            self._paint()

    def use_colour_map(self, name: str) -> None:
        self.colour_map = name if name in COLOUR_MAPS else "Viridis"
        self.recoloured.emit()

    def _paint(self) -> None:
        system_is_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        self.colours = DARK if self.name == "dark" or (self.name == "system" and system_is_dark) else LIGHT
        QApplication.setPalette(_palette(self.colours))
        self.changed.emit()

    @property
    def style_sheet(self) -> str:
        sheet = Template((STYLE_FOLDER / "window.css").read_text(encoding="utf-8"))
        return sheet.substitute(asdict(self.colours), images=STYLE_FOLDER.as_posix(), font=FONT_PX)


theme = cache(Theme)


def _palette(colours: Colours) -> QPalette:
    palette, role = QPalette(QColor(colours.card), QColor(colours.page)), QPalette.ColorRole
    for part in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(part, QColor(colours.text))
        palette.setColor(QPalette.ColorGroup.Disabled, part, QColor(colours.faint))
    others = {
        role.Base: colours.field,
        role.AlternateBase: colours.well,
        role.PlaceholderText: colours.faint,
        role.Highlight: colours.accent,
        role.HighlightedText: "white",
    }
    for part, colour in others.items():
        palette.setColor(part, QColor(colour))
    return palette
