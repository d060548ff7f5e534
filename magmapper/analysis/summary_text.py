"""A map's summary in words: the headline figures, what needs doing, and on request the rest."""

from collections.abc import Iterable, Iterator
from math import hypot, inf, log10

from magmapper.analysis.results import Table
from magmapper.fit.checks.findings import Finding
from magmapper.maps.summary import CHANNEL_NAMES, error_budget_uT, map_error_uT, measured_part, open_above_uT
from magmapper.maps.summary_types import Summary
from magmapper.physics.arrays import AXES
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.units import (
    NOT_MEASURED,
    field_text,
    field_unit,
    field_vector_text,
    size_text,
    vector_text,
)
from magmapper.remedies import Spelling, with_advice

_COMPONENTS = CHANNEL_NAMES[:3]
_NOTABLE = 2.0
"""A factor by which two figures must differ for both to be worth a line."""
_SWAYED = 10
"""An rms that is this many times the median tells of a few readings, not of the map."""
_DWARFED = 10
"""A standard error that is this many times that of the shape is nearly all a turn, a shift or an offset."""
Row = tuple[str, str]


def summary_lines(
    summary: Summary, unit: str | None = None, spell: Spelling | None = None, verbose: bool = False
) -> list[str]:
    """Fields are in `unit`, as `field_unit` takes it. With `spell`, findings end in their remedies."""
    lines = _aligned(headline(summary, unit)) + warning_lines(summary, unit, spell)
    return lines + (["", *_aligned(details(summary, unit))] if verbose else [])


def headline(summary: Summary, unit: str | None = None) -> Table:
    """The field at the centre, its stated and its tested error, and what the fit corrected."""
    origin = "SIMULATED readings" if summary["simulated"] else "readings"
    part = measured_part(summary)
    setting = f", {summary['field_of']}," if summary.get("field_of") else ""
    title = (
        f"{summary['method']} fit of {summary['points']:,} {origin}{part and f' of {part}'}{setting} in "
        f"{'' if summary['covers_whole_volume'] else 'part of '}a {summary['volume_text']}"
    )
    error = "none: this method gives no error bars"
    if summary.get("error_budget_uT"):
        error = f"{field_text(map_error_uT(summary), None, unit, 2)} rms{part and f' in {part}'}"
        if 0 < _DWARFED * (shape_uT := summary.get("shape_error_uT") or 0) < map_error_uT(summary):
            error += f"; {field_text(shape_uT, None, unit, 2)} in the field's shape"
    corrected = dict.fromkeys(one["kind"] for one in summary["findings"] if one["severity"] == "info")
    rows = [
        ("Field at the centre", _center_text(summary, unit)),
        *_source_rows(summary, unit),
        ("Standard error", error),
        _tested(summary, unit),
        ("Corrected", ", ".join(corrected).replace("-", " ")),
    ]
    return Table(title, ("", ""), [row for row in rows if row[1]])


def warning_lines(summary: Summary, unit: str | None = None, spell: Spelling | None = None) -> list[str]:
    """What needs doing, gravest first."""
    findings = [Finding.from_json(stored) for stored in summary["findings"]]
    lines = [
        finding_line(one, spell)
        for grave in ("fault", "warning")
        for one in findings
        if one.severity == grave
    ]
    if (held_out := summary["held_out"]) and held_out["rms_uT"] > _SWAYED * held_out.get("median_uT", inf):
        lines.append(
            f"Warning: The held-out reading at {vector_text(held_out['worst_mm'], digits=4)} mm may be an "
            f"outlier: half of the others miss by under {field_text(held_out['median_uT'], None, unit, 2)}."
        )
    budget = error_budget_uT(summary)
    if budget and max(budget, key=budget.__getitem__) == "drift" and not summary.get("drift"):
        lines.append(
            "Most of the error is a drift that the readings cannot rule out. Revisit one point to settle it."
        )
    return lines


def details(summary: Summary, unit: str | None = None) -> Table:
    """All that `headline` and `warning_lines` leave out."""
    rows = [
        *(("Corrected", one["message"]) for one in summary["findings"] if one["severity"] == "info"),
        ("Stated symmetry", symmetry_text(summary.get("symmetry", ()))),
        *_test_rows(summary, unit),
        *_error_rows(summary, unit),
        *_probe_rows(summary, unit),
        ("Time of the fit", f"{size_text(summary['fit_seconds'])} s"),
    ]
    return Table("Details", ("", ""), [row for row in rows if row[1]])


def finding_line(finding: Finding, spell: Spelling | None) -> str:
    """Its severity and message, and with `spell` its remedies."""
    text = with_advice(finding.message, finding.remedies, spell) if spell else finding.message
    return f"{finding.severity.capitalize()}: {text}"


def symmetry_text(statements: Iterable[str]) -> str:
    """Such as "the field crosses z = 0 at right angles". Empty for none."""
    symmetry = Symmetry.of(statements)
    parts = [
        ("crosses {} at right angles" if parity < 0 else "lies in the plane {}").format(
            f"{AXES[axis]} = {at_mm:g}{' mm' if at_mm else ''}"
        )
        for axis, at_mm, parity in symmetry.mirrors
    ]
    if symmetry.axis is not None:
        parts.append(f"is the same at every angle about {AXES[symmetry.axis]}")
    return f"the field {' and '.join(parts)}" if parts else ""


def _aligned(table: Table) -> list[str]:
    """The values are phrases, so they line up on the left."""
    width = max(len(label) for label, _ in table.rows)
    return [table.title, *(f"  {label:<{width}}  {text}" for label, text in table.rows)]


def _center_text(summary: Summary, unit: str | None) -> str:
    center, std = summary["center_uT"], summary["std_center_uT"]
    if not center:
        return ""
    measured, limit = summary.get("measured", _COMPONENTS), open_above_uT(summary)
    entries = dict(zip(_COMPONENTS, zip(center, std or [0.0] * 3, strict=True), strict=True))
    unknown = [name for name, (_, error) in entries.items() if name not in measured and error > limit]
    held_out = summary["held_out"]
    error_uT = map_error_uT(summary) or (
        held_out["rms_uT"] if held_out else summary.get("cross_validated_uT")
    )
    # For numbers that have no error of their own.
    digits = max(round(log10(strength / error_uT)) + 2, 1) if (strength := hypot(*center)) and error_uT else 7
    if not unknown:
        return field_vector_text(center, std, unit, digits)
    known = [f"{name} = {field_text(*one, unit)}" for name, one in entries.items() if name not in unknown]
    if "|B|" in measured:
        return f"|B| = {field_text(strength, None, unit, digits)}; its direction {NOT_MEASURED}"
    return f"{', '.join(known)}; {', '.join(unknown)} {NOT_MEASURED}"


def _source_rows(summary: Summary, unit: str | None) -> Iterator[Row]:
    if source := summary.get("source"):
        yield "Moment of the source", f"{vector_text(source['moment_Am2'], source['std_moment_Am2'])} A·m²"
        yield "Room's field at the centre", field_vector_text(source["room_uT"], source["std_room_uT"], unit)


def _tested(summary: Summary, unit: str | None) -> Row:
    if held_out := summary["held_out"]:
        size = field_text(held_out["rms_uT"], None, unit, 2)
        return "Held-out error", f"{size} rms at {held_out['points']:,} points, with their noise"
    if (error_uT := summary.get("cross_validated_uT")) is not None:
        return "Cross-validated error", f"{field_text(error_uT, None, unit, 2)} rms, with the readings' noise"
    return "Held-out error", "not tested: use check points, or hold out the interior"


def _test_rows(summary: Summary, unit: str | None) -> Iterator[Row]:
    if held_out := summary["held_out"]:
        yield "Largest held-out error", field_text(held_out["largest_uT"], None, unit, 2)
        if (share := held_out["percent_of_variation"]) is not None:
            yield "Held-out rms / variation", f"{size_text(share)} %"
        if held_out.get("uncorrected_rms_uT", 0) > _NOTABLE * held_out["rms_uT"]:
            size = field_text(held_out["uncorrected_rms_uT"], None, unit, 2)
            yield "Held-out error, uncorrected", f"{size} rms; these readings do not test the corrections"
    if test := summary.get("self_test"):
        yield (
            "Self-test",
            f"{100 * test['cover']:.0f} % of the values in {test['points']:,} readings, left out in patches, "
            "lie within their 95 % intervals",
        )
        if test["widening"] >= 1.05:
            yield "Error bars widened", f"{test['widening']:.2g} times"


def _error_rows(summary: Summary, unit: str | None) -> Iterator[Row]:
    for cause, size in error_budget_uT(summary).items():
        yield f"Error from {cause}", field_text(size, None, unit, 2)
    if "shape_error_uT" in summary and not measured_part(summary):
        frame = field_text(summary["frame_error_uT"], None, unit, 2)
        yield "Error of the frame", f"{frame}, which turns, shifts or offsets the whole field"
        yield "Error of the shape", field_text(summary["shape_error_uT"], None, unit, 2)
    budget = summary.get("error_budget_uT") or {}
    yield "Not in the error bars", ", ".join(cause for cause, size in budget.items() if size is None)


def _probe_rows(summary: Summary, unit: str | None) -> Iterator[Row]:
    residuals = {one["name"]: one["rms_residual_uT"] for one in summary.get("probes", [])}
    if len(known := {name: size for name, size in residuals.items() if size is not None}) > 1:
        shown = field_unit(list(known.values()), unit)
        for name, size in known.items():
            yield f"Residuals of probe {name}", f"{shown.text(size, digits=2)} rms"
