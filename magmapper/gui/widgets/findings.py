"""A map's findings, with a button for each remedy. They stand beside the map wherever it is shown."""

from collections.abc import Iterable, Sequence

from PySide6.QtWidgets import QWidget

from magmapper.fit.checks.findings import Finding
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.state.analysis import SEVERITIES, Analysis, Entry, gravest_first
from magmapper.gui.titles import in_words
from magmapper.gui.widgets.basics import Badge, Button, OneLine, row
from magmapper.gui.widgets.dialogs import Notice
from magmapper.gui.widgets.remarks import Remarks

LINE_PX = 28


def add_findings(
    remarks: Remarks, findings: Iterable[Finding], analysis: Analysis, recipe: Recipe | None
) -> None:
    for finding in gravest_first(findings):
        remarks.add(finding.message, *SEVERITIES[finding.severity], analysis.actions_for(finding, recipe))


class WarningLine(QWidget):
    """The gravest warning of some maps, on one line that is always there."""

    def __init__(self, analysis: Analysis) -> None:
        super().__init__()
        self._analysis, self._entries = analysis, list[Entry]()
        self.badge, self.words = Badge(), OneLine()
        self.details = Button("Details and remedies…", self._show_all, "quiet")
        self.setLayout(row(self.badge, self.words, self.details, grow=self.words))
        self.setFixedHeight(LINE_PX)
        self.show_entries()

    def show_entries(self, *entries: Entry | None, beside: Sequence[str] = ()) -> None:
        """A warning is left out if it stands in full in one of the sentences `beside` this line."""
        self._entries = [entry for entry in dict.fromkeys(entries) if entry]
        every = (finding for entry in self._entries for finding in entry.findings)
        grave = gravest_first(finding for finding in every if finding.severity != "info")
        self.details.setVisible(bool(grave))
        grave = [finding for finding in grave if not any(finding.message in text for text in beside)]
        self.badge.setVisible(bool(grave))
        self.words.setText(in_words(grave[0].message) if grave else "")
        if grave:
            badge, tone = SEVERITIES[grave[0].severity]
            self.badge.say(f"{badge}, 1 of {len(grave)}" if len(grave) > 1 else badge, tone)

    def _show_all(self) -> None:
        remarks = Remarks()
        for entry in self._entries:
            remarks.add(entry.title, role="strong")
            add_findings(remarks, entry.findings, self._analysis, entry.recipe)
        Notice(self, "Findings", remarks).show()
