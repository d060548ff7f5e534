"""Whether the window stays quick and small: python -m benchmarks.gui_responsiveness

It drives the real window on the simulated rig. With no display, Qt draws off the screen.
"""

import sys
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

import magpylib
import numpy as np
import psutil
from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QApplication

from benchmarks.gui_driving import SIZE, benchmark_window, run_until, scan_to_the_end
from magmapper.acquire.faults import Stopped
from magmapper.files.tables.writing import write_table
from magmapper.gui.background.rig_messages import Order
from magmapper.gui.background.rig_server import RigServer
from magmapper.gui.state.rig_link import RigJob
from magmapper.maps.slices import QUANTITIES

if TYPE_CHECKING:
    from magmapper.gui.window import Window

HEARTBEAT_MS = 2
PAGE_TURN_MS = 1500
DRAG_S = 3.0
LARGE = 50_000
STOPS = 10
MOUSE_MS = 8
LONG_SCAN = """
name: long
rig: simulated
volume: {size_mm: [160, 160, 160]}
points: {pattern: grid, shape: [20, 10, 10]}
field: {center_uT: [231, 231, 231]}
"""


def stalls(window: "Window") -> None:
    """The paper's recipe trains throughout a 5×5×5 scan, while the pages are turned."""
    analysis, fit, news = window.bench.analysis, window.fits_page.fit, list[object]()
    fit.method.put("pinn")
    fit.recipe.put("paper")
    analysis.trained.connect(news.append)
    fit.run.click()
    run_until(lambda: news)
    beats, pages, turner = [], cycle(["Map", "Fits", "Rig", "Compare", "Scan"]), QTimer(interval=PAGE_TURN_MS)
    turner.timeout.connect(lambda: window.show_page(next(pages)))
    turner.start()
    scan_to_the_end(
        window, 100, lambda: beats.append((time.perf_counter(), time.thread_time())), HEARTBEAT_MS
    )
    turner.stop()
    assert analysis.fitting, "the training ended before the scan"
    analysis.cancel()
    wall, cpu = 1e3 * np.diff(beats, axis=0).T
    print(
        f"Longest stall during a scan with a PINN training: {wall.max():.0f} ms (target 100); "
        f"longest in the window's own CPU time {cpu.max():.0f} ms; {wall.sum() / 1e3:.0f} s, "
        f"{len(news)} redraws of the training"
    )


class Frames(QObject):
    """Counts the different slices that reach the screen."""

    def __init__(self, window: "Window") -> None:
        super().__init__()
        self.count, self._view, self._last = 0, window.map_page.slices.views[2], object()
        self._view.viewport().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint and self._view.sheet is not self._last:
            self.count, self._last = self.count + 1, self._view.sheet
        return False


def dragging(window: "Window", quantity: str, target: int = 30) -> None:
    page = window.map_page
    window.show_page("Map")
    page.look.quantity.choose(quantity)
    page.look.quantity.activated.emit(0)
    view, slider = page.slices.views[2], page.slices.sliders[2].slider
    run_until(lambda: view.sheet and page.slices.bar.title.startswith(QUANTITIES[quantity].name))
    idle: list[None] = []  # as it is by the time that a hand has reached the slider
    window.bench.sampler.request("idle", lambda: None, idle.append)
    run_until(lambda: idle)
    steps, frames = cycle([*range(0, slider.maximum(), 3), *range(slider.maximum(), 0, -3)]), Frames(window)
    began, cpu_began = time.perf_counter(), time.process_time()
    slider.setSliderDown(True)
    run_until(lambda: time.perf_counter() > began + DRAG_S, lambda: slider.setValue(next(steps)), MOUSE_MS)
    slider.setSliderDown(False)
    assert view.sheet is not None
    print(
        "Dragging a {}×{} slice".format(*view.sheet.values.shape),
        f"of {quantity}: {frames.count / (time.perf_counter() - began):.0f} frames a second "
        f"(target {target}); "
        f"{1e3 * (time.process_time() - cpu_began) / frames.count:.0f} ms of CPU for each",
    )


def large_map(window: "Window", folder: Path) -> None:
    """Readings all over a cube beside a magnet, so that the fit needs sources as well as harmonics."""
    rng, path = np.random.default_rng(0), folder / "large.csv"
    points = rng.uniform(-80, 80, (LARGE, 3))
    magnet = magpylib.misc.Dipole((0.02, -0.01, 0.125), moment=(0.1, 0, 0.2))
    write_table(path, points, 1e6 * magnet.getB(points / 1e3) + rng.normal(0, 0.03, points.shape))
    window.open(path)
    run_until(lambda: not window.bench.analysis.opening)
    print(f"A map of {LARGE:,} SIMULATED readings:")
    for quantity in ("uncertainty", "strength"):
        dragging(window, quantity, target=20)
    stopping(window)


def stopping(window: "Window") -> None:
    """F12 can come at any moment of a job, so its delay is the longest stall and then the rig's own."""
    rig, page, beats = window.bench.rig, window.map_page, list[list[tuple[float, float]]]()
    rig.set_speed(1)
    slider, steps = page.slices.sliders[2].slider, cycle(range(0, 320, 3))
    views = cycle([("Map", "3d"), *((name, "three") for name in window.page_names)])

    def turn() -> None:
        name, layout = next(views)
        window.show_page(name)
        page.slices.set_layout(layout)

    def work() -> None:
        if not rig.is_free:
            beats[-1].append((time.perf_counter(), time.thread_time()))
        slider.setValue(next(steps))

    turner, halts = QTimer(interval=PAGE_TURN_MS // 2), []
    turner.timeout.connect(turn)
    turner.start()
    slider.setSliderDown(True)
    for _ in range(STOPS):
        rig.run(RigJob("Waiting", "", Order(_wait_for_stop), halts.append))
        beats.append([])
        began = time.perf_counter()
        run_until(lambda: rig.identities and time.perf_counter() > began + 1, work, HEARTBEAT_MS)  # noqa: B023
        pressed = time.time()
        rig.stop()
        run_until(lambda: rig.is_free, work, HEARTBEAT_MS)
        halts[-1] -= pressed
    turner.stop()
    slider.setSliderDown(False)
    wall, cpu = 1e3 * np.concatenate([np.diff(own, axis=0) for own in beats]).T
    print(
        f"Stop, while slices are dragged and pages turned: the window stalls for at most {wall.max():.0f} ms "
        f"({cpu.max():.0f} ms of its own CPU time), and the rig notices in at most "
        f"{1e3 * max(halts):.0f} ms more, of {STOPS} tries (target: 100 in all)"
    )


def _wait_for_stop(server: RigServer) -> float:
    with suppress(Stopped):
        server.rig.sleep(600)
    return time.time()


def memory(window: "Window", folder: Path) -> None:
    (folder / "long.yaml").write_text(LONG_SCAN, encoding="utf-8")
    window.open(folder / "long.yaml")
    me, samples = psutil.Process(), []

    def sample() -> None:
        try:
            others = sum(child.memory_full_info().uss for child in me.children(recursive=True))
        except psutil.NoSuchProcess:
            return
        samples.append((window.bench.scan.progress.done, me.memory_info().rss / 1e6, others / 1e6))

    scan_to_the_end(window, 500, sample, 500)
    done, own, others = np.array(samples).T
    for name, sizes in (("the window", own), ("the rig's and the fits' processes", others)):
        quarters = [np.median(sizes[(done > low) & (done <= low + 500)]) for low in range(0, 2000, 500)]
        print(
            f"Memory of {name} in each quarter of 2,000 points:",
            *np.round(quarters).astype(int),
            "MB (target: flat)",
        )


def main() -> None:
    with benchmark_window() as window:
        print(
            f"SIMULATED rig; a window of {SIZE[0]}×{SIZE[1]} on Qt's {QApplication.platformName()} platform"
        )
        wanted = sys.argv[1:] or ["drag", "stalls", "memory", "large"]
        scan_to_the_end(window, None)
        run_until(lambda: window.bench.analysis.last_fit)
        for quantity in ("uncertainty", "strength") if "drag" in wanted else ():
            dragging(window, quantity)
        if "stalls" in wanted:
            stalls(window)
            run_until(lambda: window.bench.analysis.last_fit)
        if "memory" in wanted:
            memory(window, window.bench.preferences.folder)
        if "large" in wanted:
            large_map(window, window.bench.preferences.folder)


if __name__ == "__main__":
    main()
