"""The report's sections of analysis: which are shown unasked, and their figures."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from magmapper.analysis.beam import beam_multipoles
from magmapper.analysis.beam_path import is_curved
from magmapper.analysis.beam_result import BeamMultipoles
from magmapper.analysis.beam_track import Track
from magmapper.analysis.comparison import Comparison
from magmapper.analysis.dipoles import Dipoles
from magmapper.analysis.excitation import Excitation
from magmapper.analysis.harmonic_terms import HarmonicTerms, harmonics
from magmapper.analysis.homogeneity import Homogeneity, homogeneity
from magmapper.analysis.results import Curve, Result, Table
from magmapper.analysis.shimming import Shim
from magmapper.analysis.slot_result import SlotShim
from magmapper.analysis.undulator_result import Undulator
from magmapper.analysis.zero import FieldZero, field_zero
from magmapper.errors import MagmapperError
from magmapper.maps.field_map import FieldMap
from magmapper.maps.posterior import measured_component, origin_of
from magmapper.physics.arrays import AXES
from magmapper.physics.units import field_unit
from magmapper.report import figures
from magmapper.report.measures import known_axes, main_quantity
from magmapper.report.pictures import difference_rows, slices_figure, three_planes
from magmapper.report.rings import RINGS_CAPTION, rings_figures

_HEADINGS: dict[type[Result], str] = {
    Homogeneity: "Homogeneity",
    HarmonicTerms: "Harmonics",
    FieldZero: "Zero or minimum",
    BeamMultipoles: "Along a beam",
    Track: "Along a particle's path",
    Undulator: "Undulator",
    Excitation: "Excitation",
    Dipoles: "Dipoles",
    Shim: "Shim",
    SlotShim: "Shim magnets",
    Comparison: "Comparison",
}
_BORE_LENGTHS = 2.0
"""A volume this many times longer than it is wide is taken for a beam's."""
_THIN = 0.1
"""A slab or bar thinner than this share of its length holds no sphere that tells of the whole."""
_HARMONIC_ORDER, _BEAM_ORDER = 3, 10
"""Each table then fits on half a page."""
_PROFILE_POINTS = 1001
_COLOURS = (figures.BLUE, figures.ORANGE, figures.GREEN, figures.PURPLE)


class Section(NamedTuple):
    heading: str
    headline: Table
    details: list[Table]
    warnings: list[str]
    images: list[tuple[str, str, str]]
    """Each one's address, title and caption."""


def with_usual_results(field_map: FieldMap, given: Iterable[Result]) -> list[Result]:
    """`given`, and each usual analysis that they lack and that the map allows."""
    usual: dict[type[Result], Callable[[], Result]] = {
        Homogeneity: lambda: homogeneity(field_map, component=main_quantity(field_map)),
    }
    sides, is_vector = field_map.volume.half_size_mm, measured_component(field_map) is None
    is_bore = sides.max() >= _BORE_LENGTHS * np.sort(sides)[1] and known_axes(field_map) == AXES
    if sides.min() >= _THIN * sides.max() and not is_bore:
        convention = "schmidt" if known_axes(field_map) == AXES else "mri"
        component = main_quantity(field_map)
        usual[HarmonicTerms] = lambda: harmonics(
            field_map, convention, order=_HARMONIC_ORDER, component=component
        )
    if is_vector:
        usual[FieldZero] = lambda: field_zero(field_map)
    if is_bore and not is_curved(field_map, int(sides.argmax())):
        usual[BeamMultipoles] = lambda: beam_multipoles(
            field_map, axis=AXES[sides.argmax()], order=_BEAM_ORDER
        )
    results = list(given)
    for kind, analyse in usual.items():
        if not any(isinstance(one, kind) for one in results):
            with suppress(MagmapperError):  # most fields have no zero, and a thin map has no sphere
                found = analyse()
                if not isinstance(found, Homogeneity) or found.peak_to_peak_uT < abs(found.mean_uT):
                    results.append(found)  # a field that falls away, as in a dipole's fringe, has no ppm
    return results


def sections(field_map: FieldMap, results: Sequence[Result], unit: str | None) -> list[Section]:
    """In a fixed order. The map's own warnings stand at the top of the report, and are not repeated."""
    said, places = origin_of(field_map)["warnings"], {kind: place for place, kind in enumerate(_HEADINGS)}
    return [
        Section(
            _HEADINGS.get(type(one)) or one.headline(unit).title,
            one.headline(unit),
            one.details(unit),
            [text for text in one.warnings if text not in said],
            _images(one, unit),
        )
        for one in sorted(results, key=lambda one: places.get(type(one), len(places)))
    ]


def curves_figure(curves: Sequence[Curve], *, simulated: bool) -> Figure:
    """Side by side, each series within a band of one standard error."""
    figure, (row,) = figures.panels(1, len(curves), simulated=simulated, height_in=2.0)
    for curve, axes in zip(curves, row, strict=True):
        axes.set_prop_cycle(color=_COLOURS)
        curve.plot(axes)
        axes.yaxis.labelpad = 0
        axes.set_title(curve.title, size=10, y=1)
    return figure


def profile_curves(field_map: FieldMap, unit: str | None) -> list[Curve]:
    """For readings on one line: what they fix along it, and its standard error."""
    points = field_map.readings.positions_mm
    axis = int(np.ptp(points, axis=0).argmax())
    along = np.linspace(points[points[:, axis].argmin()], points[points[:, axis].argmax()], _PROFILE_POINTS)
    field, std, x_label = field_map.field, field_map.std, f"{AXES[axis]} (mm)"
    if not (known := known_axes(field_map)):
        field, std = field_map.strength, field_map.std_strength
    curves = []
    for title, evaluate in [("Along the line", field), ("Standard error", std)][: 1 + field_map.has_std]:
        values = evaluate(along, nan_outside=True)
        named = {f"B{name}": values[:, AXES.index(name)] for name in known} or {"|B|": values}
        shown = field_unit(list(named.values()), unit)
        series = {name: (shown.of(own), None) for name, own in named.items()}
        curves.append(Curve(title, x_label, along[:, axis], shown.symbol, series))
    return curves


def _images(result: Result, unit: str | None) -> list[tuple[str, str, str]]:
    images = []
    if not isinstance(result, HarmonicTerms) and (curves := result.curves(unit)):  # its table says more
        drawn = curves_figure(curves, simulated=result.simulated)
        banded = any(std is not None for curve in curves for _, std in curve.series.values())
        title = ", ".join([curves[0].title, *(curve.title.lower() for curve in curves[1:])])
        images.append((figures.data_address(drawn), title, "Bands are one standard error." if banded else ""))
    if isinstance(result, SlotShim):
        images += [
            (figures.data_address(one), "What goes in each slot", RINGS_CAPTION)
            for one in rings_figures(result)
        ]
    if isinstance(result, Comparison):
        planes = three_planes(result.difference)
        drawn = slices_figure(
            planes, difference_rows(planes, "strength"), simulated=result.simulated, unit=unit
        )
        images.append((figures.data_address(drawn), result.difference.title, "The length of the difference."))
    return images
