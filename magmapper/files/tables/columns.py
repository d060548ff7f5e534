"""Deciding which column holds which quantity, and in which unit. What is in doubt becomes a question."""

import re
from collections.abc import Sequence

from magmapper.errors import InputError
from magmapper.files.tables.names import parse_name
from magmapper.files.tables.options import OptionNeeded, Question, ReadOptions, flag
from magmapper.files.tables.table import Table
from magmapper.files.tables.units import USUAL_UNITS, Unit, folded, parse_unit

CARTESIAN, CYLINDRICAL = ("x", "y", "z"), ("r", "phi", "z")
_NO_COLUMN = ("none", "-", "_", "")
_USUAL_ORDER = ("x", "y", "z", "Bx", "By", "Bz", "t")


class Columns:
    """Collects all open questions, so that the user can answer them at once."""

    def __init__(self, table: Table, options: ReadOptions, order: Sequence[str] = _USUAL_ORDER) -> None:
        """`order` holds the quantities that a plain list of columns stands for."""
        self.table, self.options = table, options
        self.questions: list[Question] = []
        self.used: dict[str, int] = {}
        self._names = [parse_name(name) for name in table.header]
        self._chosen: dict[str, int | None] = {}
        self._chosen_units: dict[str, Unit] = {}
        self._unitless: dict[str, list[str]] = {}
        self._missing: list[str] = []
        if options.columns:
            self._choose(options.columns, order)
        elif len(order) == 3 and table.header == [""] * 3:
            self._chosen = dict(zip(order, range(3), strict=True))

    def has(self, quantity: str) -> bool:
        return bool(self._candidates(quantity))

    def is_chosen(self, quantity: str) -> bool:
        return quantity in self._chosen

    def frame(self, prefix: str) -> list[str]:
        """The three Cartesian or cylindrical quantities that start with `prefix`, whichever the table has."""

        def support(directions: Sequence[str]) -> tuple[int, int]:
            quantities = [prefix + direction for direction in directions[:2]]
            return sum(self._chosen.get(q) is not None for q in quantities), sum(map(self.has, quantities))

        return [prefix + direction for direction in max(CARTESIAN, CYLINDRICAL, key=support)]

    def find(self, quantity: str) -> int | None:
        """The column of `quantity`, or None with a question."""
        candidates = self._candidates(quantity)
        best = [column for column in candidates if self._names[column].plain] or candidates
        if not best:
            self._missing.append(quantity)
            return None
        if len(best) > 1:
            choices = tuple(f"{quantity}={self._reference(column)}" for column in best)
            names = " or ".join(map(self.table.label, best))
            self.ask(
                "columns", f"{quantity} may be {names}. Choose, as in --columns '{choices[0]}'.", choices
            )
            return None
        if others := [self.table.label(c) for c in candidates if c != best[0] and quantity != "t"]:
            choice = f"{self.table.label(best[0])}, not {', '.join(others)}"
            self.table.notes.append(f"{quantity} is read from {choice}. --columns changes that.")
        self.used[quantity] = best[0]
        return best[0]

    def unit_size(self, quantity: str, kind: str) -> float:
        """Of the column found for `quantity`; 1 with a question if nothing states it."""
        if quantity not in self.used:
            return 1.0
        column, option = self.used[quantity], f"{kind}_unit"
        label, given = self.table.label(column), self._given_unit(option, kind)
        stated = self._names[column].unit or self.table.units.get(kind)
        unit = self._chosen_units.get(quantity) or stated or given
        if unit is None:
            self._unitless.setdefault(kind, []).append(label)
            return 1.0
        if unit.kind != kind:
            raise InputError(
                f"{self.table.path}: {label} is in {unit.text}, which is no unit for {quantity}."
            )
        if unit is stated and given and given.size != unit.size:
            raise InputError(
                f"{self.table.path}: {flag(option)} {given.text} contradicts the unit that the file gives "
                f"for {label}. If the file is wrong, say so for each column: "
                f"--columns '{quantity}[{given.text}]={column + 1}'."
            )
        return unit.size

    def ask(self, option: str, text: str, choices: tuple[str, ...] = ()) -> None:
        self.questions.append(Question(option, text, choices))

    def settle(self) -> None:
        """Raise the questions that are open."""
        if self._missing:
            self._ask_for_missing()
        for kind, labels in self._unitless.items():
            text = f"no clear {kind} unit is stated for {', '.join(labels)}. Give {flag(kind + '_unit')}"
            text += f" ({', '.join(USUAL_UNITS[kind])})"
            text += ", or --time-from-rows, or --columns t=none." if kind == "time" else "."
            self.ask(f"{kind}_unit", text, USUAL_UNITS[kind])
        if self.questions:
            raise OptionNeeded(self.table.path, self.questions, self.table.preview(), self.table.notes)

    def _ask_for_missing(self) -> None:
        header, missing = self.table.header, self._missing
        free = [column for column in range(len(header)) if column not in self.used.values()]
        example = ",".join(f"{quantity}=NAME" for quantity in missing[:3])
        if not any(header):
            example = f"{','.join(missing)}, naming each column in turn and writing - for one to skip"
        what = "no positions: " if missing[:3] == list(CARTESIAN) else ""
        found = f"The columns are {', '.join(header)}" if any(header) else "The columns have no names"
        text = f"{what}no column is named as {', '.join(missing)}. {found}. "
        text += f"If they are there, say which they are, as in --columns {example}."
        for quantity in missing:
            self.ask("columns", text, tuple(f"{quantity}={self._reference(column)}" for column in free))

    def _candidates(self, quantity: str) -> list[int]:
        if quantity in self._chosen:
            return [column for column in [self._chosen[quantity]] if column is not None]
        taken = self._chosen.values()
        return [c for c, name in enumerate(self._names) if name.quantity == quantity and c not in taken]

    def _given_unit(self, option: str, kind: str) -> Unit | None:
        if (text := getattr(self.options, option)) is None:
            return None
        if (unit := parse_unit(text, multiples=True)) is None or unit.kind != kind:
            raise InputError(
                f"{flag(option)} {text} is not a unit of {kind}. Use {', '.join(USUAL_UNITS[kind])}."
            )
        return unit

    def _reference(self, column: int) -> str:
        name = self.table.header[column]
        return (
            name if self._named(name) == [column] and not re.search(r"[,=']|^\d*$", name) else str(column + 1)
        )

    def _named(self, reference: str) -> list[int]:
        """Columns by number, by name, or by name less its unit."""
        if reference.isdecimal() and len(reference) < 9:
            return [int(reference) - 1] * (0 < int(reference) <= len(self.table.header))
        wanted, names = (
            folded(reference).replace(" ", ""),
            [folded(n).replace(" ", "") for n in self.table.header],
        )
        return [c for c, name in enumerate(names) if name == wanted] or [
            c
            for c, name in enumerate(names)
            if name.startswith(wanted) and parse_unit(name[len(wanted) :].strip("()[]_/"))
        ]

    def _choose(self, text: str, order: Sequence[str]) -> None:
        items = [item.strip() for item in re.split(r",(?![^()\[\]]*[)\]])", text)]
        if "=" in text:
            pairs = [
                (item.partition("=")[0].strip(), item.partition("=")[2].strip()) for item in items if item
            ]
        elif (
            len(items) <= len(order)
            and all(item and self._named(item) for item in items)
            and len(items) in (3, 6, 7)
        ):
            pairs = list(zip(order, items, strict=False))
        else:
            pairs = [(item, str(n)) for n, item in enumerate(items, 1) if item.lower() not in _NO_COLUMN]
        for role, reference in pairs:
            name, columns = parse_name(role), self._named(reference)
            if name.quantity is None or name.quantity in self._chosen:
                raise InputError(
                    f"--columns: {role} is {'repeated' if name.quantity else 'no quantity'}. Use each of "
                    "x, y, z, r, phi, Bx, By, Bz, Br, Bphi, sigma_Bx, sigma_By, sigma_Bz, sigma_B, t and "
                    "date at most once."
                )
            if reference.lower() in _NO_COLUMN:
                self._chosen[name.quantity] = None
                continue
            if len(columns) != 1 or columns[0] in self._chosen.values():
                cause = "names no column" if not columns else "is ambiguous or used twice"
                listing = ", ".join(f"{n} {name}".strip() for n, name in enumerate(self.table.header, 1))
                raise InputError(f"--columns: {reference} {cause}. {self.table.path} has {listing}.")
            self._chosen[name.quantity] = columns[0]
            if name.unit:
                self._chosen_units[name.quantity] = name.unit
