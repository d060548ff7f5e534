"""The report's figures of readings, residuals, drift and training."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from magmapper.maps.field_map import FieldMap
from magmapper.maps.summary import CHANNEL_NAMES
from magmapper.physics.arrays import AXES, Array
from magmapper.physics.measurement.model import measured_channels
from magmapper.physics.units import field_unit
from magmapper.report import figures
from magmapper.report.as_read import channel_name
from magmapper.report.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, RED
from magmapper.report.residuals import FITTED, HELD_OUT, OUTLIERS, REVISITS, Group

_MARKS = {FITTED: ("o", BLUE), HELD_OUT: ("D", ORANGE), REVISITS: ("s", GREEN), OUTLIERS: ("X", RED)}
_LOSSES = {
    "total": ("Total", "black", "-"),
    "data": ("Readings", BLUE, "-"),
    "held_out": ("Held out", ORANGE, "--"),
    "div": ("∇·B", GREEN, "-."),
    "curl": ("∇×B", PURPLE, ":"),
    "rar": ("Refinement", GREY, "-"),
}
_VIEWS = ([1, 2], [0, 2], [0, 1])
_CROWD = 400


def counts_rows(field_map: FieldMap) -> bool:
    """Whether the map's times are row numbers, for want of a clock."""
    return "time_from_rows" in field_map.readings.context.source.get("options", ())


def points_figure(field_map: FieldMap, groups: Mapping[str, Group]) -> Figure:
    figure, (row,) = figures.panels(1, 3, simulated=field_map.simulated)
    for axes, view in zip(row, _VIEWS, strict=True):
        for group in groups.values():
            _mark(axes, group, *np.unique(group.sample.positions_mm[:, view], axis=0).T)
        _frame_view(axes, field_map, groups, view)
    figures.add_legend(figure, row[0])
    return figure


def residuals_figure(field_map: FieldMap, groups: Mapping[str, Group], wanted: str | None) -> Figure:
    """Outliers beyond the range of the other residuals are drawn at its edge."""
    channels = measured_channels(field_map.readings)
    figure, (row,) = figures.panels(1, len(channels), simulated=field_map.simulated, height_in=2.0)
    reach = 1.15 * max(np.nanmax(np.abs(group.residuals_uT)) for group in _tame(groups)) or 1.0
    unit = field_unit(reach, wanted)
    reach /= unit.size
    for index, axes in zip(channels, row, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.6)
        for group in groups.values():
            _mark(axes, group, group.order, np.clip(unit.of(group.residuals_uT[:, index]), -reach, reach))
        axes.set(xlabel="Reading, in the order taken", ylim=(-1.06 * reach, 1.06 * reach))
        axes.locator_params(axis="x", nbins=4)
        axes.set_title(channel_name(field_map.readings, index), size=10, y=1)
    row[0].set_ylabel(f"Reading − map ({unit.symbol})")
    figures.add_legend(figure, row[0])
    return figure


def residual_places_figure(field_map: FieldMap, groups: Mapping[str, Group], wanted: str | None) -> Figure:
    """Where readings lie behind one another, the largest residual is the one seen."""
    figure, (row,) = figures.panels(1, 3, simulated=field_map.simulated, bars=True)
    positions = np.concatenate([group.sample.positions_mm for group in _tame(groups)])
    sizes = np.concatenate([group.sizes_uT for group in _tame(groups)])
    unit = field_unit(sizes, wanted)
    sizes = unit.of(sizes)
    order, colours = np.argsort(sizes), ScalarMappable(Normalize(0, sizes.max() or 1), figures.SEQUENTIAL)
    for axes, view in zip(row, _VIEWS, strict=True):
        places = positions[order][:, view]
        area = np.clip(4000 / len(np.unique(places, axis=0)), 6, 70)
        tints = colours.to_rgba(sizes[order])
        axes.scatter(places[:, 0], places[:, 1], s=area, c=tints, lw=0, rasterized=len(sizes) > _CROWD)
        _frame_view(axes, field_map, groups, view)
    figures.add_bar(figure, row[-1], colours, f"|Reading − map| ({unit.symbol})")
    return figure


def drift_figure(field_map: FieldMap, groups: Mapping[str, Group], wanted: str | None) -> Figure:
    """The change in what the probe reads at the reference point, or else in the readings' mean field."""
    readings, revisits = field_map.readings, groups.get(REVISITS)
    assert readings.t_s is not None
    t_s = np.linspace(readings.t_s.min(), readings.t_s.max(), 200)
    steady = field_map.field((revisits or groups[FITTED]).sample.positions_mm, extrapolate=True).mean(axis=0)
    # From the drift's growth and three added components to Bx, By, Bz and |B|.
    to_channels = np.vstack([np.eye(3), steady / (np.linalg.norm(steady) or 1)]) @ np.c_[steady, np.eye(3)]
    change = field_map.instrument.drift_at(t_s) @ to_channels.T
    spread = np.linalg.norm(to_channels @ field_map.instrument.drift_errors_at(t_s), axis=2)
    is_turned = readings.orientation is not None
    channels = np.arange(3) if is_turned else measured_channels(readings)
    figure, (row,) = figures.panels(1, len(channels), simulated=field_map.simulated, height_in=2.0)
    (unit, label), shown = _time_unit(field_map, float(np.ptp(t_s))), field_unit(change[:, channels], wanted)
    elapsed = (t_s - t_s[0]) / unit
    for channel, axes in zip(channels, row, strict=True):
        axes.plot(elapsed, shown.of(change[:, channel]), color="black", label="Fitted drift")
        if revisits and (seen_s := revisits.sample.t_s) is not None and not is_turned:
            seen = field_map.instrument.drift_at(seen_s) @ to_channels.T + revisits.residuals_uT
            _mark(axes, revisits, (seen_s - t_s[0]) / unit, shown.of(seen[:, channel]))
        if spread.any():
            band = change[:, channel] + np.outer([-1, 1], spread[:, channel])
            axes.fill_between(elapsed, *shown.of(band), color="#dddddd", zorder=0, label="±1σ")
        axes.sharey(row[0])
        axes.set_xlabel(label)
        axes.set_title(CHANNEL_NAMES[channel], size=10, y=1)
    row[0].set_ylabel(f"Change ({shown.symbol})")
    figures.add_legend(figure, row[0])
    return figure


def losses_figure(field_map: FieldMap) -> Figure:
    figure, ((axes,),) = figures.panels(1, 1, simulated=field_map.simulated, height_in=2.6)
    history = field_map.history
    steps, marker = history["step"], "o" if len(history["step"]) < 30 else ""
    for name, (label, colour, dashes) in _LOSSES.items():
        if name in history and (history[name] > 0).any():
            axes.plot(steps, history[name], dashes, color=colour, label=label, marker=marker, markersize=4)
    for end in steps[:-1][np.diff(history["stage"]) != 0]:
        axes.axvline(end, color=GREY, linewidth=0.6, zorder=0)
    axes.set_yscale("log", nonpositive="mask")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("Step")
    axes.set_title("Loss (dimensionless)", size=10, y=1, loc="left")
    figures.add_legend(figure, axes)
    return figure


def _tame(groups: Mapping[str, Group]) -> list[Group]:
    return [group for group in groups.values() if group.name != OUTLIERS]


def _mark(axes: Axes, group: Group, across: np.ndarray, up: Array) -> None:
    (marker, colour), is_crowd = _MARKS[group.name], len(across) > _CROWD
    size = 7 if group.name == OUTLIERS else 2.2 if is_crowd else 3.6 if group.name == HELD_OUT else 5.5
    style: dict[str, Any] = {"markersize": size, "markeredgewidth": 0, "rasterized": is_crowd}
    axes.plot(across, up, marker, color=colour, label=group.name, **style)


def _frame_view(axes: Axes, field_map: FieldMap, groups: Mapping[str, Group], view: list[int]) -> None:
    """With the outline of the volume."""
    from scipy.spatial import ConvexHull

    rim = field_map.volume.surface_points(1500)[:, view]
    axes.fill(*rim[ConvexHull(rim).vertices].T, facecolor="#f0f0f0", edgecolor=GREY, linewidth=0.6, zorder=0)
    shown = np.concatenate([rim, *(group.sample.positions_mm[:, view] for group in groups.values())])
    bounds = np.array([shown.min(axis=0), shown.max(axis=0)])
    margin = np.array([[-0.07], [0.07]]) * np.ptp(shown, axis=0)
    figures.frame_space(axes, AXES[view[0]], AXES[view[1]], bounds + margin)


def _time_unit(field_map: FieldMap, span_s: float) -> tuple[float, str]:
    if counts_rows(field_map):
        return 1, "Rows from the first reading"
    unit, name = (3600, "h") if span_s > 3 * 3600 else (60, "min") if span_s > 180 else (1, "s")
    return unit, f"Time from the first reading ({name})"
