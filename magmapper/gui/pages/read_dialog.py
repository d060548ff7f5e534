"""Asking how a file is to be read, with a preview of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QTableWidget, QTableWidgetItem, QWidget

from magmapper.errors import MagmapperError
from magmapper.files.scan_file import is_scan
from magmapper.files.tables.options import OptionNeeded, Preview, Question, ReadOptions
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.titles import capitalised, remedy_actions, title_of
from magmapper.gui.widgets.basics import (
    STRETCH,
    Button,
    Form,
    Label,
    OneLine,
    Paragraph,
    column,
    holder,
    row,
    scrolling,
)
from magmapper.gui.widgets.dialogs import Dialog
from magmapper.gui.widgets.fields import Field, OneOf, Switch, Text, whole_number

LABEL_PX = 160
FILE_SEPARATOR = ";"
JOINED = ("columns", "fixed_mm")
"""Options that are lists, to which each answer adds."""


def _preview_table(preview: Preview) -> QTableWidget:
    table = QTableWidget(len(preview.rows), max(map(len, (preview.header, *preview.rows))))
    names = dict(enumerate(preview.header))
    table.setHorizontalHeaderLabels(
        [f"{index + 1}: {names.get(index, '')}" for index in range(table.columnCount())]
    )
    for line, cells in enumerate(preview.rows):
        for place, cell in enumerate(cells):
            table.setItem(line, place, QTableWidgetItem(cell))
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    table.setAlternatingRowColors(True)
    table.setShowGrid(False)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(22)
    table.horizontalHeader().setMinimumSectionSize(84)
    table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    table.resizeColumnsToContents()
    table.setFixedHeight(22 * min(len(preview.rows), 5) + 27)
    return table


def _with_magnitude(questions: Sequence[Question]) -> Iterator[Question]:
    """A column that is no component may be |B|."""
    for question in questions:
        yield question
        if question.option == "columns" and question.choices and question.choices[0].startswith("Bz="):
            yield replace(question, choices=tuple(f"B={one.partition('=')[2]}" for one in question.choices))


def _answer_box(question: Question) -> Field:
    if question.choices:
        is_field = question.option == "columns" and question.choices[0].startswith("B")
        return OneOf(
            {None: "Choose, if it was measured…" if is_field else "Choose…"}
            | {choice: choice for choice in question.choices}
        )
    option = next(one for one in fields(ReadOptions) if one.name == question.option)
    return Switch("Yes") if option.default is False else Text(hint=option.metadata["help"])


class ReadDialog(Dialog):
    """No answer is chosen beforehand: a unit is never guessed."""

    def __init__(
        self,
        parent: QWidget,
        recipe: Recipe,
        error: MagmapperError | None,
        read: Callable[[Recipe], None],
    ) -> None:
        super().__init__(parent, "How is this file to be read?")
        self._recipe, self._read = recipe, read
        self.answers: list[tuple[Question, Field]] = []
        self.options: dict[str, Field] = {}
        top, body = column(OneLine(recipe.name, "title")), column(gap=10)
        if recipe.paths[1:]:
            body.addWidget(Paragraph(f"In this order: {', '.join(path.name for path in recipe.paths)}"))
        self.preview = None
        if isinstance(error, OptionNeeded):
            if error.preview.rows:
                self.preview = _preview_table(error.preview)
                top.addWidget(self.preview)
            self._ask(error, body)
        elif error:
            body.addWidget(Paragraph(error.message, "error"))
        body.addWidget(Label("Other options" if self.answers else "Options", "strong"))
        body.addLayout(self._options_form(dict(recipe.reading)))
        content = scrolling(column(body, STRETCH))
        self.fill(top, content, confirm=Button("Read", self._confirm, "primary"), grow=content)
        self.resize(760, 620)

    def _ask(self, needed: OptionNeeded, body: QBoxLayout) -> None:
        forms: dict[str, Form] = {}
        for question in _with_magnitude(needed.questions):
            if question.text not in forms:
                body.addWidget(
                    Paragraph(question.text if question.text[1:2] == " " else capitalised(question.text))
                )
                body.addLayout(forms.setdefault(question.text, Form(LABEL_PX)))
            title, field = title_of(question.option), _answer_box(question)
            if question.option in JOINED and question.choices:
                subject = question.choices[0].partition("=")[0]
                subject = "|B|" if subject == "B" else subject
                title = f"Column of {subject}" if question.option == "columns" else f"{subject} (mm)"
            forms[question.text].add(title, field)
            self.answers.append((question, field))
            others = [
                one for one in question.remedies if question.option not in one and None not in one.values()
            ]
            if buttons := [Button(*action) for action in remedy_actions(others, self._confirm)]:
                forms[question.text].add("Or", holder(row(*buttons, STRETCH)))

    def _options_form(self, given: dict[str, Any]) -> Form:
        form, for_scan = Form(LABEL_PX), all(map(is_scan, self._recipe.paths))
        asked = {question.option for question, _ in self.answers} - set(JOINED)
        for option in fields(ReadOptions):
            if option.name in asked or (for_scan and not option.metadata["scans"]):
                continue
            value, meaning = given.get(option.name), option.metadata["help"]
            if option.default is False:
                self.options[option.name] = Switch(meaning, bool(value))
                form.add(title_of(option.name), self.options[option.name])
                continue
            self.options[option.name] = Text(
                FILE_SEPARATOR.join(map(str, value)) if isinstance(value, list | tuple) else value
            )
            meaning = meaning.replace("Repeatable.", f"Put {FILE_SEPARATOR} between several.")
            form.add(
                title_of(option.name),
                holder(column(self.options[option.name], Paragraph(meaning, "muted"), gap=1)),
            )
        return form

    def _confirm(self, remedy: Mapping[str, Any] | None = None) -> None:
        chosen = {name: field.get() for name, field in self.options.items() if field.get()}
        for question, field in self.answers:
            if (answer := field.get()) is not None:
                earlier = (
                    [chosen[question.option]]
                    if question.option in JOINED and question.option in chosen
                    else []
                )
                chosen[question.option] = ",".join([*earlier, answer]) if earlier else answer
        if "calibration" in chosen:
            chosen["calibration"] = [name.strip() for name in chosen["calibration"].split(FILE_SEPARATOR)]
        if "lag" in chosen:
            chosen["lag"] = whole_number(chosen["lag"], "Lag")
        self._read(replace(self._recipe, reading=chosen).mended(remedy or {}))
        self.accept()
