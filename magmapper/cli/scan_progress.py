"""A scan's progress on standard error: a bar on a terminal, and a line now and then in a log."""

from contextlib import ExitStack, suppress
from threading import Event
from types import TracebackType
from typing import Self

from rich.progress import BarColumn, TextColumn

from drivers.asking import Question
from magmapper.acquire import events
from magmapper.acquire.plans.preparation import PreparedScan
from magmapper.acquire.scanning import Scan
from magmapper.acquire.wording import duration_text, triple_text
from magmapper.cli.asking import Keyboard
from magmapper.cli.progress_bar import progress_bar
from magmapper.cli.spelling import advised
from magmapper.physics.readings import Readings
from magmapper.progress import on_progress

LOG_LINES = 10


def run_in_terminal(job: Scan) -> tuple[Readings, str]:
    """With its last words. A real rig's questions are put to whoever is at the keyboard."""
    with ScanProgress(job.prepared) as progress:
        readings = job.run(progress.show, None if job.prepared.setup.simulated else progress.ask)
    return readings, progress.last_words


class ScanProgress:
    def __init__(self, prepared: PreparedScan) -> None:
        self.last_words = ""
        where = " on a simulated rig" if prepared.setup.simulated else ""
        self._title, self._logged = f"Scanning {prepared.source.plan.name}{where}", 0
        self._bar = progress_bar(
            BarColumn(bar_width=24), TextColumn("{task.fields[count]}  {task.description}", markup=False)
        )
        self._console = self._bar.console
        self._task = self._bar.add_task("Connecting", total=None, count="")
        self._keyboard = Keyboard()
        self._count = self._heading = ""
        self._muting = ExitStack()

    def __enter__(self) -> Self:
        self._muting.enter_context(on_progress(lambda now: None))  # a fit between rounds needs no second bar
        self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._muting.close()
        with suppress(OSError):
            if self._console.is_terminal:
                self._bar.stop()
            if isinstance(error, KeyboardInterrupt):
                self._console.print(self.last_words or "Stopped before anything was measured.")

    def show(self, event: events.Event) -> None:
        with suppress(OSError):  # the terminal may have gone
            self._show(event)

    def ask(self, question: Question, abort: Event) -> str:
        """The bar is gone meanwhile, or it would draw over what is typed. A line says where the scan is."""
        if not self._console.is_terminal:
            return self._keyboard.ask(question, abort)
        with suppress(OSError):
            self._bar.stop()
            if self._heading:
                self._console.print(f"{self._heading} ({self._count})")
                self._heading = ""
        try:
            return self._keyboard.ask(question, abort)
        finally:
            with suppress(OSError):
                self._bar.start()

    def _show(self, event: events.Event) -> None:
        match event:
            case events.Started(output, progress):
                self._console.print(f"{self._title} into {output}: {_count(progress)}")
                self._logged = progress.done
                self._advance(progress)
            case events.Activity(text):
                self._bar.update(self._task, description=text)
            case events.Heading(step):
                name = "Reference point" if step.role == "reference" else f"Point {step.point}"
                self._heading = f"{name} at {triple_text(step.position_mm)} mm"
                self._bar.update(self._task, description=self._heading)
            case events.Measured(progress=progress):
                self._advance(progress)
            case events.Swept(position_mm=position_mm, progress=progress):
                self._bar.update(self._task, description=f"Sweeping at {triple_text(position_mm.round())} mm")
                self._advance(progress)
            case events.Note(text):
                self._console.print(f"Note: {text}")
            case events.Finished(text=text, remedies=remedies):
                self.last_words = advised(text, remedies)

    def _advance(self, progress: events.Progress) -> None:
        self._count = _count(progress)
        self._bar.update(self._task, completed=progress.done, total=progress.total, count=self._count)
        every = -(-progress.total // LOG_LINES) if progress.total else LOG_LINES
        if not self._console.is_terminal and progress.done // every > self._logged // every:
            self._logged = progress.done
            self._console.print(_count(progress))


def _count(progress: events.Progress) -> str:
    if progress.remaining_s is None:
        return f"{progress.done} {progress.unit} so far"
    unit = " s swept" if progress.unit == "s" else ""
    return f"{progress.done}/{progress.total}{unit}, {duration_text(progress.remaining_s)} left"
