"""A form for every key of a rig file, and for every option of every driver."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from PySide6.QtWidgets import QComboBox

from drivers.catalogue import DriverInfo, Option, bare, describe
from drivers.registry import Kind
from drivers.supply_profiles import PROFILES
from magmapper.acquire.rigs.rig_schema import InstrumentConfig, RigConfig
from magmapper.acquire.rigs.rig_writing import COMMENTS, KINDS
from magmapper.acquire.rigs.verdict import Diagnosis
from magmapper.acquire.starters import starter_part
from magmapper.gui.titles import title_of
from magmapper.gui.widgets.basics import Button, clear, column, row
from magmapper.gui.widgets.fields import Field, OneOf
from magmapper.gui.widgets.remarks import Remarks
from magmapper.gui.widgets.schema_form import (
    Entries,
    Entry,
    Keys,
    Part,
    Several,
    box_for,
    found_in,
    titled,
)

VERDICTS = {"problem": ("Problem", "error"), "note": ("Note", "warning"), "ok": ("OK", "good")}
_USUAL = {"axes", "keep_out", "moves_magnet", "channel", "geometry", "diameter_mm", "sides_mm"}
_USUAL_OPTIONS = {
    "port",
    "socket",
    "address",
    "bus",
    "device",
    "components",
    "speed_mm_s",
    "sweep_speed_mm_s",
    "home",
}
_NOUNS = {
    "other_sensors": "a sensor",
    "reference_sensor": "a reference sensor",
    "supplies": "a supply",
    "coils": "a coil",
    "keep_out": "a keep-out box",
    "geometry": "its geometry",
}
_TITLES = {"min_mm": "From (mm)", "max_mm": "To (mm)", "keep_out": "Keep-out boxes", "dtr": "Raise DTR"}
_HELP = COMMENTS | {
    "keep_out": "Where the probe must never go, in the experiment frame.",
    "origin_mm": "The machine position that is the experiment's (0, 0, 0). Or jog there, and take it.",
    "supply": "The name of one of the supplies above.",
}
_TYPES = {"text": str, "integer": int, "number": float, "switch": bool, "other": Any}

Test = Callable[["InstrumentForm"], None]


def with_titles(text: str) -> str:
    """A sentence about a rig file, with the titles of the boxes in place of its keys."""
    key = r"`?\b([a-z_]+_(?:mm|mm_s|uT|A|V|s))\b`?"
    return re.sub(key, lambda found: f"“{_TITLES.get(found[1], title_of(found[1]))}”", text)


def add_diagnosis(remarks: Remarks, one: Diagnosis) -> None:
    remarks.add(". ".join(filter(None, [f"{one.subject}: {one.text}", one.remedy])), *VERDICTS[one.status])


@cache
def _drivers(kind: Kind) -> dict[str, DriverInfo]:
    return {info.name: info for info in describe(kind)}


class _Suggestions(QComboBox):
    def __init__(self, suggest: Callable[[], list[str]]) -> None:
        super().__init__(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self._suggest = suggest
        self.setCompleter(None)  # type: ignore[arg-type]

    def showPopup(self) -> None:
        typed = self.currentText()
        self.blockSignals(True)
        self.clear()
        self.addItems(self._suggest() or [typed])
        self.setCurrentText(typed)
        self.blockSignals(False)
        super().showPopup()

    def wheelEvent(self, event: Any) -> None:
        event.ignore()


class Suggested(Field):
    """Text, with a list to take it from."""

    def __init__(self, suggest: Callable[[], list[str]]) -> None:
        super().__init__()
        self.box = _Suggestions(suggest)
        self.box.currentTextChanged.connect(self.edited)
        self.setLayout(row(self.box))

    def get(self) -> Any:
        return self.box.currentText().strip() or None

    def put(self, value: Any) -> None:
        self.box.blockSignals(True)
        self.box.setCurrentText("" if value is None else str(value))
        self.box.blockSignals(False)


def _serial_ports() -> list[str]:
    """The names that the system has. None is opened."""
    from serial.tools.list_ports import comports

    return sorted(port.device for port in comports())


def _option_entry(driver: str, option: Option) -> Entry:
    field: Field
    if option.name == "port":
        field = Suggested(_serial_ports)
    elif (driver, option.name) == ("scpi", "model"):
        field = Suggested(lambda: list(PROFILES))
    else:
        field = box_for(Literal[option.choices] if option.choices else _TYPES[option.type], option.default)
    title = _TITLES.get(option.name, title_of(option.name))
    return Entry(title, field, with_titles(option.help), option.required or option.name in _USUAL_OPTIONS)


class InstrumentForm(Part):
    def __init__(self, kind: Kind, model: type[BaseModel], test: Test) -> None:
        super().__init__()
        self._kind: Kind = kind
        self._titles = {name: f"{name}: {info.title}" for name, info in _drivers(kind).items()}
        self.driver, self.verdict, self._options = OneOf(self._titles), Remarks(), column()
        self.test = Button(
            "Test", partial(test, self), tip="Connect to this instrument alone. Nothing moves."
        )
        self.options, self.others = Entries({}), model_entries(model, test, but=("driver", "options"))
        heading = titled("Driver", row(self.driver, self.test, grow=self.driver))
        self.driver.setAccessibleName("Driver")
        self.setLayout(column(heading, self.verdict, self._options, self.others, gap=6))
        self.driver.edited.connect(self._driver_chosen)
        self.others.edited.connect(self.edited)
        self.edited.connect(self.verdict.clear)

    def get(self) -> Any:
        options = {"options": given} if (given := self.options.get()) else {}
        return {"driver": self.driver.get(), **options, **(self.others.get() or {})}

    def put(self, value: Any) -> None:
        others = dict(value or {})
        driver, options = others.pop("driver", next(iter(self._titles))), others.pop("options", None)
        self.driver.box.offer({driver: driver} | self._titles if driver not in self._titles else self._titles)
        self.driver.put(driver)
        self._show_options(options)
        self.others.put(others)
        self.verdict.clear()

    def reveal(self, keys: Keys) -> list[Field]:
        if keys[0] == "driver":
            return [self.driver]
        return found_in(self.options, keys[1:])[1:] if keys[0] == "options" else self.others.reveal(keys)

    def _driver_chosen(self) -> None:
        """Another kind of machine has other coordinates, so a stage starts from its usual ones."""
        usual = starter_part(self._kind, self.driver.get())
        self._show_options(usual.pop("options", None))
        if usual:
            kept = {
                key: value for key, value in (self.others.get() or {}).items() if key in ("axes", "keep_out")
            }
            self.others.put(usual | kept)
        self.edited.emit()

    def _show_options(self, values: Any) -> None:
        info = _drivers(self._kind).get(self.driver.get())
        clear(self._options)
        self.options = Entries(
            {one.name: _option_entry(info.name, one) for one in info.options} if info else {}
        )
        self.options.more.setText("More options of the driver")
        self.options.put(values)
        self.options.edited.connect(self.edited)
        self._options.addWidget(self.options)


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _entry(key: str, model: type[BaseModel], test: Test) -> Entry:
    info = model.model_fields[key]
    annotation = bare(info.annotation)
    default = None if info.is_required() or info.default_factory else info.default
    origin, parts = get_origin(annotation), get_args(annotation)
    inner = bare(parts[1] if origin is dict else parts[0]) if origin in (dict, tuple) else annotation

    def make() -> Field:
        return (
            InstrumentForm(KINDS[key], inner, test)
            if issubclass(inner, InstrumentConfig)
            else model_entries(inner, test)
        )

    noun = _NOUNS.get(key, title_of(key).lower())
    if not _is_model(inner):
        field = box_for(annotation, default)
    elif origin or info.default is None:
        field = Several(make, noun, named=origin is dict, most=None if origin else 1)
    else:
        field = make()
    return Entry(
        _TITLES.get(key, title_of(key)), field, _HELP.get(key, ""), info.is_required() or key in _USUAL
    )


def model_entries(model: type[BaseModel], test: Test, but: tuple[str, ...] = ()) -> Entries:
    entries = {key: _entry(key, model, test) for key in model.model_fields if key not in but}
    return Entries(
        dict(sorted(entries.items(), key=lambda pair: not model.model_fields[pair[0]].is_required()))
    )


def rig_sections(test: Test) -> dict[str, Entries]:
    """By title. Between them they hold every key but the name and the simulation."""
    keys = {
        "Sensors": ["sensor", "other_sensors", "reference_sensor"],
        "Stage": ["stage"],
        "Coils": ["supplies", "coils"],
    }
    placed = {"name", "simulation"}.union(*keys.values())
    keys["More"] = [key for key in RigConfig.model_fields if key not in placed]
    sections = {}
    for title, own in keys.items():
        entries = {key: _entry(key, RigConfig, test) for key in own}
        sections[title] = Entries(
            {key: Entry(one.title, one.field, one.help) for key, one in entries.items()}
        )
    return sections
