"""Asking how a file is to be read, with a preview of it."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QTableWidget, QTableWidgetItem, QWidget

from magmapper.errors import MagmapperError
from magmapper.files.scan_file import is_scan
from magmapper.files.tables.answers import save_answers
from magmapper.files.tables.options import OptionNeeded, Preview, Question, ReadOptions, load_answers
from magmapper.files.tables.questions import LISTS, answered
from magmapper.gui.background.recipes import Recipe
from magmapper.gui.titles import capitalised, remedy_actions, title_of
from magmapper.gui.widgets.basics import (
    MARGIN,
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
from magmapper.gui.widgets.dialogs import Dialog, ask_to_open, ask_to_save
from magmapper.gui.widgets.fields import Field, OneOf, Switch, Text, whole_number

LABEL_PX = 160
FILE_SEPARATOR = ";"
PREVIEW_ROWS = 4


def _preview_table(preview: Preview) -> QTableWidget:
    rows = [*preview.rows[:PREVIEW_ROWS], *filter(None, [preview.ranges])]
    table = QTableWidget(len(rows), max(map(len, (preview.header, *rows))))
    names = dict(enumerate(preview.header))
    table.setHorizontalHeaderLabels(
        [
            f"{index + 1}: {names.get(index, '').removeprefix(f'column {index + 1}')}"
            for index in range(table.columnCount())
        ]
    )
    (bold := table.font()).setBold(True)
    for line, cells in enumerate(rows):
        for place, cell in enumerate(cells):
            table.setItem(line, place, item := QTableWidgetItem(cell))
            if cells is preview.ranges:
                item.setFont(bold)
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    table.setAlternatingRowColors(True)
    table.setShowGrid(False)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(22)
    table.horizontalHeader().setMinimumSectionSize(84)
    table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    table.resizeColumnsToContents()
    for place in range(table.columnCount()):
        table.setColumnWidth(place, table.columnWidth(place) + MARGIN)
    table.setFixedHeight(22 * len(rows) + 27 + table.horizontalScrollBar().sizeHint().height())
    return table


def _answer_box(question: Question) -> Field:
    if question.choices:
        titles = {
            choice: "nothing" if title in ("-", "none") else title
            for choice, title in question.choice_titles.items()
        }
        return OneOf({None: "Choose…"} | titles)
    if question.gap is True:
        return Switch("Yes")
    option = next(one for one in fields(ReadOptions) if one.name == question.option)
    return Text(hint=question.form or option.metadata["help"])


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
        saved = row(
            Button("Use saved answers…", self._ask_to_load),
            Button("Save these answers…", self._ask_to_save),
            STRETCH,
        )
        self.fill(top, content, saved, confirm=Button("Read", self._confirm, "primary"), grow=content)
        self.resize(760, 620)

    def _ask(self, needed: OptionNeeded, body: QBoxLayout) -> None:
        forms: dict[str, Form] = {}
        for question in needed.questions:
            if question.text not in forms:
                body.addWidget(
                    Paragraph(question.text if question.text[1:2] == " " else capitalised(question.text))
                )
                body.addLayout(forms.setdefault(question.text, Form(LABEL_PX)))
            forms[question.text].add(question.title, field := _answer_box(question))
            self.answers.append((question, field))
            others = [
                one for one in question.remedies if question.option not in one and None not in one.values()
            ]
            if buttons := [Button(*action) for action in remedy_actions(others, self._confirm)]:
                forms[question.text].add("Or", holder(row(*buttons, STRETCH)))

    def _options_form(self, given: dict[str, Any]) -> Form:
        form, for_scan = Form(LABEL_PX), all(map(is_scan, self._recipe.paths))
        asked = {question.option for question, _ in self.answers} - set(LISTS)
        for option in fields(ReadOptions):
            if option.name in asked or (for_scan and not option.metadata["scans"]):
                continue
            value, meaning = given.get(option.name), option.metadata["help"]
            if option.default is False:
                box: Field = Switch("Yes")
            elif choices := option.metadata["choices"]:
                box = OneOf({None: ""} | {one: one for one in choices})
            else:
                box = Text()
            box.put(FILE_SEPARATOR.join(map(str, value)) if isinstance(value, list | tuple) else value)
            self.options[option.name] = box
            meaning = meaning.replace("Repeatable.", f"Put {FILE_SEPARATOR} between several.")
            form.add(title_of(option.name), holder(column(box, Paragraph(meaning, "muted"), gap=1)))
        return form

    def _chosen(self) -> dict[str, Any]:
        typed = {name: field.get() for name, field in self.options.items() if field.get()}
        answers = [
            (question, question.completed(field.get())) for question, field in self.answers if field.get()
        ]
        earlier = {name: value for name, value in self._recipe.reading.items() if name not in self.options}
        chosen = answered(earlier | typed, answers)
        if "calibration" in chosen:
            chosen["calibration"] = [name.strip() for name in chosen["calibration"].split(FILE_SEPARATOR)]
        if "lag" in chosen:
            chosen["lag"] = whole_number(chosen["lag"], "Lag")
        return chosen

    def _confirm(self, remedy: Mapping[str, Any] | None = None) -> None:
        self._read(replace(self._recipe, reading=self._chosen()).mended(remedy or {}))
        self.accept()

    def _ask_to_load(self) -> None:
        def load(path: Path) -> None:
            self._confirm(load_answers(path) | self._chosen())

        ask_to_open(self, "Use saved answers", self._recipe.path.parent, "Saved answers (*.yaml *.yml)", load)

    def _ask_to_save(self) -> None:
        chosen, proposal = self._chosen(), self._recipe.path.with_name("answers.yaml")
        ask_to_save(
            self,
            "Save these answers",
            proposal,
            {".yaml": "Saved answers"},
            lambda path: save_answers(path, chosen),
        )
