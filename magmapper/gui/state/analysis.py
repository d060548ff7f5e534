"""The readings that are open, what the check found in them, and the maps."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from magmapper.errors import InputError, MagmapperError
from magmapper.files.tables.options import OptionNeeded
from magmapper.fit.checks.checking import check
from magmapper.fit.checks.findings import DataFaultError, Finding
from magmapper.fit.kept_fits import kept_fits
from magmapper.gui.background import jobs
from magmapper.gui.background.channel import Unexpected
from magmapper.gui.background.children import Job
from magmapper.gui.background.recipes import FIT_KEYWORDS, READ_KEYWORDS, Recipe
from magmapper.gui.state.messages import Message, Messages
from magmapper.gui.state.origin import Made, Origin, stamps
from magmapper.gui.state.preferences import Preferences
from magmapper.gui.state.work import Work
from magmapper.gui.titles import Action, remedy_actions
from magmapper.maps.field_map import FieldMap
from magmapper.remedies import Remedy

SEVERITIES = {"fault": ("Fault", "error"), "warning": ("Warning", "warning"), "info": ("Corrected", "info")}
"""The badge and tone of each, gravest first."""


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(SEVERITIES).index(finding.severity))


@dataclass(eq=False)
class Entry:
    title: str
    field_map: FieldMap
    proposal: Path
    """Where its files would go, without a suffix."""
    recipe: Recipe | None = None
    """None where the readings' files are not at hand."""
    remark: str = ""
    file: Path | None = None
    """None only for a live map, or if a fit could not be kept."""
    is_live: bool = False
    origin: Origin = field(default_factory=Origin)
    results: dict[str, Made[Any]] = field(default_factory=dict)
    """The last of each analysis."""

    @property
    def is_at_risk(self) -> bool:
        return self.file is None and not self.is_live

    @property
    def findings(self) -> list[Finding]:
        """A scan is judged once it has ended."""
        stored = () if self.is_live else self.field_map.summary["findings"]
        return gravest_first(map(Finding.from_json, stored))


def _proposal(data: Path, field_map: FieldMap) -> Path:
    return data.with_name(f"{data.stem}-{field_map.method}")


def _origin_of(recipe: Recipe | None) -> Origin:
    return Origin(readings=partial(stamps, recipe.paths if recipe else ()))


class Analysis(QObject):
    changed = Signal()
    maps_changed = Signal()
    scan_opened = Signal(object)
    options_needed = Signal(object, object)
    """With the `Recipe` so far, and the `OptionNeeded` or other error, if there is one."""
    fit_option_wanted = Signal(str)
    trained = Signal(object)
    page_wanted = Signal(str)
    """Only ever as the direct answer to a click or a key."""

    def __init__(self, work: Work, preferences: Preferences, messages: Messages, parent: QObject) -> None:
        super().__init__(parent)
        self._work, self._preferences, self._messages = work, preferences, messages
        self.data: jobs.Dataset | None = None
        self._data_origin = Origin()
        self.recipe: Recipe | None = None
        """That of the last fit of `data`, whether or not it gave a map."""
        self.findings: list[Finding] | None = None
        """None until a fit or a check has looked."""
        self.entries: list[Entry] = []
        self.current: Entry | None = None
        self.last_fit: Entry | None = None
        """Of the files of `data`. It stays until another has been made."""
        self.fit_began_s = 0.0
        self.follows_scan = True
        """Until the user turns to other data, a scan's maps take the screen as they come."""
        self.refusal: Message | None = None
        """Why `data` gave no map, until another map is shown or other files are opened."""
        self._opener, self._fitter = work.new_worker(), work.new_worker()
        self._is_quiet = False

    @property
    def opening(self) -> str:
        """What is being done with files that were opened, if anything."""
        return self._opener.job.title if self._opener.job else ""

    @property
    def fitting(self) -> str:
        """The fit or check that was asked for, while it runs."""
        return self._fitter.job.title if self._fitter.job else ""

    def open(self, recipe: Recipe, *, quietly: bool = False) -> None:
        """Readings are fitted at once. `quietly` is for what the user did not ask for."""
        if self._opener.is_busy:
            self._opener.cancel()
        if not quietly:
            self._messages.clear()
            self.follows_scan = False
        self._is_quiet, self.refusal = quietly, None
        done, failed = partial(self._opened, recipe), partial(self._not_opened, recipe)
        function = partial(jobs.open_files, recipe, self._preferences.fits_folder)
        told = partial(self._hear_opener, _origin_of(recipe))
        self._opener.submit(Job(f"Reading {recipe.name}", function, done, failed, self.changed.emit, told))
        self.changed.emit()

    def open_finished_scan(self, path: Path) -> None:
        if self.follows_scan:
            self.open(Recipe((path,)), quietly=True)

    def ask_for_options(self) -> None:
        self.options_needed.emit(self.recipe, None)

    def fit(self, recipe: Recipe) -> None:
        """Files that have changed since they were read are read again."""
        data = self._idle_data()
        if self._data_origin.change:
            self.open(recipe)
            return
        self.recipe, self.follows_scan = recipe, False
        function = partial(jobs.fit, data, recipe, self._preferences.fits_folder)
        done = partial(self._keep, data, recipe, self._data_origin)
        self._begin(f"Fitting {recipe.fitting.get('method', 'bayes')}", function, done, self.trained.emit)

    def actions_for(self, finding: Finding, recipe: Recipe | None) -> list[Action]:
        """Its remedies, as buttons that make the map again."""
        remedies: list[Mapping[str, Any]] = list(finding.remedies)
        is_accepted = recipe is not None and finding.kind in recipe.fitting.get("accept", ())
        if finding.severity == "fault" and not (is_accepted or any("accept" in one for one in remedies)):
            remedies.append(Remedy("fit it as it is", accept=[finding.kind]))
        return self._actions(remedies, recipe)

    def mend(self, recipe: Recipe, remedy: Mapping[str, Any]) -> None:
        mended, unknown = recipe.mended(remedy), {name for name, value in remedy.items() if value is None}
        if unknown & READ_KEYWORDS:
            self.options_needed.emit(mended, None)
        elif unknown:
            if not (self.data and self.data.recipe.reads_as(mended)):
                self.open(mended)
            self.page_wanted.emit("Fits")
            self.fit_option_wanted.emit(unknown.pop())
        elif self.data and self.data.recipe.reads_as(mended):
            self.fit(mended)
        else:
            self.open(mended)

    def check(self) -> None:
        data = self._idle_data()
        if self._data_origin.change:
            self.open(self.recipe or data.recipe)
            return
        symmetry = (self.recipe or data.recipe).fitting.get("symmetry", ())
        self._begin(
            "Checking", partial(check, data.readings, symmetry=symmetry), partial(self._checked, data), None
        )

    def cancel(self) -> None:
        if job := self._fitter.job or self._opener.job:
            self._work.cancel(job)

    def select(self, entry: Entry | None) -> None:
        """At the user's wish."""
        self.follows_scan = entry is None or entry.is_live
        self._show(entry)

    def add(self, entry: Entry) -> None:
        titles = chain([entry.title], (f"{entry.title} ({number})" for number in count(2)))
        entry.title = next(title for title in titles if all(title != one.title for one in self.entries))
        self.entries.append(entry)
        self._messages.log(f"New map: {entry.title}.")
        self._show(entry)

    def remove(self, entry: Entry) -> None:
        self.entries.remove(entry)
        self._show(next(reversed(self.entries), None) if entry is self.current else self.current)

    def show_live(self, output: Path | None, field_map: FieldMap | None) -> None:
        live = next((entry for entry in self.entries if entry.is_live), None)
        if field_map is None or output is None:
            if live:
                self.remove(live)
            return
        if live:
            live.field_map = field_map
        else:
            live = Entry(f"Live: {output.stem}", field_map, output.with_suffix(""), is_live=True)
            self.entries.append(live)
        self._show(live if self.follows_scan else self.current or live)

    def _show(self, entry: Entry | None) -> None:
        self.current, self.refusal = entry, None
        self.maps_changed.emit()

    def _actions(self, remedies: Iterable[Mapping[str, Any]], recipe: Recipe | None) -> list[Action]:
        usable = [one for one in remedies if set(one) <= READ_KEYWORDS | FIT_KEYWORDS]
        return remedy_actions(usable, partial(self.mend, recipe)) if recipe else []

    def _idle_data(self) -> jobs.Dataset:
        if self.data is None or self.fitting:
            raise InputError(
                "A fit is running. Wait for it, or cancel it." if self.data else "Open some data first."
            )
        return self.data

    def _begin(
        self,
        title: str,
        function: Callable[..., Any],
        done: Callable[[Any], None],
        told: Callable[[Any], None] | None,
    ) -> None:
        self.fit_began_s, self.refusal = time.monotonic(), None
        self._messages.clear()
        failed = partial(self._not_fitted, self.data, self.recipe)
        self._fitter.submit(Job(title, function, done, failed, self.changed.emit, told))
        self.changed.emit()

    def _hear_opener(self, origin: Origin, message: jobs.StoredScan | jobs.Dataset) -> None:
        if isinstance(message, jobs.StoredScan):
            self._is_quiet |= message.facts["status"] != "complete"  # the offer to continue it must stay
            self.scan_opened.emit(message)
            return
        self._preferences.remember(message.recipe.path)
        if self.data is None or self.data.recipe.paths != message.recipe.paths:
            self.last_fit = None
        self.data, self._data_origin, self.recipe, self.findings = message, origin, message.recipe, None
        assert self._opener.job is not None
        self._opener.job.title = f"Fitting {message.recipe.name}"
        told = "\n".join([message.summary, *message.readings.context.notes])
        self._messages.log(told) if self._is_quiet else self._messages.post("info", told)
        self.changed.emit()

    def _opened(self, recipe: Recipe, result: jobs.StoredMap | jobs.Fitted) -> None:
        path = recipe.path
        if isinstance(result, jobs.StoredMap):
            self._preferences.remember(path)
            title, proposal, own = path.name, path.with_suffix(""), result.recipe
            if kept := next(
                (one for one in kept_fits(self._preferences.fits_folder) if one.path == path), None
            ):
                title, proposal = kept.title, _proposal(own.path, result.field_map) if own else proposal
            self.add(Entry(title, result.field_map, proposal, own, file=path, origin=_origin_of(own)))
            self.changed.emit()
        else:
            assert self.data is not None
            self._keep(self.data, self.data.recipe, self._data_origin, result)

    def _not_opened(self, recipe: Recipe, error: MagmapperError) -> None:
        was_read = self.data is not None and self.data.recipe.reads_as(recipe)
        if isinstance(error, OptionNeeded):
            self.options_needed.emit(recipe, error)
        elif self._is_quiet and not isinstance(error, DataFaultError):
            self._messages.log(error.message)
        elif was_read:
            self._refused(self.data, self.recipe, error)
        else:
            actions = self._actions(error.remedies, recipe)
            if recipe.path.is_file() and recipe.path.suffix != ".h5":
                actions.append(("Reading options…", partial(self.options_needed.emit, recipe, error)))
            self._messages.fail(error, actions)
        self.changed.emit()

    def _checked(self, data: jobs.Dataset, findings: list[Finding]) -> None:
        if data is self.data:
            self.findings = findings
        self.changed.emit()

    def _not_fitted(self, data: jobs.Dataset | None, recipe: Recipe | None, error: MagmapperError) -> None:
        self._refused(data, recipe, error)
        self.changed.emit()

    def _refused(self, data: jobs.Dataset | None, recipe: Recipe | None, error: MagmapperError) -> None:
        if isinstance(error, DataFaultError):
            tone, causes = "warning", " ".join(fault.message for fault in error.faults)
            actions = [action for fault in error.faults for action in self.actions_for(fault, recipe)]
        else:
            tone, causes, actions = "error", error.message, self._actions(error.remedies, recipe)
        text = f"No map was made of {recipe.name}.\n{causes}" if recipe else causes
        if is_open := data is self.data:
            self.refusal = Message(tone, text, tuple(actions))
            self.findings = error.faults if isinstance(error, DataFaultError) else self.findings
        if isinstance(error, Unexpected):
            self._messages.fail(error)
        else:
            pages = ("Map", "Fits") if isinstance(error, DataFaultError) else ("Map",)
            self._messages.post(tone, text, actions, shown_on=pages if is_open else ())

    def _keep(self, data: jobs.Dataset, recipe: Recipe, origin: Origin, result: jobs.Fitted) -> None:
        proposal, scan = _proposal(recipe.path, result.field_map), recipe.path.with_suffix("")
        entry = Entry(result.title, result.field_map, proposal, recipe, result.remark, origin=origin)
        if isinstance(result.kept, Path):
            entry.file = result.kept
        else:
            self._messages.post("warning", f"This fit could not be kept, so save it. {result.kept.message}")
        if data is self.data:
            self.findings, self.last_fit = entry.findings, entry
        self.entries = [one for one in self.entries if not (one.is_live and one.proposal == scan)]
        self.add(entry)
        self.changed.emit()
