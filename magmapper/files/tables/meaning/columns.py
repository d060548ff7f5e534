"""Deciding which column holds which quantity, and in which unit. What is in doubt becomes a question."""

from collections.abc import Sequence

import numpy as np

from magmapper.errors import InputError
from magmapper.files.tables.meaning.references import NO_COLUMN, chosen_pairs, columns_named, reference_to
from magmapper.files.tables.meaning.roles import kind_of, may_hold_positions, role_questions
from magmapper.files.tables.options import OptionNeeded, Question, ReadOptions, amended
from magmapper.files.tables.table import LARGEST, Table, is_number
from magmapper.physics.labels.headers import parse_header, with_polar_angle
from magmapper.physics.labels.names import Name, parse_name
from magmapper.physics.labels.units import USUAL_UNITS, Unit, frequency_unit, parse_unit
from magmapper.remedies import Remedy

CARTESIAN, CYLINDRICAL = ("x", "y", "z"), ("r", "phi", "z")
_USUAL_ORDER = ("x", "y", "z", "Bx", "By", "Bz", "t")
STRONGEST_uT = 6e7
"""No magnet has held a static field of 50 T."""
_MOST_SPELT_OUT = 5
_FIRST_ROWS = 20
"""Enough to tell a column of numbers from one of labels."""


class Columns:
    """Collects all open questions, so that the user can answer them at once."""

    def __init__(self, table: Table, options: ReadOptions, order: Sequence[str] = _USUAL_ORDER) -> None:
        """`order` holds the quantities that a plain list of columns stands for."""
        self.table, self.options, self._order = table, options, order
        self.names, notes = parse_header(table.header)
        table.notes += notes
        self._early_notes = list(table.notes)
        self.questions: list[Question] = []
        self.used: dict[str, int] = {}
        self.units: dict[str, Unit] = {}
        self._chosen: dict[str, int | None] = {}
        self._roles: dict[str, Name] = {}
        self._unitless: dict[str, list[int]] = {}
        self._dismissed: set[int] = set()
        self._lacking: list[str] = []
        self._too_large: dict[float, str] = {}
        if options.columns:
            for part in options.columns.split(";"):
                self._choose(part)
        elif len(order) == 3 and table.header == [""] * 3:
            self._chosen = dict(zip(order, range(3), strict=True))

    def has(self, quantity: str) -> bool:
        return bool(self.candidates(quantity))

    @property
    def has_positions(self) -> bool:
        return "length" not in self._lacking

    def is_chosen(self, quantity: str) -> bool:
        return quantity in self._chosen

    def quantities(self) -> list[str]:
        """All that have a column."""
        named = [*self._chosen, *(name.quantity for name in self.names if name.quantity)]
        return [quantity for quantity in dict.fromkeys(named) if self.has(quantity)]

    def candidates(self, quantity: str) -> list[int]:
        if quantity in self._chosen:
            return [column for column in [self._chosen[quantity]] if column is not None]
        taken = {*self._chosen.values(), *self._dismissed}
        return [c for c, name in enumerate(self.names) if name.quantity == quantity and c not in taken]

    def best(self, quantity: str) -> list[int]:
        """A plain name wins over one that says more."""
        candidates = self.candidates(quantity)
        return [column for column in candidates if self.names[column].plain] or candidates

    def unknown(self) -> list[int]:
        """The columns of numbers whose names say no quantity, and which no option has given one."""
        rows, taken = (
            range(min(len(self.table.lines), _FIRST_ROWS)),
            {*self._chosen.values(), *self._dismissed},
        )
        return [
            column
            for column, name in enumerate(self.names)
            if name.quantity is None and column not in taken
            if any(is_number(self.table.cell(row, column)) for row in rows)
        ]

    def frame(self, prefix: str) -> list[str]:
        """The three Cartesian, cylindrical or spherical quantities that start with `prefix`."""

        def support(directions: Sequence[str]) -> tuple[int, int]:
            quantities = [prefix + direction for direction in directions[:2]]
            return sum(self._chosen.get(q) is not None for q in quantities), sum(map(self.has, quantities))

        directions = max(CARTESIAN, CYLINDRICAL, key=support)
        tilt = next(filter(self.has, ("polar", "elevation")), None)
        if tilt and prefix != "d" and not self.has("z") and not self.has(f"{prefix}z"):
            spherical = ("r", "polar" if prefix else tilt, "phi")
            if not any(support(CARTESIAN)) and any(self.has(prefix + one) for one in spherical):
                directions = spherical
        return [prefix + direction for direction in directions]

    def find(self, quantity: str) -> int | None:
        """The column of `quantity`, or None with a question."""
        if not (best := self.best(quantity)):
            self.ask_for([quantity])
            return None
        if len(best) > 1:
            choices = [f"{quantity}={self.reference(column)}" for column in best]
            self.ask_which(f"{quantity} may be {self.table.either(best)}.", choices)
            return None
        if quantity != "t" and (
            others := [self.table.label(c) for c in self.candidates(quantity) if c != best[0]]
        ):
            self.table.notes.append(
                f"{quantity} is read from {self.table.label(best[0])}, not {', '.join(others)}."
            )
        self.used[quantity] = best[0]
        return best[0]

    def stated_unit(self, quantity: str, column: int, kind: str) -> Unit | None:
        """By the choice of columns, the column's name or the title."""
        name, role = self.names[column], self._roles.get(quantity, Name())
        unit = role.unit or name.unit
        if unit is None and kind == "field" and (name.quantity is None or quantity in ("B", "sigma")):
            unit = frequency_unit(self.table.header[column])
        unit = unit or (None if name.is_unit_in_doubt else self.table.units.get(kind))
        return None if unit and unit.kind == "field" and unit.size in self._too_large else unit

    def doubt_units(self, quantities: Sequence[str]) -> None:
        """A unit that makes the field impossibly strong counts as not stated, in every column."""
        offered = given_unit(self.options.field_unit, "field") if self.options.field_unit else None
        for quantity in quantities:
            for column in self.best(quantity):
                typical, stated = self._typical(column), self.stated_unit(quantity, column, "field")
                for unit in filter(None, (stated, offered)):
                    if unit.kind != "field" or typical * unit.size <= STRONGEST_uT:
                        break
                    self._too_large[unit.size] = (
                        f"{self.table.label(column)} would reach {typical * unit.size / 1e6:,.0f} T, "
                        "and no static field is that strong. So "
                    )

    def _typical(self, column: int) -> float:
        """A size that a few outliers do not change."""
        values = np.abs(self.table.sample([column]))
        values = values[values < LARGEST]
        return float(np.quantile(values, 0.9, method="lower")) if values.size else 0.0

    def sign(self, quantity: str) -> float:
        return self._roles.get(quantity, Name()).sign * self.names[self.used[quantity]].sign

    def settle_unit(self, quantity: str, kind: str, given: str | None) -> None:
        """Add to `units` that of the column found for `quantity`, or ask for it."""
        if quantity not in self.used:
            return
        column, offered = self.used[quantity], None if given is None else given_unit(given, kind)
        label, stated = self.table.label(column), self.stated_unit(quantity, column, kind)
        offered = None if offered and kind == "field" and offered.size in self._too_large else offered
        if (unit := stated or offered) is None:
            self._unitless.setdefault(kind, []).append(column)
            return
        if unit.kind != kind:
            raise InputError(
                f"{self.table.path}: {label} is in {unit.text}, which is no unit for {quantity}."
            )
        if offered and offered.size != unit.size and not self._roles.get(quantity, Name()).unit:
            raise InputError(
                f"{self.table.path}: the {kind} unit {offered.text} contradicts the one that the file gives "
                f"for {label}.",
                remedies=[
                    self.remedy("overrule the file for this column", f"{quantity}[{given}]={column + 1}")
                ],
            )
        self.units[quantity] = unit

    def remedy(self, purpose: str, choice: str) -> Remedy:
        """With the columns that are already chosen, which it would otherwise replace."""
        return Remedy(purpose, columns=amended(self.options.columns, choice))

    def ask_which(self, text: str, choices: Sequence[str], *, is_optional: bool = False) -> None:
        remedies = [self.remedy("choose", choice) for choice in choices]
        if not 0 < len(choices) <= _MOST_SPELT_OUT:
            remedies = [Remedy("say which", columns=None)]
        self.questions.append(
            Question("columns", text, tuple(choices), tuple(remedies), is_optional=is_optional)
        )

    def fitting(self, kind: str) -> list[int]:
        """The unknown columns that may hold this kind of quantity. Those with such a unit go before all."""
        units = {column: self.names[column].unit for column in self.unknown()}
        bare = [
            c for c in units if not units[c] and (kind == "field" or not frequency_unit(self.table.header[c]))
        ]
        return [column for column, unit in units.items() if unit and unit.kind == kind] or bare

    def ask_for(self, missing: Sequence[str], cause: str = "", *, is_optional: bool = False) -> None:
        """Ask which columns hold these quantities."""
        for quantity in missing:
            fitting = self.fitting(kind_of(quantity))
            text = f"{cause}no column is named as {quantity}."
            if fitting:
                text += f" It may be {self.table.either(fitting)}."
            choices = [f"{quantity}={self.reference(column)}" for column in fitting]
            self.ask_which(
                text, [*choices, f"{quantity}=none"] if is_optional else choices, is_optional=is_optional
            )

    def lack(self, *kinds: str) -> None:
        """No column is known for the positions, or for the field. Each that may be one gets a question."""
        self._lacking += kinds

    def _ask_roles(self) -> None:
        fitting = {kind: self.fitting(kind) for kind in self._lacking}
        places = [*{*fitting.get("length", ()), *fitting.get("angle", ())}]
        if not self.has_positions and not may_hold_positions(self.table, places):
            fitting |= {"length": [], "angle": []}
            self._unitless |= {} if self.options.length_unit else {"length": []}
        self.questions[:0] = role_questions(self.table, fitting)
        for kind in ("length", "field"):
            for column in fitting.get(kind, ()):
                self.expect_unit(kind, column)

    def expect_unit(self, kind: str, column: int) -> None:
        """Of a column that is still to be chosen, so that its unit is asked for in the same round."""
        if not self.stated_unit("", column, kind) and not getattr(self.options, f"{kind}_unit"):
            self._unitless.setdefault(kind, [])

    def settle(self) -> None:
        """Raise the questions that are open."""
        if self._lacking:
            self._ask_roles()
        for kind, columns in self._unitless.items():
            option, largest = f"{kind}_unit", max(map(self._typical, columns), default=0.0)
            usual, cause = USUAL_UNITS[kind], ""
            if kind == "field":
                usual = tuple(one for one in usual if largest * given_unit(one, kind).size <= STRONGEST_uT)
                cause = next(reversed(self._too_large.values()), "")
            elif kind == "angle" and largest <= 2 * np.pi:
                usual = usual[::-1]
            labels = f" for {', '.join(map(self.table.label, columns))}" if columns else ""
            text = f"{cause}no clear {kind} unit is stated{labels}. Is it {', '.join(usual)}?"
            remedies = [Remedy(f"state the {kind} unit", **{option: None})]
            if kind == "time":
                remedies += [Remedy("take time from the rows", time_from_rows=True), self.without_times()]
            self.questions.append(Question(option, text, usual, tuple(remedies)))
        self.questions.sort(key=lambda one: one.is_optional and not one.choices)
        if self.questions:
            notes = self.table.notes if self.has_positions else self._early_notes
            raise OptionNeeded(self.table.path, self.questions, self.table.preview(), notes)

    def without_times(self) -> Remedy:
        return self.remedy("do without times", "t=none")

    def reference(self, column: int) -> str:
        return reference_to(self.table.header, column)

    def _choose(self, text: str) -> None:
        """It overrules what was chosen before, for its quantities and for its columns."""
        pairs, chosen = chosen_pairs(self.table.header, text, self._order), dict[str, int | None]()
        for role, (typed, reference) in zip(
            with_polar_angle([role for role, _ in pairs]), pairs, strict=True
        ):
            name, columns = parse_name(role), columns_named(self.table.header, reference)
            is_dismissed, is_absent = role.lower() in NO_COLUMN, reference.lower() in NO_COLUMN
            if not is_dismissed and (name.quantity is None or name.quantity in chosen):
                raise InputError(
                    f"In the choice of columns, {typed} is {'repeated' if name.quantity else 'no quantity'}. "
                    "Use each of x, y, z, r, phi, polar, Bx, By, Bz, Br, Bphi, B, sigma_Bx (and so on), "
                    "t, date, probe, T_C, ref_Bx (and so on) and I_<coil>_A at most once."
                )
            if not is_absent and (len(columns) != 1 or columns[0] in chosen.values()):
                cause = "names no column" if not columns else "is ambiguous or used twice"
                listing = ", ".join(f"{n} {name}".strip() for n, name in enumerate(self.table.header, 1))
                raise InputError(
                    f"In the choice of columns, {reference} {cause}. {self.table.path} has {listing}."
                )
            if name.quantity is None:
                self._dismissed.update(columns)
            else:
                chosen[name.quantity], self._roles[name.quantity] = None if is_absent else columns[0], name
        taken = {*chosen.values(), *self._dismissed} - {None}
        self._chosen = {quantity: c for quantity, c in self._chosen.items() if c not in taken} | chosen


def given_unit(text: str, kind: str) -> Unit:
    unit = parse_unit(text, multiples=True) or (frequency_unit(text) if len(text.strip()) <= 3 else None)
    if unit is None or unit.kind != kind:
        raise InputError(f"{text} is not a unit of {kind}. Use {', '.join(USUAL_UNITS[kind])}.")
    return unit
