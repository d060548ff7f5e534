"""Boxes to type in. `get` gives what was typed as plain data, for the library to judge; None if nothing."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QPlainTextEdit, QWidget

from magmapper.errors import InputError
from magmapper.gui.widgets.basics import Choice, Label, clear, row
from magmapper.physics.arrays import AXES, Vector, as_triple


def _number(text: str) -> int | float | str | None:
    text = text.strip().replace("−", "-")
    for kind in (int, partial(int, base=0), float):  # a bus address is written as 0x20
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := kind(text)):
                return number
    return text or None


def whole_number(typed: Any, title: str) -> int:
    if not isinstance(number := _number(_written(typed)), int):
        raise InputError(f"“{title}” takes a whole number, not {_written(typed)!r}.")
    return number


def _written(value: Any) -> str:
    return "" if value is None else repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


class Field(QWidget):
    edited = Signal()
    """By the user, not by `put`."""

    def get(self) -> Any:
        raise NotImplementedError

    def put(self, value: Any) -> None:
        raise NotImplementedError

    def check(self) -> None:
        """Refuse what is no value of this kind. An empty field passes."""

    def _checked(self, value: Any) -> float:
        if not isinstance(value, int | float):
            found = "is empty" if value is None else f"holds {value!r}"
            raise InputError(f"“{self.accessibleName()}” {found}. Type a plain number, such as 1.5.")
        return value

    def _box(self, hint: str = "") -> QLineEdit:
        box = QLineEdit(placeholderText=hint)
        box.setMinimumWidth(36)
        box.setSizePolicy(box.sizePolicy().Policy.Ignored, box.sizePolicy().Policy.Fixed)
        box.textEdited.connect(self.edited)
        return box


class Text(Field):
    def __init__(self, value: Any = None, hint: str = "") -> None:
        super().__init__()
        self.box = self._box(hint)
        self.setLayout(row(self.box))
        self.put(value)

    def get(self) -> Any:
        return self.box.text().strip() or None

    def put(self, value: Any) -> None:
        self.box.setText(_written(value))
        self.box.setCursorPosition(0)


class Number(Text):
    def get(self) -> Any:
        return _number(self.box.text())

    def number(self) -> float:
        return self._checked(self.get())

    def number_if_any(self) -> float | None:
        return None if self.get() is None else self.number()

    def check(self) -> None:
        self.number_if_any()


class WholeNumber(Number):
    def check(self) -> None:
        if self.get() is not None:
            whole_number(self.get(), self.accessibleName())


class Triple(Field):
    def __init__(self, value: Sequence[float] | None = None, hints: Sequence[str] = AXES) -> None:
        super().__init__()
        self.boxes = [self._box(hint) for hint in hints]
        self.setLayout(row(*self.boxes, gap=4))
        self.put(value)

    def get(self) -> Any:
        numbers = [_number(box.text()) for box in self.boxes]
        return None if numbers == [None] * len(numbers) else numbers

    def put(self, value: Any) -> None:
        for box, number in zip(self.boxes, value or [None] * len(self.boxes), strict=True):
            box.setText(_written(number))
            box.setCursorPosition(0)

    def vector(self) -> Vector:
        return as_triple([self._checked(number) for number in self.get() or [None]])

    def check(self) -> None:
        for number in self.get() or ():
            self._checked(number)


class Pair(Triple):
    def __init__(self, hints: Sequence[str] = ("", "")) -> None:
        super().__init__(hints=hints)


class Currents(Field):
    """A box for each coil."""

    PER_ROW = 3

    def __init__(self, coils: Sequence[str] = (), hint: str = "0") -> None:
        super().__init__()
        self._hint = hint
        self.boxes: dict[str, QLineEdit] = {}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(4)
        self.name_coils(coils)

    def name_coils(self, coils: Sequence[str]) -> None:
        if list(coils) == list(self.boxes):
            return
        clear(self._grid)
        self.boxes = {name: self._box(self._hint) for name in coils}
        longest = max(map(len, coils), default=0)
        per_row = self.PER_ROW if longest <= 2 else 2 if longest <= 5 else 1
        for index, (name, box) in enumerate(self.boxes.items()):
            line, place = divmod(index, per_row)
            self._grid.addWidget(Label(name[:16], "muted"), line, 2 * place)
            self._grid.addWidget(box, line, 2 * place + 1)
        for place in range(self.PER_ROW):
            self._grid.setColumnStretch(2 * place + 1, place < min(per_row, len(coils)))

    def get(self) -> Any:
        return {name: _number(box.text()) for name, box in self.boxes.items() if box.text().strip()}

    def put(self, value: Any) -> None:
        given = value if isinstance(value, Mapping) else dict(zip(self.boxes, value or (), strict=False))
        self.name_coils(list({**self.boxes, **given}))
        for name, box in self.boxes.items():
            box.setText(_written(given.get(name)))

    def check(self) -> None:
        self.amperes()

    def amperes(self) -> dict[str, float]:
        """Of every coil. An empty box is zero."""
        return dict.fromkeys(self.boxes, 0.0) | {name: self._checked(one) for name, one in self.get().items()}


class Switch(Field):
    def __init__(self, text: str, value: bool = False) -> None:
        super().__init__()
        self.box = QCheckBox(text)
        self.box.clicked.connect(self.edited)
        self.setLayout(row(self.box))
        self.put(value)

    def get(self) -> Any:
        return self.box.isChecked() or None

    def put(self, value: Any) -> None:
        self.box.setChecked(bool(value))


class OneOf(Field):
    def __init__(self, titles: Mapping[Any, str]) -> None:
        super().__init__()
        self.box = Choice(titles)
        self.box.activated.connect(self.edited)
        self.setLayout(row(self.box))

    def get(self) -> Any:
        return self.box.value

    def put(self, value: Any) -> None:
        self.box.setCurrentIndex(0)
        self.box.choose(value)


class Notes(Field):
    def __init__(self) -> None:
        super().__init__()
        self.box = QPlainTextEdit(placeholderText="Stored in the scan", tabChangesFocus=True)
        self.box.setFixedHeight(52)
        self.box.textChanged.connect(self.edited)
        self.setLayout(row(self.box))

    def get(self) -> Any:
        return self.box.toPlainText() or None

    def put(self, value: Any) -> None:
        self.blockSignals(True)
        self.box.setPlainText(value or "")
        self.blockSignals(False)


class PointList(Field):
    def __init__(self) -> None:
        super().__init__()
        self.box = QPlainTextEdit(placeholderText="x y z, one point on each line", tabChangesFocus=True)
        self.box.setFixedHeight(96)
        self.box.textChanged.connect(self.edited)
        self.setLayout(row(self.box))

    def get(self) -> Any:
        lines = [re.findall(r"[^\s,;]+", line) for line in self.box.toPlainText().splitlines()]
        return [[_number(word) for word in words] for words in lines if words] or None

    def put(self, value: Any) -> None:
        self.blockSignals(True)
        self.box.setPlainText("\n".join("  ".join(map(_written, point)) for point in value or ()))
        self.blockSignals(False)
