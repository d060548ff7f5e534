"""What is logged beside the field: the probe's name, temperature, a fixed sensor and coil currents.

None of these is needed for a map, so a column in doubt is named as unused and does not stop the reading.
"""

import numpy as np
import pandas as pd

from magmapper.files.tables.limits import MAX_PROBES
from magmapper.files.tables.meaning.cells import Cells
from magmapper.files.tables.table import LARGEST
from magmapper.physics.arrays import Array, Indices
from magmapper.physics.labels.units import parse_unit

REFERENCES = ("ref_Bx", "ref_By", "ref_Bz", "ref_Br", "ref_Bphi", "ref_B")
_STEADY = 0.5
"""A fixed sensor that varies by more than this share of the map's variation may be a model of the map."""


def read_probes(cells: Cells) -> tuple[Indices, tuple[str, ...]]:
    """Each row's index into the names. There are no names if the table has no such column."""
    table, nobody = cells.table, (np.broadcast_to(np.intp(0), len(cells.bad)), ())
    if (column := _only(cells, "probe")) is None:
        return nobody
    texts, numbers = table.texts(column).str.strip(), table.numbers([column])[:, 0]
    is_number = np.abs(numbers) < LARGEST
    texts = texts.where(~is_number, pd.Series(numbers).where(is_number).map("{:.15g}".format))
    texts = texts.groupby(texts.str.casefold()).transform("first")
    names = sorted(set(texts[~cells.bad]) - {""}, key=lambda name: (len(name), name))
    if not 0 < len(names) <= MAX_PROBES or (numbers[is_number] % 1).any():
        table.notes.append(f"{table.label(column)} does not name up to {MAX_PROBES} probes, and is not used.")
        return nobody
    cells.columns.used["probe"] = column
    cells.mark((texts == "").to_numpy(), f"{table.label(column)} is empty.")
    return np.maximum(pd.Index(names).get_indexer(texts), 0), tuple(names)


def read_logged(cells: Cells, t_s: Array | None) -> dict[str, Array]:
    """(n,) each, but for a reference sensor of several axes."""
    columns, logged = cells.columns, {}
    if (temperature := _slow(cells, "T_C", "temperature", t_s)) is not None:
        logged["T_C"] = temperature
    wanted = [one for one in REFERENCES[:-1] if columns.has(one)] or REFERENCES[-1:]
    if axes := [values for one in wanted if (values := _slow(cells, one, "field", t_s)) is not None]:
        logged["reference_uT"] = np.column_stack(axes) if len(axes) > 1 else axes[0]
    for quantity in columns.quantities():
        if quantity.startswith("I_") and (column := _only(cells, quantity)) is not None:
            if cells.table.blank(column).all():
                continue
            if columns.stated_unit(quantity, column, "current") is None:
                cells.table.notes.append(
                    f"{cells.table.label(column)} states no clear unit, and is not used."
                )
                continue
            columns.used[quantity] = column
            columns.settle_unit(quantity, "current", None)
            logged[quantity] = cells.numbers([quantity])[:, 0]
    return logged


def require_fixed_reference(cells: Cells, reference_uT: Array, field_uT: Array) -> None:
    """As a regressor, a column of expected values would take the field itself out of the map."""
    columns = cells.columns
    used = [quantity for quantity in REFERENCES if quantity in columns.used]
    variation = pd.DataFrame(field_uT[~cells.bad]).std().max()
    if np.std(reference_uT, axis=0, ddof=0).max() > _STEADY * variation and not any(
        map(columns.is_chosen, used)
    ):
        labels = ", ".join(cells.table.label(columns.used[quantity]) for quantity in used)
        columns.ask_which(
            f"{labels} may be from a fixed reference sensor, but it varies about as much as the field does.",
            [
                ",".join(f"{quantity}={columns.reference(columns.used[quantity])}" for quantity in used),
                ",".join(f"{quantity}=none" for quantity in REFERENCES if columns.has(quantity)),
            ],
        )
        columns.settle()


def _only(cells: Cells, quantity: str) -> int | None:
    best = cells.columns.best(quantity)
    if len(best) > 1:
        labels = cells.table.either(best)
        cells.table.notes.append(
            f"{quantity} may be {labels}. None is used until one is chosen as its column."
        )
    return best[0] if len(best) == 1 else None


def _slow(cells: Cells, quantity: str, kind: str, t_s: Array | None) -> Array | None:
    """Such quantities are often logged on some rows only, and change little in between."""
    columns, table = cells.columns, cells.table
    if (column := _only(cells, quantity)) is None:
        return None
    unit = columns.stated_unit(quantity, column, kind)
    if (
        unit is None
        and kind == "field"
        and cells.options.field_unit
        and not columns.names[column].is_unit_in_doubt
    ):
        unit = parse_unit(cells.options.field_unit, multiples=True)
    values = table.numbers([column])[:, 0]
    is_known = np.abs(values) < LARGEST
    if unit is None or unit.kind != kind or not is_known.any():
        cause = "states no clear unit" if is_known.any() else "holds no numbers"
        table.notes.append(f"{table.label(column)} {cause}, and is not used.")
        return None
    columns.used[quantity], columns.units[quantity] = column, unit
    if not is_known.all():
        clock = np.arange(len(values)) if t_s is None else t_s
        known = np.flatnonzero(is_known)[np.argsort(clock[is_known], kind="stable")]
        values = np.where(is_known, values, np.interp(clock, clock[known], values[known]))
        table.notes.append(
            f"{table.label(column)} has no number on {table.where(~is_known)}: it is interpolated."
        )
    return values * unit.size * columns.sign(quantity) + unit.zero
