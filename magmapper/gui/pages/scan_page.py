"""Planning a scan, running it, and watching its map appear."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent

from magmapper.acquire.running.agenda import point_numbers
from magmapper.acquire.wording import duration_text
from magmapper.fit.live_map import MOST_LIVE_READINGS
from magmapper.gui.background.jobs import Course
from magmapper.gui.pages.plan_card import PlanCard
from magmapper.gui.state.bench import Bench
from magmapper.gui.widgets.basics import (
    MARGIN,
    Badge,
    Bar,
    Button,
    Card,
    Label,
    OneLine,
    Page,
    column,
    row,
    shared,
)
from magmapper.gui.widgets.course_view import CourseView
from magmapper.gui.widgets.dialogs import Dialog
from magmapper.gui.widgets.fields import Text
from magmapper.gui.widgets.findings import WarningLine
from magmapper.gui.widgets.panes import EnlargeButton, across, down
from magmapper.gui.widgets.picture_button import PictureButton, caption_of
from magmapper.gui.widgets.point_table import PointTable
from magmapper.gui.widgets.slice_picture import Look, suits_one_scale
from magmapper.gui.widgets.slice_trio import SliceTrio
from magmapper.maps.field_map import FieldMap

REDRAW_MS = 150
STATUSES = {
    "": ("Ready", "plain"),
    "starting": ("Starting", "info"),
    "running": ("Scanning", "info"),
    "paused": ("Paused", "warning"),
    "complete": ("Complete", "good"),
    "incomplete": ("Unfinished", "warning"),
    "stopped": ("Stopped", "warning"),
    "killed": ("Interrupted", "warning"),
    "failed": ("Failed", "error"),
}
_NO_MAP_YET = "The map appears here once the first few points span a volume."


class ScanPage(Page):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench, self._scan = bench, bench.scan
        self._planned: Course | None = None
        self._shows_plan = True
        self.plan = PlanCard(bench)
        self.status, self.name, self.activity = Badge(), OneLine(role="title"), OneLine(role="muted")
        self.bar, self.count = Bar(), Label()
        self.pause = Button("Pause", self._toggle_pause, tip="After this dwell. The coils stay on. F6")
        self.abort = Button("Abort", bench.rig.stop, tip="At once. The points so far are kept.")
        self.carry_on = Button(
            "Continue", self._scan.carry_on, "primary", "Measure what this scan still lacks"
        )
        self.course, self.table = CourseView(), PointTable()
        self.retakes, self.retake = Text(hint="points: 4, 17, 20-25"), Button("Retake", self._retake)
        self.retakes.setFixedWidth(150)
        self.slices, self.map_note = SliceTrio(bench, _NO_MAP_YET), OneLine(role="muted")
        self.simulated, self.warnings = Badge("SIMULATED", "simulated"), WarningLine(bench.analysis)
        self.note = Button("Note…", self._ask_for_note, tip="It is stored in the scan, with its time")
        controls = (self.retakes, self.retake, self.note, self.pause, self.carry_on, self.abort)
        views = shared(row(self.course, self.table, gap=MARGIN), 2, 3)
        picture = PictureButton(bench, self.course, "points", self._caption)
        state = column(self.bar, row(self.activity, self.count, picture, grow=self.activity), gap=4)
        progress = Card().add(
            row(self.status, self.name, *controls, grow=self.name), state, views, grow=views
        )
        self.picture = PictureButton(bench, self.slices.pictures, "live-map", self._caption)
        heading = self.simulated, self.map_note, self.warnings, self.picture, EnlargeButton()
        self._live = Card("Live map", *heading, grow=self.warnings).add(self.slices, grow=self.slices)
        right = down({progress: 245, self._live: 353})
        self.fill(across({self.plan: 350, right: 990}, fixed=[self.plan]))
        self._redraw = QTimer(self, singleShot=True, interval=REDRAW_MS)
        self._redraw.timeout.connect(self._draw)
        self.plan.previewed.connect(self._preview)
        self.plan.edited.connect(self._leave_scan)
        self.course.picked.connect(lambda point: self._pick([point]))
        self.table.picked.connect(self._pick)
        self.retakes.edited.connect(self._refresh)
        self._scan.changed.connect(self._follow_scan)
        bench.preferences.unit_changed.connect(self._draw)
        self._scan.mapped.connect(self._show_map)
        bench.changed.connect(self._refresh)
        bench.analysis.maps_changed.connect(self._show_final_map)
        self._show_map(None)
        self._draw()

    def showEvent(self, event: QShowEvent) -> None:
        self._draw()

    def _caption(self) -> str:
        return caption_of(self.name.text(), simulated=self._scan.is_simulated and not self._shows_plan)

    def _ask_for_note(self) -> None:
        dialog, words = Dialog(self, "A note for this scan"), Text(hint="such as: the door was opened")
        dialog.accepted.connect(lambda: self._scan.note(words.get()) if words.get() else None)
        dialog.fill(words, confirm=Button("Add the note", dialog.accept, "primary"))
        dialog.setMinimumWidth(480)
        dialog.show()
        words.box.setFocus()

    def _toggle_pause(self) -> None:
        self._scan.set_paused(not self._scan.wants_pause)

    def _pick(self, points: list[int]) -> None:
        self.course.selected = points
        self.course.update()
        self.retakes.put(", ".join(map(str, points)))
        self._refresh()

    def _retake(self) -> None:
        self._scan.retake(point_numbers(self.retakes.get()))
        self.table.clearSelection()
        self._pick([])

    def _preview(self, course: Course | None) -> None:
        self._planned = course
        self._draw()

    def _leave_scan(self) -> None:
        if not (self._shows_plan or self._scan.is_running):
            self._shows_plan = True
            self._show_map(None)
            self._draw()

    def _follow_scan(self) -> None:
        self._shows_plan = not self._scan.status
        self._refresh()
        if not self._redraw.isActive():
            self._redraw.start()

    def _show_map(self, field_map: FieldMap | None) -> None:
        self.slices.look = Look(to_scale=field_map is None or suits_one_scale(field_map.volume))
        self.slices.show_map(field_map, has_grown=True)
        self.warnings.show_entries()
        self.simulated.setVisible(bool(field_map and field_map.simulated))
        note = ""
        if field_map:
            summary = field_map.summary
            note = f"|B| from {summary['points']} {'readings' if self._scan.is_sweep else 'points'}"
            if checks := summary.get("held_out"):
                note += f" ({checks['points']} more check it)"
            if field_of := summary.get("field_of"):
                note += f", {field_of}"
            if self._scan.is_running and len(field_map.readings) >= MOST_LIVE_READINGS:
                note += ", as a sample of them all"
            if not summary["covers_whole_volume"]:
                note += "; blank where they do not yet reach"
        self.map_note.setText(note)

    def _show_final_map(self) -> None:
        analysis, fit = self._bench.analysis, self._bench.analysis.last_fit
        is_this_scan = analysis.data is not None and analysis.data.recipe.path == self._scan.output
        if is_this_scan and fit and not (fit.origin.change or self._scan.is_running or self._shows_plan):
            self._show_map(fit.field_map)
            self.warnings.show_entries(fit)
            self._refresh()

    def _refresh(self) -> None:
        scan, is_free, shows_scan = self._scan, self._bench.rig.is_free, not self._shows_plan
        is_mapped = self.slices.field_map or scan.is_running or self._bench.analysis.opening
        self._live.setVisible(bool(shows_scan and is_mapped))
        is_pausing = scan.wants_pause and scan.status == "running"
        self.status.say(
            *(("Pausing", "warning") if is_pausing else STATUSES[scan.status if shows_scan else ""])
        )
        self.name.setText(
            scan.output.name if shows_scan and scan.output and scan.status else "Planned points"
        )
        self.pause.setText("Resume" if scan.is_running and scan.wants_pause else "Pause")
        can_continue = shows_scan and scan.can_continue and not scan.is_running
        self.carry_on.setVisible(can_continue)
        self.pause.setVisible(not can_continue)
        self.carry_on.setEnabled(is_free)
        for button in (self.pause, self.abort, self.note):
            button.setEnabled(scan.is_running)
        self.retakes.setEnabled(shows_scan and scan.can_retake)
        self.retake.setEnabled(self.retakes.isEnabled() and bool(self.retakes.get()))

    def _draw(self) -> None:
        self._refresh()
        if not self.isVisible():
            return
        scan, progress, view = self._scan, self._scan.progress, self.course
        rows = [] if self._shows_plan else scan.rows
        view.course = self._planned if self._shows_plan else scan.course or self._planned
        view.measured = {one.point: (one.position_mm, one.role == "check") for one in rows}
        view.probe_mm, view.swept_mm = scan.probe_mm, [] if self._shows_plan else scan.swept_mm
        view.update()
        self.table.setVisible(not self._shows_plan and (bool(rows) or not scan.is_sweep))
        self.table.follow(rows, view.course.settings if view.course else (), self._bench.preferences.unit)
        if self._shows_plan:
            self.bar.show_share(0.0)
            self.activity.setText("Choose a preset or edit the plan, then press Start scan.")
            self.count.setText("")
            return
        unknown = None if scan.status == "running" else float(scan.status == "complete")
        self.bar.show_share(progress.done / progress.total if progress.total else unknown)
        self.activity.setText(scan.activity or str(scan.output))
        out_of = f" of {progress.total}" if progress.total else ""
        unit, settings = progress.unit, len(view.course.settings) if view.course else 1
        if unit == "points" and settings > 1:
            points = f"{progress.total // settings} points × " if progress.total else ""
            unit = f"readings ({points}{settings} coil settings)"
        parts = [f"{progress.done}{out_of} {unit}"]
        elapsed = duration_text(progress.elapsed_s)
        parts += [f"{elapsed} simulated" if scan.is_simulated else elapsed]
        if scan.is_running and progress.remaining_s is not None:
            parts += [f"{duration_text(progress.remaining_s)} left"]
        self.count.setText("  ·  ".join(parts))
