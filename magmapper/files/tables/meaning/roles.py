"""Asking what columns hold when their names do not say."""

from collections.abc import Mapping, Sequence

import numpy as np

from magmapper.files.tables.meaning.references import reference_to
from magmapper.files.tables.options import Question
from magmapper.files.tables.table import Table
from magmapper.physics.labels.names import ANGLES
from magmapper.remedies import Remedy

_AS_NODES = (
    "give each axis as first:last:count, the slowest first: y=-5:5:11,x=0:20:21, or on a sphere "
    "r_mm=20:20:1,theta_deg=10:170:9,phi_deg=0:350:36"
)
_NO_POSITIONS = Question(
    "grid_axes",
    f"it has no positions. If another file holds them, give both. "
    f"If its rows are a grid's nodes, {_AS_NODES}.",
    remedies=(Remedy("place the rows", grid_axes=None),),
    form="x=?:?:?,y=?:?:?,z=?:?:?",
)
_MAYBE_A_GRID = Question(
    "grid_axes",
    "if no column holds a position, give the grid's axes, the slowest first: y=-5:5:11,x=0:20:21. For a "
    "sheet with ticks in its first column and row, give y,x.",
    remedies=(Remedy("place a grid", grid_axes=None),),
    is_optional=True,
)
_BY_KIND = {
    "length": ("x", "y", "z", "r"),
    "angle": ("phi", "polar"),
    "field": ("Bx", "By", "Bz", "Br", "Bphi", "B"),
}


def kind_of(quantity: str) -> str:
    return "angle" if quantity in ANGLES else "field" if "B" in quantity else "length"


def role_questions(table: Table, fitting: Mapping[str, Sequence[int]]) -> list[Question]:
    """`fitting` holds, for each kind of quantity that is lacking, the columns that may hold it."""
    roles = {
        column: [role for kind in fitting if column in fitting[kind] for role in _BY_KIND[kind]]
        for column in sorted({column for columns in fitting.values() for column in columns})
    }
    lacking = " or ".join(
        what for kind, what in (("length", "a position"), ("field", "the field")) if fitting.get(kind)
    )
    text = (
        f"no column is named as {lacking or 'the field'}."
        if any(table.header)
        else f"its {len(table.header)} columns have no names."
    )
    if offered := [role for kind in fitting if fitting[kind] for role in _BY_KIND[kind]]:
        text += f" Say which hold {', '.join(offered)}, or nothing (-)."
    remedies = (Remedy("say what each holds", columns=None),)
    questions = [] if roles or "field" not in fitting else [Question("columns", text, (), remedies)]
    for column, own in roles.items():
        choices = tuple(f"{role}={reference_to(table.header, column)}" for role in (*own, "-"))
        subject = table.header[column] or f"Column {column + 1}"
        questions.append(Question("columns", text, choices, remedies, subject))
    if "length" not in fitting:
        return questions
    if not (places := {*fitting["length"], *fitting["angle"]}):
        return [_NO_POSITIONS, *questions]
    fixed = Question(
        "fixed_mm",
        "if it has under three coordinates, other than r and z, give the others, as in z=0.",
        remedies=(Remedy("say where all the rows lie", fixed_mm=None),),
        is_optional=len(places) - (places == set(roles) and "field" in fitting) >= 3,
    )
    return [*questions, fixed, _MAYBE_A_GRID]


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
