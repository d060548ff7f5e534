"""Make images/gui.png, the README's picture of a simulated scan: python docs/make_screenshot.py"""

import contextlib
import os
import tempfile
from pathlib import Path

from PySide6.QtCore import QSettings, QTimer
from PySide6.QtWidgets import QApplication

PICTURE = Path(__file__).absolute().with_name("images") / "gui.png"
SIZE = (1366, 800)
POINTS_SHOWN = 88


def main() -> None:
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    application = QApplication([])
    from magmapper.gui.application import opened_window

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        store = QSettings("settings.ini", QSettings.Format.IniFormat)
        store.setValue("folder", "scans")
        store.setValue("theme", "dark")
        with opened_window(store) as window:
            scan, page = window.bench.scan, window.scan_page

            def watch() -> None:
                if len(scan.rows) >= POINTS_SHOWN:
                    window.bench.rig.set_speed(1)
                sheet, latest = page.slices.views[0].sheet, page.slices.field_map
                if (
                    sheet
                    and sheet.plane.source is latest
                    and len(latest.readings) > len(scan.rows) >= POINTS_SHOWN
                ):
                    window.grab().save(str(PICTURE), quality=0)
                    application.exit()

            timer = QTimer(window, interval=100)
            timer.timeout.connect(watch)
            timer.start()
            window.resize(*SIZE)
            page.plan.start.click()
            application.exec()
    print(f"Wrote {PICTURE}: {PICTURE.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
