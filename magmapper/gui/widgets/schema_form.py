"""Forms that are read off a schema, so that each key has a box as soon as the schema has it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args, get_origin

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLayout, QWidget

from drivers.catalogue import bare
from magmapper.errors import InputError
from magmapper.files.yaml_editing import flow_text
from magmapper.files.yaml_file import Document
from magmapper.gui.widgets.basics import (
    MARGIN,
    STRETCH,
    Button,
    Label,
    Paragraph,
    column,
    holder,
    restyle,
    row,
)
from magmapper.gui.widgets.fields import Field, Number, OneOf, Switch, Text, Triple

LABEL_PX = 150
Keys = Sequence[str | int]


class Structured(Text):
    """A list or a mapping, typed as in a YAML file."""

    def get(self) -> Any:
        if not (text := super().get()):
            return None
        with suppress(InputError):
            return Document.parse(f"value: {text}", "").data["value"]
        return text

    def put(self, value: Any) -> None:
        super().put(None if value is None else flow_text(value))


class Flag(Switch):
    """It gives a value only if one was stated, or if that differs from the default."""

    def __init__(self, default: bool) -> None:
        self._default = default
        super().__init__("", default)

    def get(self) -> Any:
        return self.box.isChecked() if self._is_stated or self.box.isChecked() != self._default else None

    def put(self, value: Any) -> None:
        self._is_stated = value is not None
        super().put(self._default if value is None else value)


def box_for(annotation: Any, default: Any) -> Field:
    """An empty box shows its default."""
    annotation, hint = bare(annotation), "" if default in (None, (), "") else flow_text(default)
    if get_origin(annotation) is Literal:
        unset = {None: f"Default ({default})" if hint else "Not stated"}
        return OneOf(unset | {one: str(one) or "None" for one in get_args(annotation)})
    if annotation is bool:
        return Flag(bool(default))
    if annotation in (int, float):
        return Number(hint=hint)
    if annotation is str and str(default).isprintable():
        return Text(hint=str(default or ""))
    if get_origin(annotation) is tuple and [bare(part) for part in get_args(annotation)] == [float] * 3:
        return Triple(hints=[f"{one:g}" for one in default] if default else "xyz")
    return Structured(hint=hint)


def titled(title: str, content: QLayout) -> QLayout:
    """Qt's own form layout misjudges the height of wrapped text beside hidden rows."""
    label = Paragraph(title, "muted")
    label.setFixedWidth(LABEL_PX)
    label.setContentsMargins(0, 6, 0, 0)
    label.setAlignment(Qt.AlignmentFlag.AlignTop)
    return row(label, content, grow=content)


@dataclass(frozen=True)
class Entry:
    title: str
    field: Field
    help: str = ""
    is_usual: bool = True
    """Others are folded away while they are empty."""


class Part(Field):
    """A field that holds others."""

    def reveal(self, keys: Keys) -> list[Field]:
        """Those on the way to the value at `keys`, each of which is then on show."""
        raise NotImplementedError


def found_in(field: Field | None, keys: Keys) -> list[Field]:
    if field is None:
        return []
    return [field, *(field.reveal(keys) if isinstance(field, Part) and keys else [])]


class Entries(Part):
    """A mapping. What it has no box for is kept as it was."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        super().__init__()
        self._entries, self._form, self._given = entries, column(gap=6), dict[str, Any]()
        self._rows: dict[str, QWidget] = {}
        self.fields = {key: entry.field for key, entry in entries.items()}
        self.more = Button("More settings", self._unfold, "quiet")
        for key, entry in entries.items():
            entry.field.setAccessibleName(entry.title)
            entry.field.edited.connect(self.edited)
            explained = [Paragraph(entry.help, "muted")] if entry.help else []
            if isinstance(entry.field, Part):
                heading = [Label(entry.title, "strong")] if entry.title else []
                entry.field.setContentsMargins(MARGIN if heading else 0, 0, 0, 0)
                self._rows[key] = holder(column(*heading, *explained, entry.field, gap=4))
            else:
                self._rows[key] = holder(titled(entry.title, column(entry.field, *explained, gap=1)))
            self._form.addWidget(self._rows[key])
        self.setLayout(column(self._form, row(self.more, STRETCH), gap=0))
        self._fold()

    def get(self) -> Any:
        typed = {key: field.get() for key, field in self.fields.items()}
        was_bare = {
            key: value for key, value in self._given.items() if value in ([], {}) and not typed.get(key)
        }
        return {
            key: value for key, value in (self._given | typed | was_bare).items() if value is not None
        } or None

    def put(self, value: Any) -> None:
        self._given = dict(value or {})
        for key, field in self.fields.items():
            field.put(self._given.get(key))
        self._fold()

    def reveal(self, keys: Keys) -> list[Field]:
        if (field := self.fields.get(str(keys[0]))) is not None:
            self._rows[str(keys[0])].show()
        return found_in(field, keys[1:])

    def _fold(self) -> None:
        shown = {key: entry.is_usual or key in self._given for key, entry in self._entries.items()}
        for key, is_shown in shown.items():
            self._rows[key].setHidden(not is_shown)
        self.more.setVisible(not all(shown.values()))

    def _unfold(self) -> None:
        for one in self._rows.values():
            one.show()
        self.more.hide()


class Several(Part):
    """Any number of one kind, up to `most`: a list, a mapping by name, or with `most` 1 the thing itself."""

    def __init__(
        self, make: Callable[[], Field], noun: str, *, named: bool = False, most: int | None = None
    ) -> None:
        super().__init__()
        self._make, self._noun, self._is_named, self._most = make, noun, named, most
        self.items: list[Field] = []
        self.names: list[Text] = []
        self._blocks = column()
        self.add = Button(f"+ Add {noun}", self._add_new, "quiet")
        self.setLayout(column(self._blocks, row(self.add, STRETCH), gap=0))

    def get(self) -> Any:
        values = [item.get() or {} for item in self.items]
        if self._most == 1:
            return values[0] if values else None
        if not self._is_named:
            return values or None
        names = [name.get() or "" for name in self.names]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f"Two are named {twice}. Give each a name of its own.")
        return dict(zip(names, values, strict=True)) or None

    def put(self, value: Any) -> None:
        for item in list(self.items):
            self._drop(item)
        given = [value] if self._most == 1 and value is not None else value or ()
        for name, one in given.items() if isinstance(given, Mapping) else enumerate(given):
            self._append(name).put(one)

    def reveal(self, keys: Keys) -> list[Field]:
        if self._most == 1:
            return found_in(self.items[0], keys) if self.items else []
        labels = [name.get() or "" for name in self.names] if self._is_named else list(range(len(self.items)))
        if keys[0] not in labels:
            return []
        item = self.items[labels.index(keys[0])]  # type: ignore[arg-type]
        item.setAccessibleName(str(keys[0] + 1 if isinstance(keys[0], int) else keys[0]))
        return found_in(item, keys[1:])

    def name_of(self, item: Field) -> str:
        return str(self.names[self.items.index(item)].get())

    def _add_new(self) -> None:
        taken, word = [name.get() for name in self.names], self._noun.split()[-1]
        self._append(next(f"{word}{n}" for n in range(1, len(taken) + 2) if f"{word}{n}" not in taken)).put(
            None
        )
        self.edited.emit()

    def _append(self, label: str | int) -> Field:
        item, name = self._make(), Text(label)
        remove = Button("Remove", partial(self._remove, item), "quiet")
        if self._is_named:
            name.setAccessibleName("Name")
            block = holder(column(titled("Name", row(name, remove, grow=name)), item, gap=6))
        else:
            block = holder(column(item, row(STRETCH, remove), gap=0))
        block.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        restyle(block, role="inset")
        block.setContentsMargins(*[MARGIN - 2] * 4)
        for field in (item, name):
            field.edited.connect(self.edited)
        self.items.append(item)
        self.names.append(name)
        self._blocks.addWidget(block)
        self.add.setVisible(len(self.items) != self._most)
        return item

    def _remove(self, item: Field) -> None:
        self._drop(item)
        self.edited.emit()

    def _drop(self, item: Field) -> None:
        index = self.items.index(item)
        del self.items[index], self.names[index]
        block = item.parentWidget()
        assert block is not None
        self._blocks.removeWidget(block)
        block.hide()
        block.deleteLater()
        self.add.show()
