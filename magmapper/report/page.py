"""The report: one HTML page that needs no other file, no network and no script."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from magmapper.analysis.homogeneity import Homogeneity
from magmapper.analysis.misfit import groupings, misfit
from magmapper.analysis.results import Result
from magmapper.errors import InputError
from magmapper.files.atomic import replacing
from magmapper.files.checksum import sha256_if_readable
from magmapper.files.outputs import Content, require_output
from magmapper.files.sources import files_of
from magmapper.fit.extent import Extent
from magmapper.maps.field_map import FieldMap
from magmapper.maps.posterior import component_name
from magmapper.maps.summary import error_budget_uT, map_error_uT, measured_part
from magmapper.physics.arrays import AXES
from magmapper.physics.units import field_text, field_unit, share_unit, size_text, value_text
from magmapper.progress import each, pulse, stage
from magmapper.report import analyses, facts, measures, plots, rebuilding
from magmapper.report.as_read import values_read
from magmapper.report.figures import data_address
from magmapper.report.pictures import error_row, map_row, name_of, row_of, slices_figure, three_planes
from magmapper.report.residuals import MOST_PER_GROUP, Group, residual_groups
from magmapper.version import VERSION

_ERROR_POINTS_PER_SIDE = 61
"""Fewer than for the field: each point costs as much as the map has error modes."""


@stage("Writing the report")
def write_report(
    field_map: FieldMap,
    path: str | PathLike[str],
    *,
    map_path: str | PathLike[str] | None = None,
    unit: str | None = None,
    results: Iterable[Result] = (),
) -> None:
    """Write one self-contained web page about a map.

    Args:
        map_path: The file that holds `field_map`, if it has one: the report then gives its checksum.
        unit: For fields, such as "gauss" or "mT". By default each is in one that suits its size.
        results: Of analyses, `shim` or `compare`, to show in place of the usual ones or beside them.
    """
    require_report_path(path := Path(path))
    contents = _contents(field_map, map_path, unit, analyses.with_usual_results(field_map, results))
    page = _template(unit).get_template("page.html.j2").render(contents)
    with replacing(path) as draft:
        # A file's name can hold bytes that are no text.
        draft.write_text(page, encoding="utf-8", errors="backslashreplace", newline="\n")


def require_report_path(path: Path) -> None:
    """For use before long work too."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so its name must end in .html, unlike {path}.")
    require_output(path, Content.REPORT)


def _contents(
    field_map: FieldMap, map_path: str | PathLike[str] | None, unit: str | None, results: list[Result]
) -> dict[str, Any]:
    summary, groups = field_map.summary, residual_groups(field_map)
    budget = summary["error_budget_uT"] or {}
    flat_directions = len(Extent.of(field_map.readings.select(field_map.readings.roles != "check")).across)
    return {
        "map": field_map,
        "name": name_of(field_map),
        "summary": summary,
        "context": field_map.readings.context,
        "written": datetime.now().astimezone().isoformat(" ", "seconds"),
        "version": VERSION,
        "measurement": facts.measurement_facts(field_map, unit),
        "fit": facts.fit_facts(field_map, unit),
        "reference_time": facts.reference_time(field_map),
        "is_combined": rebuilding.is_combined(field_map),
        "quantity": measures.main_quantity(field_map),
        "measured_part": measured_part(summary) and ", ".join(values_read(field_map.readings)),
        "known_axes": (known_axes := measures.known_axes(field_map)),
        "knows_vector": known_axes == AXES,
        "flat_directions": flat_directions,
        "by_group": misfit(field_map).tables(unit)[:-1] if _has_several_sources(field_map) else [],
        "middle": measures.at_middle(field_map),
        "evenness": next((one for one in results if isinstance(one, Homogeneity)), None),
        "analyses": analyses.sections(field_map, results, unit),
        "maxwell": measures.maxwell_residuals(field_map) if field_map.history else None,
        "groups": groups,
        "most_per_group": MOST_PER_GROUP,
        "map_error_uT": map_error_uT(summary) if budget else None,
        "budget": error_budget_uT(summary),
        "unknown_errors": [cause for cause, size in budget.items() if size is None],
        "images": _images(field_map, groups, flat_directions == 2, unit),
        "checksums": _checksums(field_map, map_path),
        "rebuilding": rebuilding.rebuilding(field_map),
    }


def _has_several_sources(field_map: FieldMap) -> bool:
    return len(groupings(field_map.readings)) > 1


def _field_figures(field_map: FieldMap, is_line: bool, unit: str | None) -> dict[str, Figure]:
    if is_line:
        curves = zip(("main", "uncertainty"), analyses.profile_curves(field_map, unit), strict=False)
        return {
            name: analyses.curves_figure([curve], simulated=field_map.simulated) for name, curve in curves
        }
    planes = three_planes(field_map)
    shown = {"main": (planes, [map_row(field_map, planes)])}
    if others := measures.known_axes(field_map).replace(measures.main_quantity(field_map), ""):
        shown["components"] = (planes, [row_of(planes, axis) for axis in others])
    if field_map.has_std:
        pulse()
        coarse = three_planes(field_map, count=_ERROR_POINTS_PER_SIDE)
        shown["uncertainty"] = (coarse, [error_row(field_map, coarse)])
    return {
        name: slices_figure(*own, simulated=field_map.simulated, unit=unit) for name, own in shown.items()
    }


def _images(field_map: FieldMap, groups: dict[str, Group], is_line: bool, unit: str | None) -> dict[str, str]:
    drawn = _field_figures(field_map, is_line, unit)
    drawn["points"] = plots.points_figure(field_map, groups)
    drawn["residuals"] = plots.residuals_figure(field_map, groups, unit)
    drawn["residual_places"] = plots.residual_places_figure(field_map, groups, unit)
    if field_map.summary["drift"] and field_map.readings.t_s is not None:
        drawn["drift"] = plots.drift_figure(field_map, groups, unit)
    if field_map.history:
        drawn["losses"] = plots.losses_figure(field_map)
    return {name: data_address(drawn[name]) for name in each(drawn, "Drawing the figures")}


def _checksums(
    field_map: FieldMap, map_path: str | PathLike[str] | None
) -> list[tuple[str, str, str | None]]:
    """Each file's part, path and SHA-256. Only the data's was taken at the time of the fit."""
    source = field_map.readings.context.source
    others = [("Calibration", Path(name)) for name in rebuilding.calibration_paths(field_map)]
    others += [("Map", Path(map_path))] if map_path else []
    return [
        *(("Data", one["path"], one.get("sha256")) for one in files_of(source)),
        *((part, str(path), sha256_if_readable(path)) for part, path in others),
    ]


def _template(unit: str | None) -> Environment:
    environment = Environment(
        loader=PackageLoader("magmapper.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "digits": _digits,
        "with_error": _with_error,
        "squared": np.square,
    }
    environment.filters |= {"typeset": _typeset_cell, "field": partial(_field, wanted=unit)}
    environment.globals |= {
        "unit_for": partial(field_unit, wanted=unit),
        "component_name": component_name,
        "share_unit": share_unit,
    }
    return environment


def _field(value_uT: float, digits: int = 3, std_uT: float | None = None, *, wanted: str | None) -> str:
    """With its unit."""
    return _typeset(field_text(float(value_uT), std_uT and float(std_uT), wanted, digits))


def _typeset_cell(text: str) -> str:
    """The numbers in a table's cell, which may also hold words."""
    return re.sub(r"(?<![\w.])-?\d[\d.]*( ± [\d.]+)?", lambda number: _typeset(number[0]), text)


def _digits(value: float, count: int = 3) -> str:
    return _typeset(size_text(value, count))


def _with_error(value: Any, std: Any, *index: int, digits: int = 4) -> str:
    """One entry of an array, to the second digit of its error, or to `digits` if it has none."""
    entry = float(np.asarray(value)[index])
    if std is None or not (error := float(np.asarray(std)[index])) > 0:
        return _digits(entry, digits)
    return _typeset(value_text(entry, error))


def _typeset(numbers: str) -> str:
    """With true minus signs, no line breaks, and five or more digits before the point in groups of three."""
    grouped = re.sub(r"(?<![.\d])\d{5,}", lambda whole: f"{int(whole[0]):,}", numbers)
    return grouped.translate(str.maketrans("-, ", "−\N{NARROW NO-BREAK SPACE}\N{NO-BREAK SPACE}"))
