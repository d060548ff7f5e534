"""Driving the real window from a benchmark. With no display, Qt draws off the screen."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QEventLoop, QSettings, Qt, QTimer
from PySide6.QtWidgets import QApplication

from magmapper.gui.background import jobs
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.pages.rig_form import InstrumentForm
from magmapper.maps.field_map import FieldMap

if TYPE_CHECKING:
    from magmapper.gui.pages.rig_page import RigPage
    from magmapper.gui.window import Window

SIZE = (1920, 1050)
Action = Callable[[], object]


@contextmanager
def benchmark_window() -> Iterator["Window"]:
    """Its settings and its scans go to a temporary folder."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    QApplication([])
    from magmapper.gui.application import opened_window

    with tempfile.TemporaryDirectory() as folder:
        store = QSettings(str(Path(folder, "settings.ini")), QSettings.Format.IniFormat)
        store.setValue("folder", folder)
        with opened_window(store) as window:
            window.resize(*SIZE)
            yield window


def run_until(condition: Callable[[], object], each: Action = lambda: None, ms: int = 20) -> None:
    loop, timer, deadline = QEventLoop(), QTimer(interval=ms), time.monotonic() + 600
    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: loop.quit() if condition() or time.monotonic() > deadline else each())
    timer.start()
    loop.exec()
    timer.stop()
    if time.monotonic() > deadline:
        raise TimeoutError


def scan_to_the_end(window: "Window", speed: float | None, each: Action = lambda: None, ms: int = 20) -> None:
    window.bench.rig.set_speed(speed)
    window.scan_page.plan.start.click()
    run_until(lambda: not window.bench.scan.is_running, each, ms)
    assert window.bench.scan.status == "complete"


class Driver:
    """Each method gets the window ready, and returns an action that lasts until its result has come."""

    def __init__(self, window: "Window") -> None:
        self._window, self._bench, self._analysis = window, window.bench, window.bench.analysis
        window.show_page("Map")
        self._bench.rig.disconnect_rig()
        run_until(lambda: not self._bench.rig.is_open)
        self._until_idle()
        for entry in list(self._analysis.entries):
            self._analysis.remove(entry)

    @contextmanager
    def signs_of_life(self) -> Iterator[list[float]]:
        """Gathers the times at which the window is responsive, and its foot shows a bar."""
        times, timer = list[float](), QTimer(interval=20)
        timer.timeout.connect(lambda: self._window.foot.bar.isVisible() and times.append(time.perf_counter()))
        timer.start()
        yield times
        timer.stop()

    def examining(self, rig: Path) -> Action:
        page = self._rig_page(rig)
        return self._job(page.doctor.click, lambda: "No problems" in page.diagnoses.text())

    def testing_an_instrument(self, rig: Path) -> Action:
        self._rig_page(rig)
        self._window.show_page("Setup")
        form = self._window.setup_page.findChildren(InstrumentForm)[0]
        return self._job(form.test.click, form.verdict.text)

    def nulling_the_field(self, rig: Path) -> Action:
        page = self._rig_page(rig)

        def null() -> None:
            page.field.null.click()
            run_until(lambda: self._bench.rig.state.coils_on and self._bench.rig.is_free)

        return null

    def calibrating(self, rig: Path, kind: str) -> Action:
        copy = Path(shutil.copy(rig, tempfile.mkdtemp(dir=rig.parent)))  # a calibration is written into it
        card = self._rig_page(copy).calibration

        def calibrate() -> None:
            card.buttons[kind].click()
            run_until(lambda: self._bench.rig.is_free, lambda: card.go_on.isVisible() and card.go_on.click())
            assert card.buttons[kind].text() == "Repeat", card.result.text()

        return calibrate

    def checking_a_plan(self, plan: Path) -> Action:
        return self._job(partial(self._window.open, plan), self._window.scan_page.plan.start.isEnabled)

    def scanning(self, plan: Path) -> Action:
        self.checking_a_plan(plan)()
        return partial(scan_to_the_end, self._window, None)

    def opening(self, path: Path) -> Action:
        """A table is read, and gets the default fit."""
        return partial(self._open, path)

    def checking(self, table: Path) -> Action:
        self._have_data(table)
        self._analysis.findings = None
        return self._job(self._analysis.check, lambda: self._analysis.findings is not None)

    def fitting(self, data: Path, method: str) -> Action:
        self._have_data(data)
        self._window.show_page("Fits")
        card, analysis = self._window.fits_page.fit, self._analysis
        card.method.put(method)
        analysis.last_fit = None
        return self._job(
            card.run.click, lambda: analysis.last_fit and analysis.last_fit.field_map.method == method
        )

    def fitting_the_null(self, scan: Path) -> Action:
        fit, card = self.fitting(scan, "bayes"), self._window.fits_page.fit
        card.method.edited.emit()
        card.field_of.put(("nulling", None))
        return self._job(fit, lambda: self._analysis.last_fit and self._analysis.last_fit.remark)

    def judging(self, map_file: Path) -> Action:
        self._open(map_file)
        page = self._window.readings_page
        return self._job(partial(self._window.show_page, "Readings"), lambda: page.misfit.tables)

    def sampling(self, scan: Path) -> Action:
        self.judging(scan)()
        entry, card = self._analysis.current, self._window.readings_page.reading
        assert entry is not None
        one = entry.field_map.readings.select(np.array([0]))
        return self._job(partial(card.show_reading, one, None, entry.recipe), card.picture.isEnabled)

    def analysing(self, path: Path, kind: str) -> Action:
        self._open(path)
        self._window.show_page("Analyze")
        page = self._window.analyze_page
        page.tabs.setCurrentIndex(list(page.forms).index(kind))
        return self._job(page.run.click, lambda: page.view.result)

    def comparing(self, *map_files: Path) -> Action:
        for path in map_files:
            self._open(path)
        page = self._window.compare_page
        page.align.put(False)
        return self._job(partial(self._window.show_page, "Compare"), lambda: page.comparison)

    def aligning(self, map_file: Path, model: Path) -> Action:
        self._open(map_file)
        self._window.show_page("Compare")
        page = self._window.compare_page
        page.align.put(True)
        return self._job(partial(page.take_model, Recipe((model,))), lambda: page.comparison)

    def exporting(self, map_file: Path, output: Path, **options: Any) -> Action:
        return self._writing(jobs.write_export, map_file, output, options)

    def reporting(self, map_file: Path, output: Path) -> Action:
        return self._writing(jobs.write_page, map_file, output, {"map_path": map_file})

    def picturing(self, map_file: Path, output: Path) -> Action:
        return self._writing(jobs.write_picture, map_file, output, {})

    def saving(self, map_file: Path, output: Path) -> Action:
        return self._writing(jobs.write_map, map_file, output)

    def _writing(self, write: Callable[..., list[str]], map_file: Path, output: Path, *more: Any) -> Action:
        job = partial(write, self._open(map_file), output, *more)
        return self._job(partial(self._bench.writer.write, output, job), output.exists)

    def _job(self, start: Action, has_succeeded: Action) -> Action:
        def run() -> None:
            start()
            self._until_idle()
            assert has_succeeded(), self._window.log.text.toPlainText()[-1000:]

        return run

    def _rig_page(self, rig: Path) -> "RigPage":
        self._window.open(rig)
        self._bench.rig.set_speed(None)
        self._until_idle()
        return self._window.rig_page

    def _have_data(self, table: Path) -> None:
        if not self._analysis.data or self._analysis.data.recipe.path != table:
            self._open(table)

    def _open(self, path: Path) -> FieldMap:
        before = self._analysis.current
        self._window.open(path)
        self._until_idle()
        assert self._analysis.current and self._analysis.current is not before
        return self._analysis.current.field_map

    def _until_idle(self) -> None:
        """The slices on show have then been worked out too."""
        bench, drawn = self._bench, list[None]()
        run_until(lambda: not bench.work.is_busy)
        bench.sampler.request(self, lambda: None, drawn.append)
        run_until(lambda: drawn, ms=2)
