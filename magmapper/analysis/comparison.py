"""A map against another map or against its design, judged by their errors."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from magmapper.analysis.agreement import AGREEING_SIGMAS, Part, parts_of
from magmapper.analysis.alignment import Aligner, Alignment
from magmapper.analysis.compared import Compared, describe, shared_readings
from magmapper.analysis.design import Design, as_design
from magmapper.analysis.difference import Difference
from magmapper.analysis.harmonic_terms import HarmonicTerms, harmonics
from magmapper.analysis.measured import (
    VECTOR,
    Counted,
    components_text,
    measured_components,
    onto_readings,
    to_count,
)
from magmapper.analysis.moved_model import MovedModel
from magmapper.analysis.results import NOT_IN_JSON, Result, Table, as_json, place_text
from magmapper.errors import InputError
from magmapper.maps.field_map import FieldMap
from magmapper.maps.posterior import COMPONENTS, Uncertain, choice, origin_of, sampled
from magmapper.maps.regions import region_text
from magmapper.maps.summary import rms_length
from magmapper.physics.arrays import Array, as_triple
from magmapper.physics.geometry.volumes import Box
from magmapper.physics.units import field_text, field_vector_text, size_text
from magmapper.progress import stage
from magmapper.remedies import Remedy

_POINTS, _JUDGED_POINTS, _FEWEST_POINTS = 2048, 600, 32
_ROUNDING = 1e-9
"""Of the field: a smaller difference is no difference."""
_RESIDUAL_ORDER = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison(Result):
    """What `compare` gives. Sizes are lengths of the difference in `components`."""

    agree: bool | None
    """Whether the errors explain the difference. None if nothing is known of either's errors."""
    components: tuple[str, ...]
    """What was compared: those of x, y and z that both sides measured, or else strength."""
    within: str
    """The word plane or line, if only that of a map's readings was compared, and otherwise empty."""
    difference: Difference = field(metadata=NOT_IN_JSON)
    maps: tuple[Compared, Compared]
    rms_uT: float
    largest_uT: float
    largest_at_mm: Array
    mean_uT: Array
    """Of each of `components`."""
    rms_about_mean_uT: float
    percent_of_variation: float | None
    """`rms_uT` against the first map's rms variation about its mean."""
    std_uT: float | None
    """The standard errors of both, in quadrature, as an rms over the region."""
    ratio: float | None
    within_2_sigma_percent: float | None
    parts: tuple[Part, ...]
    shared_readings: int
    independent: bool
    alignment: Alignment | None = field(metadata=NOT_IN_JSON)
    residual_harmonics: HarmonicTerms | None
    """Of the difference from a model."""

    @property
    def summary(self) -> dict[str, Any]:
        """The same as `to_json()`."""
        return self.to_json()

    @property
    def verdict(self) -> str:
        """`agree` in words."""
        pair = "The maps" if self.maps[1].name == "Map 2" else "The map and the model"
        if self.agree is None:
            return "Neither map has error bars to judge this by"
        if self.agree:
            return f"{pair} agree within their errors"
        return (
            f"{pair} differ by more than their errors allow, most clearly in the {_clearest(self.parts)[0]}"
        )

    def to_map(self) -> FieldMap:
        """The difference as a map of its own, with the errors of both sides."""
        return self.difference.to_map()

    def to_json(self) -> dict[str, Any]:
        """With the alignment's keys among the others."""
        return super().to_json() | (as_json(self.alignment) or {})

    def headline(self, unit: str | None = None) -> Table:
        """The verdict with its grounds."""
        return self.tables(unit)[-1]

    def tables(self, unit: str | None = None) -> list[Table]:
        """The difference, any alignment and residual harmonics, and the verdict with its grounds."""

        def size(value_uT: float | None) -> str:
            return "–" if value_uT is None else field_text(value_uT, None, unit, 3)

        share = self.percent_of_variation
        rows = [
            ("rms", size(self.rms_uT)),
            *([] if share is None else [("… of the field's variation", f"{size_text(share)} %")]),
            (f"Largest, at {place_text(self.largest_at_mm.round(1))}", size(self.largest_uT)),
            ("Mean", field_vector_text(self.mean_uT, None, unit, 3)),
            ("rms about the mean", size(self.rms_about_mean_uT)),
        ]
        parts = [
            (one.name.capitalize(), size(one.rms_uT), size(one.std_uT), _sigmas_text(one.sigmas))
            for one in self.parts
            if one.rms_uT >= _ROUNDING * self.rms_uT  # or else a fitted background has taken it all
        ]
        terms = self.residual_harmonics.tables(unit) if self.residual_harmonics else []
        note = f"Each part is judged by its own covariance. They agree up to {AGREEING_SIGMAS:g}σ."
        sides = [one.text(unit) for one in self.maps]
        if self.components != VECTOR or self.within:
            where = self.within and f", in the {self.within} of the readings"
            sides.insert(0, f"Of {components_text(self.components)}{where}.")
        return [
            Table(self.difference.title, ("", ""), rows, " ".join(sides)),
            *([self.alignment.table(unit)] if self.alignment else []),
            *(replace(one, title="Harmonics of the difference") for one in terms),
            Table(self.verdict, ("Part", "rms", "Expected rms", "Significance"), parts, note),
        ]


@stage("Comparing")
def compare(
    a: FieldMap, b: Any, *, align: bool = False, background: bool = False, component: str | None = None
) -> Comparison:
    """The difference over the region that both cover: map 2 − map 1, or map − model.

    Args:
        a: A map.
        b: Another map, or a model: what `load_model` gives, `Readings` of a solver's table, a Magpylib
            source, collection or list (in its own SI units), or a function from (n, 3) mm to (n, 3) µT.
        align: Fit the shift, rotation and scale that bring `b` closest to `a`, and compare what remains.
        background: With `align`, also fit a uniform field that the model lacks, such as the Earth's.
        component: Compare only "x", "y", "z" or "strength". By default all that both sides measured.
    """
    if background and not align:
        raise InputError(
            "A background is fitted with the alignment.", remedies=[Remedy("fit both", align=True)]
        )
    other, is_model = as_design(b, a.volume), align or not isinstance(b, FieldMap)
    placed: FieldMap | Design | MovedModel = other
    alignment = None
    filling = onto_readings(a, a.volume.even_points(4 * _JUDGED_POINTS))[0]
    filling = filling[a.covers(filling)][:_JUDGED_POINTS]
    counted = Counted.of(_shared_components(a, other, component), a.field(filling).mean(axis=0))
    if align:
        aligner = Aligner(a, filling, background, counted)
        moved, alignment = aligner.fit(other)
        placed = replace(moved, counted=Counted())
    box, points, shared_mm3, within = _overlap(a, placed)
    title = "Map − aligned model" if align else "Map − model"
    difference = replace(
        Difference(placed, a, box, title) if is_model else Difference(a, placed, box), counted=counted
    )
    names = ("Map", "Model") if is_model else ("Map 1", "Map 2")
    judged = points[:_JUDGED_POINTS]
    first, second = (
        describe(*one, judged, shared_mm3, difference)
        for one in zip(names, (a, other), (a, placed), strict=True)
    )

    drawn = sampled(difference, judged)
    misfit, errors = drawn[0], (drawn[1:] - drawn[0]).reshape(-1, drawn[0].size)
    if align:
        motions = aligner.motions(moved, judged, misfit)
        # The alignment has absorbed what lies along these.
        errors = errors - errors @ motions.fields @ motions.fields.T
        misfit = misfit - (motions.fields @ (misfit.ravel() @ motions.fields)).reshape(-1, 3)
    allowances = [one.allowance_uT for one in (first, second) if one.allowance_uT is not None]
    rounding = _ROUNDING * (rms_length(a.field(judged)) or 1.0)
    allowance = (
        float(np.linalg.norm([*allowances, rounding])) if first.is_tested or second.is_tested else None
    )
    parts = parts_of(judged, misfit, errors.reshape(-1, len(judged), 3), allowance, counted.axes)
    whole = replace(difference, counted=Counted())
    if allowance is not None:
        difference = replace(difference, clearest=_clearest(parts))
    shared = shared_readings(a, other) if isinstance(other, FieldMap) else 0
    return Comparison(
        agree=None if allowance is None else all((part.sigmas or 0) <= AGREEING_SIGMAS for part in parts),
        components=counted.components,
        within=within,
        difference=difference,
        maps=(first, second),
        **_sizes(a, difference, points),
        parts=parts,
        shared_readings=shared,
        independent=not shared,
        alignment=alignment,
        residual_harmonics=harmonics(whole, order=_RESIDUAL_ORDER)
        if is_model and not (within or counted.is_strength)
        else None,
        simulated=difference.simulated,
        warnings=(
            *(
                f"{name}: {own}"
                for name, one in zip(names, (a, other), strict=True)
                for own in origin_of(one)["warnings"]
            ),
            *_cautions(first, second, shared),
        ),
    )


def _shared_components(a: FieldMap, b: Uncertain, component: str | None) -> tuple[str, ...]:
    if component is not None:
        return (choice("component", component, COMPONENTS),)
    first, second = measured_components(a), measured_components(b)
    if shared := to_count(tuple(name for name in first if name in second)):
        return shared
    raise InputError(
        f"One map measured {components_text(first)} and the other {components_text(second)}, so nothing "
        "that they measured can be compared.",
        remedies=[Remedy("rely on what the fits infer of one component", component=None)],
    )


def _clearest(parts: tuple[Part, ...]) -> tuple[str, Callable[[Array, Array], Array]]:
    worst = max(parts, key=lambda part: part.sigmas or 0.0)
    return "fine structure" if worst.name == "rest" else f"{worst.name} part", worst.significance


def _overlap(a: Uncertain, b: Uncertain) -> tuple[Box, Array, float, str]:
    """A box about the region that both cover, points that fill it, its size in mm³, and `within`."""
    bounds = np.array([a.volume.bounds_mm, b.volume.bounds_mm])
    low, high = bounds[:, 0].max(axis=0), bounds[:, 1].min(axis=0)
    if (high > low).all():
        box = Box(as_triple((low + high) / 2), as_triple(high - low))
        points = box.even_points(4 * _POINTS)
        points = points[a.covers(points) & b.covers(points)]
        shared_mm3 = box.content_mm3 * len(points) / (4 * _POINTS)
        points, within = _where_measured(a, b, points)
        if len(points) >= _FEWEST_POINTS:
            return box, points[:_POINTS], shared_mm3, within
    raise InputError(
        f"The maps have no region in common. One holds in {region_text(a, None)}, and the other in "
        f"{region_text(b, None)}."
    )


def _where_measured(a: Uncertain, b: Uncertain, points: Array) -> tuple[Array, str]:
    points, first = onto_readings(a, points)
    points, second = onto_readings(b, points)
    return points[a.covers(points) & b.covers(points)], first or second


def _sizes(first: FieldMap, difference: Difference, points: Array) -> dict[str, Any]:
    rim = np.concatenate([one.volume.surface_points(1000) for one in (difference.a, difference.b)])
    everywhere = np.concatenate([points, _where_measured(difference.a, difference.b, rim)[0]])
    axes = difference.counted.axes
    differences, fields = difference.field(everywhere) @ axes.T, difference.counted.part(first.field(points))
    lengths, differences = np.linalg.norm(differences, axis=1), differences[: len(points)]
    variation, rms = rms_length(fields - fields.mean(axis=0)), rms_length(differences)
    judged = differences[:_JUDGED_POINTS]
    std = difference.std(points[:_JUDGED_POINTS]) @ np.abs(axes.T) if difference.has_std else 0 * judged
    return {
        "rms_uT": rms,
        "largest_uT": float(lengths.max()),
        "largest_at_mm": everywhere[lengths.argmax()],
        "mean_uT": differences.mean(axis=0),
        "rms_about_mean_uT": rms_length(differences - differences.mean(axis=0)),
        "percent_of_variation": 100 * rms / variation if variation else None,
        "std_uT": rms_length(std) if std.any() else None,
        "ratio": rms / rms_length(std) if std.any() else None,
        "within_2_sigma_percent": 100 * float(np.mean(np.abs(judged) <= 2 * std)) if std.any() else None,
    }


def _cautions(first: Compared, second: Compared, shared: int) -> list[str]:
    cautions = [
        f"{one.name} has no error bars, so "
        + ("its tested error stands in for them." if one.is_tested else "its own error is not allowed for.")
        for one in (first, second)
        if one.method and one.std_uT is None
    ]
    if second.method is None and first.std_uT and (second.allowance_uT or 0.0) > first.std_uT:
        cautions.append(
            "The model's grid is too coarse for the map's precision. A finer one would be a sharper test."
        )
    if first.has_sensor_errors and second.has_sensor_errors:
        cautions.append(
            "The error bars include the sensor's gain, offset or position error. If one sensor took both "
            "maps, most of that cancels, and the difference is more significant than stated."
        )
    if shared:
        cautions.append(
            f"The fits share {shared} readings, so their errors are not independent: "
            "an error in those readings is in both maps, and agreement does not confirm either."
        )
    return cautions


def _sigmas_text(sigmas: float | None) -> str:
    return "–" if sigmas is None else f"{size_text(round(sigmas, 1))}σ"
