"""The field from a table: any of its components and |B|, with their standard errors."""

import re
from dataclasses import dataclass

import numpy as np

from magmapper.errors import InputError
from magmapper.files.tables.meaning.cells import Cells
from magmapper.files.tables.meaning.columns import STRONGEST_uT
from magmapper.files.tables.table import LARGEST
from magmapper.physics.arrays import Array, Mask
from magmapper.physics.labels.units import folded, frequency_unit

_AGREED = 0.01
"""Of the typical |B|. A magnitude worked out from the components, and rounded, is closer than this."""
_GROSS = 0.1
"""No two probes differ by as much, so a unit or a column is wrong."""
_ROUNDING = 1e-9
"""The largest imaginary part of a static field, as a share of the real part."""


@dataclass(eq=False)
class Field:
    """NaN marks what was not measured."""

    values_uT: Array
    sigma_uT: Array | None = None
    magnitude_uT: Array | None = None
    sigma_magnitude_uT: Array | None = None


class Components:
    """Finds its columns and asks its questions when made. `read` converts the cells once they are settled."""

    def __init__(self, cells: Cells, *, is_axial: bool) -> None:
        self._cells, self._columns = cells, cells.columns
        columns, self.frame = cells.columns, cells.columns.frame("B")
        self._present = [quantity for quantity in self.frame if columns.has(quantity)]
        self._whole = ["Br", "Bz"] if is_axial and "Bphi" not in self._present else self.frame
        """The components that make up |B|."""
        self._is_whole = set(self._whole) <= set(self._present)
        columns.doubt_units(self._present if self._is_whole else [*self._present, "B"])
        for quantity in self._present:
            cells.expect(quantity, "field")
        if columns.has("B") and not self._is_whole:
            cells.expect("B", "field")
        if not self._is_whole:
            self._expect_no_more()
        self._sigmas = expect_sigmas(cells, self._present)

    def read(self) -> Field:
        cells, table = self._cells, self._cells.table
        values = self._in_frame(cells.numbers(self._present, may_be_blank=True))
        self._require_static(values)
        has_gaps = len(self._present) < 3 or bool(np.isnan(values.min()))
        field = Field(values, magnitude_uT=self._magnitude(values))
        for part in (values, field.magnitude_uT):
            if (
                part is not None
                and max(np.fmax.reduce(part, None), -np.fmin.reduce(part, None)) > STRONGEST_uT
            ):
                is_outlier = (np.abs(part) > STRONGEST_uT).reshape(len(part), -1).any(axis=1)
                cells.mark(np.asarray(is_outlier), "no static field is as strong as this row's.")
        if self._sigmas:
            is_blank = np.isnan(values[:, [self.frame.index(quantity) for quantity in self._present]])
            field.sigma_uT = self._in_frame(cells.numbers(self._sigmas, may_be_blank=is_blank))
            field.sigma_uT[np.isnan(values)] = np.nan
        if field.magnitude_uT is not None and "sigma" in self._columns.used:
            is_blank = np.isnan(field.magnitude_uT)
            sigma = cells.numbers(["sigma"], may_be_blank=is_blank[:, None])[:, 0]
            field.sigma_magnitude_uT = np.where(is_blank, np.nan, sigma)
        self.empty: Mask = np.zeros(len(values), bool)
        """The rows without any value of the field. They hold zeros."""
        if has_gaps:
            self._account_for_gaps(field)
        self._note_unused()
        if (is_blank := self.empty & ~cells.bad).any():
            table.notes.append(f"There is no field on {table.where(is_blank)}. Such rows are left out.")
        return field

    def _in_frame(self, present: Array) -> Array:
        if len(self._present) == 3:
            return present
        values = np.full((len(present), 3), np.nan)
        values[:, [self.frame.index(quantity) for quantity in self._present]] = present
        return values

    def _expect_no_more(self) -> None:
        """A component under an odd name must not pass for one that was not measured."""
        columns, table = self._columns, self._cells.table
        lacking = [one for one in self._whole if one not in self._present and not columns.is_chosen(one)]
        units = {column: columns.names[column].unit for column in columns.unknown()}
        fields = [column for column, unit in units.items() if unit and unit.kind == "field"]
        fields = [column for column in fields if not _is_difference(table.label(column))]
        if not self._present and not columns.has("B"):
            if len(fitting := columns.fitting("field")) == 1 and columns.has_positions:
                (column,) = fitting
                text, roles = "may be any one component, or B, the magnitude", [*self.frame, "B"]
                if frequency_unit(table.header[column]):
                    text, roles = "may be the proton's frequency, which gives |B|", ["B"]
                choices = [f"{one}={columns.reference(column)}" for one in roles]
                columns.ask_which(f"{table.label(column)} {text}.", choices)
                columns.expect_unit("field", column)
            else:
                columns.lack("field")
        elif fields and lacking and not any(map(columns.is_chosen, [*self._present, "B"])):
            for quantity in lacking:
                choices = [f"{quantity}={columns.reference(column)}" for column in fields]
                text = f"{quantity} has no column, unless it is {table.either(fields)}."
                columns.ask_which(text, [*choices, f"{quantity}=none"])
        elif lacking and (unitless := [table.label(c) for c, unit in units.items() if not unit]):
            table.notes.append(
                f"No column is named as {', '.join(lacking)}. Not used: {', '.join(unitless)}."
            )

    def _magnitude(self, values: Array) -> Array | None:
        """On the rows whose components do not give it."""
        columns, table = self._columns, self._cells.table
        if not columns.has("B"):
            return None
        if self._is_whole:
            parts = values[:, [self.frame.index(quantity) for quantity in self._whole]]
            strength = np.sqrt(np.einsum("ij,ij->i", parts, parts))
            is_trusted = self._check_against(strength)
            if not is_trusted or (~np.isnan(strength) | table.blank(columns.used["B"])).all():
                return None
        magnitude = self._cells.numbers(["B"], may_be_blank=True)[:, 0]
        if self._is_whole:
            magnitude[~np.isnan(strength)] = np.nan
        if (is_negative := magnitude < 0).any():
            column = columns.used["B"]
            text = f"{table.label(column)} is negative on {table.where(is_negative)}, so it is no magnitude."
            roles = [*(quantity for quantity in self.frame if quantity not in self._present), "-"]
            columns.ask_which(text, [f"{role}={columns.reference(column)}" for role in roles])
            columns.settle()
        return None if np.isnan(magnitude).all() else magnitude

    def _check_against(self, strength: Array) -> bool:
        """Whether the magnitude column bears out the components."""
        columns, table = self._columns, self._cells.table
        column = columns.best("B")[0]
        label, stated = table.label(column), columns.stated_unit("B", column, "field")
        unit = stated or columns.units[self._present[0]]
        logged = table.numbers([column])[:, 0]
        misfit = np.abs(np.where(np.abs(logged) < LARGEST, logged, np.nan) * unit.size - strength)
        if (is_known := ~np.isnan(misfit) & ~self._cells.bad).any():
            misfit /= np.median(strength[is_known]) or 1.0
            if (typical := np.median(misfit[is_known])) > _GROSS:
                text = (
                    f"{label} is not the magnitude of {', '.join(self._whole)}: they differ by {typical:.0%}"
                )
                if stated is None:
                    table.notes.append(f"{text}. It states no unit, and is not used.")
                    return False
                raise InputError(
                    f"{table.path}: {text}. Look for a wrong unit or column.",
                    remedies=[columns.remedy("trust the components", "B=none")],
                )
            is_off = is_known & (
                misfit > _AGREED * np.maximum(1, strength / (np.median(strength[is_known]) or 1))
            )
            if is_off.any():
                where = table.where(is_off)
                table.notes.append(f"{label} is over {_AGREED:.0%} off the components' magnitude on {where}.")
            else:
                table.notes.append(f"{label} agrees with the components, and serves only as that check.")
        columns.used["B"], columns.units["B"] = column, unit
        return True

    def _account_for_gaps(self, field: Field) -> None:
        cells, table, is_missing = self._cells, self._cells.table, np.isnan(field.values_uT)
        self.empty[:] = is_missing.all(axis=1)
        if field.magnitude_uT is not None:
            self.empty &= np.isnan(field.magnitude_uT)
        if self.empty.all():
            cells.mark(self.empty, "the row holds no value of the field.")
        for quantity in self._present:
            if (gaps := is_missing[:, self.frame.index(quantity)] & ~self.empty & ~cells.bad).any():
                label = table.label(self._columns.used[quantity])
                table.notes.append(
                    f"{label} is empty on {table.where(gaps)}, and counts as not measured there."
                )
        field.values_uT[self.empty] = 0.0

    def _require_static(self, values: Array) -> None:
        table = self._cells.table
        for column in self._columns.candidates("imaginary"):
            unit = self._columns.names[column].unit
            largest = np.nan_to_num(np.abs(table.numbers([column]))).max() * (unit.size if unit else 1.0)
            if largest > _ROUNDING * np.nan_to_num(np.abs(values)).max():
                raise InputError(
                    f"{table.path} holds a complex RF field: {table.label(column)} is not zero. "
                    "Only static fields are mapped."
                )

    def _note_unused(self) -> None:
        columns, table = self._columns, self._cells.table
        unused = [
            table.label(column)
            for column in columns.unknown()
            if ((unit := columns.names[column].unit) and unit.kind == "field")
            or _is_difference(table.label(column))
        ]
        unused += [
            table.label(column)
            for quantity in columns.quantities()
            if quantity.startswith(("B", "sigma")) and quantity not in (*columns.used, "B")
            for column in columns.candidates(quantity)
        ]
        if any(map(_is_difference, unused)) and not self._sigmas:
            table.notes.append(
                f"Not used: {', '.join(unused)}. If they are standard errors, choose them as the columns of "
                f"{', '.join(f'sigma_{quantity}' for quantity in self._present or ['B'])}."
            )
        elif unused:
            table.notes.append(f"Not used: {', '.join(unused)}.")


def expect_sigmas(cells: Cells, components: list[str]) -> list[str]:
    """The error's quantity for each component, or none. Plain `sigma` also serves |B|."""
    columns, each = cells.columns, [f"sigma_{quantity}" for quantity in components]
    if not any(map(columns.has, each)):
        each = ["sigma"] * len(each) if columns.has("sigma") else []
    if missing := [quantity for quantity in each if not columns.has(quantity)]:
        columns.ask_for(missing)
    of_magnitude = ["sigma"] if columns.has("B") and columns.has("sigma") else []
    for quantity in dict.fromkeys(each + of_magnitude):
        if quantity not in missing:
            cells.expect(quantity, "field")
    return each


def _is_difference(label: str) -> bool:
    """dBx may be an error bar, a change or a residual."""
    return bool(re.match(r"(d|δ|delta)[ _]?b(?![a-w])[^/]*$", folded(label)))
