"""Readings and maps as a notebook shows them: in Matplotlib's axes, as HTML and as a DataFrame.

Their own methods load this module on first use. It is the one import that points up the layers.
"""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from magmapper.analysis.results import Table
from magmapper.analysis.summary_text import details, headline, warning_lines
from magmapper.errors import InputError
from magmapper.maps.field_map import FieldMap
from magmapper.maps.slices import colour_range
from magmapper.physics.arrays import AXES, Array, spread_sample
from magmapper.physics.readings import Readings
from magmapper.physics.units import lengths_text
from magmapper.report import figures
from magmapper.report.as_read import reading_counts, spans, values_read
from magmapper.report.frames import map_frame as map_frame
from magmapper.report.frames import map_grid as map_grid
from magmapper.report.frames import readings_frame as readings_frame
from magmapper.report.pictures import Row, draw_row, map_row, three_planes, with_short_numbers

_PANEL_IN = 3.2
_MOST_DOTS = 20_000
_FIRST_ROWS = 5
GivenAxes = Axes | Sequence[Axes] | None


class _ShownOnce(Figure):
    """A notebook shows a cell's value and then every open figure, so one that it has shown is closed."""

    def _repr_html_(self) -> str | None:
        from matplotlib import pyplot

        if "inline" in pyplot.get_backend():
            pyplot.close(self)
        return None


def panels_of(axes: GivenAxes, count: int) -> list[Axes]:
    """The caller's own, or `count` side by side in a new figure that `pyplot.show` knows."""
    if axes is None:
        from matplotlib import pyplot

        size = (_PANEL_IN * count + 1, _PANEL_IN)
        axes = pyplot.subplots(1, count, figsize=size, layout="compressed", FigureClass=_ShownOnce)[1]
    panels = np.ravel(np.array(axes, dtype=object)).tolist()
    if not panels or not all(isinstance(one, Axes) for one in panels):
        raise InputError(f"The first argument of plot is Matplotlib's axes, not {axes!r}. Name the others.")
    return panels


def plot_map(
    field_map: FieldMap,
    axes: GivenAxes,
    unit: str | None,
    quantity: str | None,
    through_mm: ArrayLike | None,
    across: str | None,
) -> Figure:
    """See `FieldMap.plot`."""
    across = _normals(axes, across, field_map.volume.half_size_mm)
    planes = three_planes(field_map, through_mm, across=across)
    row, panels = map_row(field_map, planes, quantity), panels_of(axes, len(across))
    return _finished(panels, *draw_row(planes, row, panels, unit), field_map.simulated)


def plot_readings(
    readings: Readings, axes: GivenAxes, unit: str | None, quantity: str | None, across: str | None
) -> Figure:
    """See `Readings.plot`."""
    across = _normals(axes, across, np.ptp(readings.positions_mm, axis=0))
    some = readings.select(spread_sample(len(readings), _MOST_DOTS))
    read = values_read(some)
    name = {"strength": "|B|", None: next(iter(read))}.get(quantity, f"B{quantity}")
    if name not in read:
        raise InputError(f"The readings give {', '.join(read)}; not the quantity {quantity!r}.")
    row = with_short_numbers(Row([read[name]], name, "µT", is_signed=name != "|B|"), unit)
    low, high, diverging = colour_range(row.values[0], row.is_signed)
    for normal, panel in zip(across, panels := panels_of(axes, len(across)), strict=True):
        fixed = AXES.index(normal)
        nearest_last = np.argsort(some.positions_mm[:, fixed])
        places = np.delete(some.positions_mm, fixed, axis=1)[nearest_last]
        dots = panel.scatter(
            places[:, 0],
            places[:, 1],
            s=np.clip(6000 / len(np.unique(places, axis=0)), 4, 70),
            c=row.values[0][nearest_last],
            cmap=figures.DIVERGING if diverging else figures.SEQUENTIAL,
            vmin=low,
            vmax=high,
            linewidths=0,
        )
        left, up = (axis for axis in AXES if axis != normal)
        figures.frame_space(panel, left, up, np.c_[panel.get_xlim(), panel.get_ylim()])
        panel.set_title(f"Seen along {normal}", size=10)
    return _finished(panels, dots, f"{row.name} ({row.unit})", readings.context.simulated)


def _normals(axes: GivenAxes, across: str | None, sizes_mm: Array) -> str:
    """One for each of the caller's axes: by default those of the widest views."""
    count = len(across or AXES) if axes is None else len(panels_of(axes, 0))
    thinnest = sorted("zyx", key=lambda axis: round(sizes_mm[AXES.index(axis)], 6))
    normals = across or "".join(sorted(thinnest[:count]))
    if len(normals) != count or not set(normals) <= set(AXES):
        raise InputError(
            f"across must name one of x, y and z for each of the {count} axes, unlike {normals!r}."
        )
    return normals


def _finished(panels: list[Axes], colours: Any, label: str, simulated: bool) -> Figure:
    figure: Any = panels[0].figure
    bar = figure.colorbar(colours, ax=panels, label=label).ax
    bar.ticklabel_format(useOffset=False)
    if simulated:
        bar.set_title("SIMULATED", color=figures.RED, size=8, loc="left")
    return figure.figure


def map_html(field_map: FieldMap) -> str:
    """The headline figures and the warnings, with the details folded."""
    summary = field_map.summary
    warnings = "".join(f"<p>{escape(line)}</p>" for line in warning_lines(summary))
    return headline(summary)._repr_html_() + warnings + _folded("Details", details(summary)._repr_html_())


def readings_html(readings: Readings) -> str:
    """What was read and where, with the first rows folded."""
    title = f"{len(readings):,} {'SIMULATED ' if readings.context.simulated else ''}readings"
    if not len(readings):
        return f"<p>{title}</p>"
    ends = np.array([readings.positions_mm.min(axis=0), readings.positions_mm.max(axis=0)])
    size_mm = float(np.ptp(ends, axis=0).max()) or 1.0
    rows = [
        ("Readings", reading_counts(readings)),
        *((axis, f"{lengths_text(own, size_mm, ' to ')} mm") for axis, own in zip(AXES, ends.T, strict=True)),
        *spans(readings, None),
        *(("Note", note) for note in readings.context.notes),
    ]
    first = readings_frame(readings.select(slice(_FIRST_ROWS))).to_html()
    return Table(title, ("", ""), rows)._repr_html_() + _folded("First rows", first)


def _folded(title: str, html: str) -> str:
    return f"<details><summary>{title}</summary>{html}</details>"
