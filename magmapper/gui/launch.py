"""Starting Qt, or saying what it lacks. Importing this module does not import Qt."""

import ctypes
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from magmapper.errors import MagmapperError, require_extra

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

INSTALL = (
    "Install Qt's system libraries. On Debian, Ubuntu or Raspberry Pi OS:\n"
    "  sudo apt install libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 "
    "libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0\n"
    "On Fedora:\n"
    "  sudo dnf install mesa-libEGL mesa-libGL fontconfig libxkbcommon-x11 xcb-util-cursor xcb-util-wm "
    "xcb-util-keysyms"
)
FIND_A_DISPLAY = "Run it on a desktop, or log in with `ssh -X`. All other commands work without a display."


def launch(file: Path | None = None) -> int:
    """Returns the exit status."""
    require_extra("gui", "PySide6", "pyqtgraph")
    application = _start_qt()
    from magmapper.gui.application import run

    return run(application, file)


def _start_qt() -> "QApplication":
    if sys.platform == "linux" and not any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    ):
        raise MagmapperError(f"There is no display to open a window on. {FIND_A_DISPLAY}")
    try:
        from PySide6.QtCore import QtMsgType, qInstallMessageHandler
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        remedy = (
            INSTALL if sys.platform == "linux" else "Run  pip install --force-reinstall PySide6-Essentials"
        )
        raise MagmapperError(f"Qt cannot be loaded: {error}.\n{remedy}") from None
    complaints: list[str] = []

    def listen(kind: QtMsgType, context: Any, text: str) -> None:
        if kind == QtMsgType.QtFatalMsg:  # Qt would now abort, and no exception can stop that
            print(
                f"Error: Qt cannot open a window. {_cause(complaints or [text])}", file=sys.stderr, flush=True
            )
            os._exit(1)
        complaints.append(text)

    qInstallMessageHandler(listen)
    application = QApplication(["magmapper"])
    qInstallMessageHandler(None)
    return application


def _cause(complaints: list[str]) -> str:
    from PySide6.QtCore import QLibraryInfo

    plugin = Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath), "platforms", "libqxcb.so")
    try:
        if plugin.exists():
            ctypes.CDLL(str(plugin))
    except OSError as error:
        return f"{error}.\n{INSTALL}"
    return f"It says: {complaints[0]}\n{FIND_A_DISPLAY}"
