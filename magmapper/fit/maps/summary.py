"""A map's summary in words."""

from collections.abc import Iterator
from math import hypot

import numpy as np

from magmapper.fit.checks.findings import Finding
from magmapper.fit.maps.summary_types import Summary
from magmapper.physics.arrays import Array
from magmapper.physics.units import field_text, field_unit, field_vector_text, size_text, vector_text
from magmapper.remedies import Spelling, with_advice

CHANNEL_NAMES = ("Bx", "By", "Bz", "|B|")
_NOTABLE = 2.0
"""A factor by which two figures must differ for both to be worth a line."""
_SWAYED = 10
"""An rms that is this many times the median tells of a few readings, not of the map."""
_LEFT_OPEN = 10
"""A whole vector's error that is this many times that of what was measured would pass for a failed fit."""


def rms_length(vectors: Array, weights: Array | None = None) -> float:
    """Of the rows of an (n, k) array."""
    return float(np.sqrt(np.average(np.sum(vectors**2, axis=1), weights=weights)))


def map_error_uT(summary: Summary) -> float:
    """The known parts of the error budget in quadrature. Zero if the method gives none."""
    return hypot(*(size or 0 for size in (summary["error_budget_uT"] or {}).values()))


def summary_lines(summary: Summary, unit: str | None = None, spell: Spelling | None = None) -> list[str]:
    """Fields are in `unit`, as `field_unit` takes it. With `spell`, findings end in their remedies."""
    origin = "SIMULATED readings" if summary["simulated"] else "readings"
    measured = summary.get("measured", [])
    of = "" if not measured or measured == list(CHANNEL_NAMES[:3]) else f" of {', '.join(measured)}"
    setting = f", {summary['field_of']}" if summary.get("field_of") else ""
    is_open = (
        "" if summary["covers_whole_volume"] else "; the readings leave part of it open, which is masked"
    )
    lines = [
        f"{summary['method']} fit of {summary['points']} {origin}{of}{setting}, in "
        f"{summary['fit_seconds']:.2f} s",
        f"Volume: {summary['volume_text']}{is_open}",
    ]
    if summary.get("symmetry"):
        lines.append(f"Stated symmetry: {', '.join(summary['symmetry'])}")
    if summary["center_uT"]:
        lines.append(f"Centre: {field_vector_text(summary['center_uT'], summary['std_center_uT'], unit)}")
    lines += [*_test_lines(summary, unit), *_error_lines(summary, unit), *_probe_lines(summary, unit)]
    return lines + [finding_line(Finding.from_json(stored), spell) for stored in summary["findings"]]


def finding_line(finding: Finding, spell: Spelling | None) -> str:
    """Its severity and message, and with `spell` its remedies."""
    text = with_advice(finding.message, finding.remedies, spell) if spell else finding.message
    return f"{finding.severity.capitalize()}: {text}"


def _test_lines(summary: Summary, unit: str | None) -> Iterator[str]:
    def size(value_uT: float) -> str:
        return field_text(value_uT, wanted=unit, digits=3)

    if held_out := summary["held_out"]:
        share = held_out["percent_of_variation"]
        yield (
            f"Error at {held_out['points']} held-out points, their own noise included: "
            f"{size(held_out['rms_uT'])} rms, {size(held_out['largest_uT'])} at most"
            + ("" if share is None else f" ({size_text(share)} % of their variation)")
        )
        if held_out["rms_uT"] > _SWAYED * held_out.get("median_uT", np.inf):
            yield (
                f"A few of them decide that: half miss by under {size(held_out['median_uT'])}. Look at the "
                f"reading at {vector_text(held_out['worst_mm'], digits=4)} mm, which may be wild."
            )
        if held_out.get("uncorrected_rms_uT", 0) > _NOTABLE * held_out["rms_uT"]:
            yield (
                "That is as the fitted probe would read them. The field itself differs from those "
                f"readings by {size(held_out['uncorrected_rms_uT'])} rms, so they do not test the "
                "corrections."
            )
    elif (error_uT := summary.get("cross_validated_uT")) is not None:
        yield f"Cross-validated error at the measured points: {size(error_uT)} rms"
    else:
        yield "No held-out or cross-validated error: use check points, or hold out the interior."
    if test := summary.get("self_test"):
        widened = (
            f"; the error bars are widened {test['widening']:.2g} times" if test["widening"] >= 1.05 else ""
        )
        yield (
            f"Self-test: {100 * test['cover']:.0f} % of the values in {test['points']} readings, left "
            f"out in patches, fell within their 95 % intervals{widened}"
        )


def _error_lines(summary: Summary, unit: str | None) -> Iterator[str]:
    if (budget := summary.get("error_budget_uT")) is None:
        yield "This method gives no error bars."
        return
    known = {cause: size for cause, size in budget.items() if size is not None}
    shown = field_unit(total := map_error_uT(summary), unit)
    parts = ", ".join(f"{cause} {shown.number(size, digits=2)}" for cause, size in known.items() if size)
    whole = f"Map error: {shown.text(total, digits=2)} rms over the volume ({parts})"
    if set(CHANNEL_NAMES[:3]) - set(summary.get("measured", CHANNEL_NAMES)):
        measured, error_uT = ", ".join(summary["measured"]), summary["measured_error_uT"]
        error = field_text(error_uT, wanted=unit, digits=2)
        if total > _LEFT_OPEN * error_uT:
            yield f"Map error: {error} rms in {measured} over the volume"
            yield "The readings leave the other components open."
        else:
            yield from (whole, f"In {measured} alone it is {error}.")
    else:
        yield whole
        if "shape_error_uT" in summary:
            frame, shape = (
                field_text(summary[key], wanted=unit, digits=2)
                for key in ("frame_error_uT", "shape_error_uT")
            )
            yield (
                f"Of the fit's part, {frame} only turns, shifts or offsets the whole field, and {shape} is "
                "in its shape."
            )
    if unknown := [cause for cause in budget if cause not in known]:
        yield (
            f"Unknown, and not in the error bars: {', '.join(unknown)}. No fit can find them; "
            "they come from the sensor calibration and the rig file."
        )


def _probe_lines(summary: Summary, unit: str | None) -> Iterator[str]:
    residuals = {one["name"]: one["rms_residual_uT"] for one in summary.get("probes", [])}
    if len(known := {name: size for name, size in residuals.items() if size is not None}) > 1:
        shown = field_unit(list(known.values()), unit)
        each = ", ".join(f"{name}: {shown.number(size, digits=2)}" for name, size in known.items())
        yield f"Residuals by probe, in {shown.symbol} rms: {each}"
