"""What every result of an analysis shares: a JSON form, and titled tables that any front can show."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from html import escape
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from magmapper.errors import InputError
from magmapper.physics.arrays import Array
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.units import Unit, field_unit, vector_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

_NOTE_WIDTH = 100
_MOST_MARKED = 20
NOT_IN_JSON = {"json": False}
"""The metadata of a result's field that is no JSON value, such as a map."""


@dataclass(frozen=True)
class Table:
    """Plain text, which may hold users' names for things. The first cell of each row is its label."""

    title: str
    columns: Sequence[str]
    """Headings, with units: one for each cell of a row."""
    rows: Sequence[Sequence[str]]
    note: str = ""
    """The convention and the region, to show below."""

    def lines(self) -> list[str]:
        """In aligned columns, for a terminal."""
        shown = [self.columns, *self.rows] if any(self.columns) else self.rows
        widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
        body = [
            "  ".join(["", label.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
            for label, *rest in shown
        ]
        return [self.title, *body, *textwrap.wrap(self.note, _NOTE_WIDTH)]

    def _repr_html_(self) -> str:
        def line(tag: str, texts: Sequence[str]) -> str:
            return f"<tr>{''.join(_element(tag, text) for text in texts)}</tr>"

        head = line("th", self.columns) if any(self.columns) else ""
        body = "".join(line("td", row) for row in self.rows)
        note = _element("small", self.note)
        return f"<p>{_element('b', self.title)}</p><table>{head}{body}</table><p>{note}</p>"


@dataclass(frozen=True, eq=False)
class Curve:
    """What to plot: some series against one coordinate."""

    title: str
    x_label: str
    x: np.ndarray
    y_label: str
    series: Mapping[str, tuple[Array, Array | None]]
    """By name: values in the label's unit, and their standard errors if known."""
    is_logarithmic: bool = False

    def plot(self, axes: "Axes") -> None:
        """Each series within a band of one standard error."""
        for name, (values, std) in self.series.items():
            (line,) = axes.plot(self.x, values, label=name, marker="o" if len(values) < _MOST_MARKED else "")
            if std is not None:
                axes.fill_between(
                    self.x, values - std, values + std, color=line.get_color(), alpha=0.25, lw=0
                )
        if self.is_logarithmic and all((values > 0).all() for values, _ in self.series.values()):
            axes.set_yscale("log")
        axes.locator_params(axis="x", integer=self.x.dtype.kind == "i")
        axes.set(xlabel=self.x_label, ylabel=self.y_label, title=self.title)
        axes.legend(fontsize=8, framealpha=0.7, handlelength=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(ABC):
    """Each field is a JSON key. One whose name starts with `std_` is a standard error, or None if unknown."""

    simulated: bool = False
    warnings: tuple[str, ...] = ()
    """What needs doing, most important first. A front must show them beside the headline."""

    def headline(self, unit: str | None = None) -> Table:
        """The few numbers that were asked for. By default the first of `tables`."""
        return self.tables(unit)[0]

    def details(self, unit: str | None = None) -> list[Table]:
        """The tables other than the headline, which a front folds away."""
        headline = self.headline(unit)
        return [table for table in self.tables(unit) if table != headline]

    @abstractmethod
    def tables(self, unit: str | None = None) -> list[Table]:
        """Fields are in `unit`, such as "gauss" or "mT", or else in one that suits their size."""

    def curves(self, unit: str | None = None) -> list[Curve]:
        """What is better seen than read, if anything."""
        return []

    def to_json(self) -> dict[str, Any]:
        """JSON values, in the units that the keys name. What is not finite is None."""
        return as_json(self)

    def to_dataframe(self) -> "DataFrame":
        """A row with `value` and `std` for each number, and for each entry of a list of numbers."""
        from pandas import DataFrame

        rows: dict[str, Array] = {}
        for name, value in vars(self).items():
            if f"std_{name}" in vars(self) and np.ndim(value) <= 1 and np.asarray(value).dtype.kind == "f":
                labels = [f"{name}[{at}]" for at in range(np.size(value))] if np.ndim(value) else [name]
                errors = np.broadcast_to(np.array(vars(self)[f"std_{name}"], dtype=float), len(labels))
                rows |= dict(zip(labels, np.c_[np.ravel(value), errors], strict=True))
        return DataFrame.from_dict(rows, orient="index", columns=["value", "std"])

    def lines(self, unit: str | None = None, *, verbose: bool = True) -> list[str]:
        """The headline, the warnings and, if `verbose`, the details, as the command line prints them."""
        blocks = [["From SIMULATED data."]] if self.simulated else []
        blocks.append(self.headline(unit).lines())
        if self.warnings:
            blocks.append([f"Warning: {warning}" for warning in self.warnings])
        if verbose:
            blocks += [table.lines() for table in self.details(unit)]
        return [line for block in blocks for line in ["", *block]][1:]

    def plot(self, axes: "Axes | Sequence[Axes] | None" = None, unit: str | None = None) -> "Figure":
        """Draw the curves, one in each of Matplotlib's `axes` as far as those go, or all in a new figure."""
        from magmapper.report.notebook import panels_of

        if not (curves := self.curves(unit)):
            raise InputError("This result has nothing to plot. Print it to see its numbers.")
        panels = panels_of(axes, len(curves))
        for curve, panel in zip(curves, panels, strict=False):
            curve.plot(panel)
            if self.simulated:
                panel.text(0.02, 0.03, "SIMULATED", transform=panel.transAxes, color="red", size=8)
        return panels[0].figure.figure

    def __str__(self) -> str:
        return "\n".join(self.lines(verbose=False))

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        parts = [_element("p", "From SIMULATED data.")] if self.simulated else []
        parts.append(self.headline()._repr_html_())
        parts += [_element("p", f"Warning: {warning}") for warning in self.warnings]
        if details := "".join(table._repr_html_() for table in self.details()):
            parts.append(f"<details><summary>Details</summary>{details}</details>")
        return "".join(parts)


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


PLAIN = Unit("", 1.0)
"""For numbers that are shown as they are."""


def cells(values: ArrayLike, errors: ArrayLike | None, unit: Unit = PLAIN, digits: int = 5) -> list[str]:
    """Each of `values`, flattened, with its error if it has one. What is not known is a dash."""
    numbers = np.ravel(np.asarray(values, dtype=float)).tolist()
    stds = [None] * len(numbers) if errors is None else np.ravel(errors).tolist()
    pairs = zip(numbers, stds, strict=True)
    return [unit.number(value, std, digits) if isfinite(value) else "–" for value, std in pairs]


def figures_table(title: str, *figures: tuple[str, ArrayLike, ArrayLike | None]) -> Table:
    """One row for each label with its unit, value and error. A vector's entries share a cell."""
    rows = [(label, ", ".join(cells(value, error))) for label, value, error in figures]
    return Table(title, ("", ""), rows)


def rows_of(labels: Iterable[str], *columns: Iterable[str]) -> list[tuple[str, ...]]:
    """A table's rows, from its columns."""
    return list(zip(labels, *columns, strict=True))


def matrix_rows(
    labels: Sequence[str], values: Array, errors: Array | None, unit: Unit = PLAIN
) -> list[tuple[str, ...]]:
    """A table's rows, one for each row of `values`."""
    return [
        (label, *cells(values[row], None if errors is None else errors[row], unit))
        for row, label in enumerate(labels)
    ]


def si_unit(values: ArrayLike, wanted: str | None, length_power: int = 0) -> Unit:
    """The unit to show values in that are given in T·m^`length_power`."""
    size = 1e6 * 1e3**length_power
    unit = field_unit(size * np.asarray(values), wanted, length_power)
    return Unit(unit.symbol, unit.size / size)


def place_text(point_mm: Iterable[float]) -> str:
    """Such as "(0, 0, 12.5) mm"."""
    return f"{vector_text([round(float(value), 4) for value in point_mm], digits=6)} mm"


def as_json(value: Any) -> Any:
    """Dataclasses, volumes and arrays as plain dictionaries and lists."""
    if isinstance(value, Volume):
        return as_json(value.to_dict())
    if is_dataclass(value):
        kept = [one.name for one in fields(value) if one.metadata.get("json", True)]
        return {name: as_json(getattr(value, name)) for name in kept}
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return as_json(value.tolist())
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return None if isinstance(value, float) and not isfinite(value) else value
