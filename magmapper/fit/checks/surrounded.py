"""Offering to map the outside of a source, for readings that may surround one."""

import re
from dataclasses import replace

from magmapper.files.tables.regions import region_text
from magmapper.fit.bayes.fitting import BayesOptions, fit_bayes
from magmapper.fit.checks.findings import Finding
from magmapper.fit.extent import Extent
from magmapper.fit.selecting import without_repeats
from magmapper.physics.arrays import spread_sample
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.readings import Readings
from magmapper.remedies import Remedy

_FILLED, _LEAST = 0.8, 0.15
"""The share of the empty middle that a guess takes; and the least such middle, as a share of the volume."""
_MOST_TO_TRY, _FOLLOWED = 150, 0.03
"""Readings; and the share of their variation that a fit which follows them may leave."""


def outside_remedies(readings: Readings) -> tuple[Remedy, ...]:
    """With a guess at the shape, if the middle is empty. There are none for a plane, or with a symmetry."""
    extent = Extent.of(readings)
    if len(extent.across) or extent.symmetry:
        return ()
    shape = _empty_middle(extent)
    return (
        Remedy(
            "map the outside of a source among the points",
            sources_within=shape and _rounded(region_text(shape)),
        ),
    )


def with_outside_offer(findings: list[Finding], readings: Readings) -> list[Finding]:
    """The field round a source can pass for one without a source whose axes are swapped or reversed."""
    some = without_repeats(readings.select(spread_sample(len(readings), _MOST_TO_TRY)))
    if not (remedies := outside_remedies(readings)) or not (
        shape := _empty_middle(extent := Extent.of(readings))
    ):
        return findings
    fit = fit_bayes(some, extent.volume, BayesOptions(flaws=(), sources=shape))
    if not fit.validation or fit.validation.median_uT > _FOLLOWED * fit.inference.variation:
        return findings
    first, *others = findings
    message = f"{first.message} As logged, they also fit a source among the points."
    return [replace(first, message=message, remedies=(*first.remedies, *remedies)), *others]


def _rounded(text: str) -> str:
    return re.sub(r"-?\d[\d.]*(e-?\d+)?", lambda number: f"{round(float(number[0]), 2) + 0.0:.10g}", text)


def _empty_middle(extent: Extent) -> Volume | None:
    volume = extent.volume
    if (share := float(volume.gauge(extent.points).min())) < _LEAST:
        return None
    even = volume.grown((_FILLED * share - 1) * float(volume.half_size_mm.min()))
    return None if even.contains(extent.points).any() else even
