"""Readings and maps as a notebook shows them: in Matplotlib's axes, as HTML and as a DataFrame.

Their own `plot` methods load this module on first use. It is the one import that points up the layers.
"""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from magmapper.errors import InputError
from magmapper.files.tables.writing import FIELD_NAMES, POSITION_NAMES, SIGMA_NAMES, SIMULATED_COLUMN
from magmapper.fit.analysis.results import Table
from magmapper.fit.maps.field_map import FieldMap
from magmapper.fit.maps.summary import details, headline, warning_lines
from magmapper.fit.slices import colour_range
from magmapper.physics.arrays import AXES, Array, spread_sample
from magmapper.physics.readings import Readings
from magmapper.physics.units import lengths_text
from magmapper.report import figures
from magmapper.report.as_read import reading_counts, spans, values_read
from magmapper.report.pictures import Row, draw_row, map_row, three_planes, with_short_numbers

if TYPE_CHECKING:
    from pandas import DataFrame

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


def readings_frame(readings: Readings) -> "DataFrame":
    """See `Readings.to_dataframe`."""
    from pandas import DataFrame

    context, own = readings.context, "" if readings.orientation is None else "probe_"
    columns: dict[str, Any] = dict(zip(POSITION_NAMES, readings.positions_mm.T, strict=True))
    columns |= zip(FIELD_NAMES, readings.field_uT.T, strict=True)
    for names, values in ((FIELD_NAMES, readings.values_uT), (SIGMA_NAMES, readings.sigma_uT)):
        if values is not None:
            columns |= {own + name: column for name, column in zip(names, values.T, strict=True)}
    columns |= {"B_uT": readings.magnitude_uT, "sigma_B_uT": readings.sigma_magnitude_uT, "t_s": readings.t_s}
    columns |= {name: values for name, values in readings.logged.items() if values.ndim == 1}
    for coil in dict.fromkeys(coil for setting in context.settings for coil in setting.currents_A):
        currents = np.array([setting.currents_A.get(coil, 0.0) for setting in context.settings])
        columns[f"I_{coil}_A"] = currents[readings.setting]
    for name, labels in (("probe", [sheet.name for sheet in context.probes]), ("run", context.runs)):
        if len(labels) > 1 or getattr(readings, name).any():
            columns[name] = np.array(labels)[getattr(readings, name)] if labels else getattr(readings, name)
    if (readings.roles != "map").any():
        columns["role"] = readings.roles
    frame = DataFrame({name: values for name, values in columns.items() if values is not None})
    if context.simulated:
        frame[SIMULATED_COLUMN] = 1
    return frame.dropna(axis="columns", how="all") if len(frame) else frame
