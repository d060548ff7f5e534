"""Asking what columns hold when their names do not say. Only what units and numbers bear out is offered."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from magmapper.files.tables.meaning.references import reference_to
from magmapper.files.tables.options import Question
from magmapper.files.tables.table import Table
from magmapper.physics.labels.names import ANGLES
from magmapper.remedies import Remedy

NO_POSITIONS = Question(
    "columns",
    "it has no positions. If another file holds them, give both, to lie side by side.",
    remedies=(Remedy("name their columns all the same", columns=None),),
    is_optional=True,
)
_BY_KIND = {
    "length": ("x", "y", "z", "r"),
    "angle": ("phi", "polar"),
    "field": ("Bx", "By", "Bz", "Br", "Bphi", "B"),
}
_FULLNESS = 0.2
"""The least share of its grid's nodes that a scan visits, as when it keeps to the surface."""


def kind_of(quantity: str) -> str:
    return "angle" if quantity in ANGLES else "field" if "B" in quantity else "length"


def role_questions(table: Table, fitting: Mapping[str, Sequence[int]], *, is_anew: bool) -> list[Question]:
    """`fitting` holds, for each kind of quantity that is lacking, the columns that may hold it."""
    roles = {
        column: [role for kind in fitting if column in fitting[kind] for role in _BY_KIND[kind]]
        for column in sorted({column for columns in fitting.values() for column in columns})
    }
    lacking = " or ".join(
        what for kind, what in (("length", "a position"), ("field", "the field")) if kind in fitting
    )
    text = (
        f"no column is named as {lacking}."
        if any(table.header)
        else f"its {len(table.header)} columns have no names."
    )
    if offered := [role for kind in fitting if fitting[kind] for role in _BY_KIND[kind]]:
        text += f" Say which hold {', '.join(offered)}, or nothing (-)."
    orders = tuple(_usual_orders(table)) if is_anew and not any(table.header) else ()
    remedies = tuple(Remedy("name each in turn, for example", columns=order) for order in orders)
    remedies = remedies or (Remedy("say what each holds", columns=None),)
    questions = [Question("columns", text, orders, remedies)] if orders or not roles else []
    for column, own in roles.items():
        choices = tuple(f"{role}={reference_to(table.header, column)}" for role in (*own, "-"))
        subject = table.header[column] or f"Column {column + 1}"
        questions.append(Question("columns", text, choices, remedies, subject, is_optional=bool(orders)))
    places = {*fitting.get("length", ()), *fitting.get("angle", ())}
    if places and len(places) - (places == set(roles) and "field" in fitting) < 3:
        text = "it has under three coordinates. Unless they are r and z, give the others, as in z=0."
        questions.append(
            Question("fixed_mm", text, (), (Remedy("say where all the rows lie", fixed_mm=None),))
        )
    return questions


def _usual_orders(table: Table) -> Sequence[str]:
    """For a table without names: what its columns may be, if it starts with the nodes of a Cartesian grid."""
    if (width := len(table.header)) not in (4, 6, 7):
        return ()
    values = table.sample(range(width))
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < 8 or (width == 7 and not _is_magnitude(values[:, 3:])):
        return ()
    counts = [len(np.unique(column)) for column in values[:, :3].T]
    is_full = _FULLNESS * math.prod(counts) <= len(table.lines)
    is_grid = is_full and max(counts) <= len(values) / 2 < len(np.unique(values[:, :3], axis=0))
    spans, lowest = np.ptp(values[:, :3], axis=0), values[:, :3].min(axis=0)
    turns = [np.ptp(column) + np.diff(np.unique(column)).max(initial=0) for column in values[:, :3].T]
    may_be_polar = (lowest >= 0).any() and np.isclose(np.c_[[*spans, *turns]], [360, 2 * np.pi], 1e-3).any()
    if not is_grid or may_be_polar:
        return ()
    if width == 4:
        return [f"x,y,z,{one}" for one in ("Bx", "By", "Bz", "B")[: 3 + (values[:, 3].min() >= 0)]]
    return ["x,y,z,Bx,By,Bz" + ",B" * (width == 7)]


def may_hold_positions(table: Table, columns: Sequence[int]) -> bool:
    """Not if they are three components and their magnitude, or at most count a few probes over and over."""
    values = table.sample(columns)
    values = values[np.isfinite(values).all(axis=1)]
    if not len(columns) or not len(values):
        return bool(columns)
    if len(table.header) == len(columns) == 4 and (_is_magnitude(values) or _is_magnitude(values[:, ::-1])):
        return False
    varying = values[:, np.ptp(values, axis=0) > 0]
    counted = np.unique(varying)
    is_count = len(counted) < len(values) / 2 and np.array_equal(counted, np.arange(len(counted)) + 1)
    return varying.shape[1] > 1 or not is_count


def _is_magnitude(values: np.ndarray) -> bool:
    """Whether the last of four columns is that of the others."""
    return bool(np.allclose(np.linalg.norm(values[:, :3], axis=1), values[:, 3], rtol=0.01, atol=0))
