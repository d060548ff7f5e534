"""What a finished fit shows of the readings: flaws, wild readings, misfit and lack of resolution."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from magmapper.fit.bayes.fitting import BayesOptions, fit_bayes
from magmapper.fit.bayes.result import BayesFit, FittedFlaw
from magmapper.fit.checks.findings import Finding
from magmapper.fit.extent import Extent
from magmapper.fit.flaws.probe import gain_percent
from magmapper.fit.maps.summary import rms_length
from magmapper.physics.arrays import AXES, spread_sample
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.measurement.model import MAGNITUDE
from magmapper.physics.priors import FieldScale
from magmapper.physics.units import field_text, size_text, vector_text
from magmapper.remedies import Remedy

CORRECTED, LEFT_OUT = "The fit corrects this.", "are left out of"
_DOUBTFUL_GAIN_PERCENT, _BROKEN_GAIN_PERCENT = 5, 35
_FAR_BEYOND, _PROOF = 5.0, 50.0
"""A flaw this many times its tolerance needs these log odds in its favour."""
_UNEXPLAINED = 0.1
"""A flaw is not proved while the fit misses readings by this share of the flaw's own effect."""
_GROSS_FLAW, _GROSS_MISFIT = 0.3, 0.05
"""Shares of the field's variation above which a flaw that cannot be fully corrected, or a smooth misfit,
makes a map wrong rather than imprecise."""
_CANCELLING = 2.0
"""A flaw may vary by this many times as much as the readings do."""
_FAINT_MISFIT = 1e-5
_TOO_MANY_WILD, _ALWAYS_ALLOWED_WILD, _MOST_LISTED = 0.15, 4, 12
_AS_BAD_AS_TRIVIAL, _NOT_UNIFORM = 0.8, 0.2
"""A map is unresolved if it misses by this share of what a uniform field does, and that by this share of the
field. A field that is uniform but for its noise is not."""
_CLEARLY_BETTER, _MOST_TO_TEST_SYMMETRY = 15.0, 400
"""The log evidence by which a rival fit must win, and the most readings on which to test a symmetry."""
_UNSETTLED, _MOST_TO_VERIFY = 3.0, 500
"""How many times its expected misses a map may be off, and on how many readings that is tried."""
_SQUARE = 0.9999
"""The cosine from which a plane counts as square to an axis."""
_CLEAR_ASYMMETRY, _RIM = 2.0, 1e-3
_CAUSES = (
    "Look first for a wrong column, unit or position, and for a field that changed while it was mapped. "
    "A current or magnet among the points does this too."
)
_KEEP_TO_A_PART = (Remedy("keep to a part of the points", region=None),)


def fit_findings(fit: BayesFit) -> list[Finding]:
    """All of them."""
    return [
        *_flaws(fit),
        *_gains(fit),
        *_excesses(fit),
        *_cancelling(fit),
        *_wild(fit),
        *(list(_source_inside(fit)) or _misfit(fit)),
        *_unresolved(fit),
        *_unsettled(fit),
        *_flat(fit),
    ]


def symmetry_findings(fit: BayesFit, options: BayesOptions) -> Iterator[Finding]:
    """Compare fits with and without the stated symmetry, where the readings could contradict it."""
    readings, symmetry = fit.readings, fit.extent.symmetry
    if not symmetry:
        return
    some = readings.select(spread_sample(len(readings), _MOST_TO_TEST_SYMMETRY))
    free = some.with_context(symmetry=(), volume=None)
    extent = Extent.of(free)
    if len(extent.across) and (symmetry.axis is not None or len(fit.solver.problem.channels) == 1):
        return
    quick = replace(options, is_quick=True)
    bound = fit if len(some) == len(readings) else fit_bayes(some, fit.volume, quick)
    unbound = fit_bayes(free, extent.volume, quick)
    if (gap := unbound.solver.log_evidence - bound.solver.log_evidence) < _CLEARLY_BETTER:
        return
    if _asymmetry(unbound, symmetry) < _CLEAR_ASYMMETRY:
        return
    with_it, without = (rms_length(one.misses_uT) for one in (bound, unbound))
    message = (
        f"The readings do not have the stated symmetry, {', '.join(readings.context.symmetry)}. They "
        f"are predicted to {field_text(with_it, digits=2)} rms with it, and to "
        f"{field_text(without, digits=2)} without (log odds {gap:.0f})."
    )
    yield Finding("symmetry", "fault" if with_it > _GROSS_MISFIT * _variation_uT(fit) else "warning", message)


def _asymmetry(free: BayesFit, symmetry: Symmetry) -> float:
    """How far a field that was fitted without a symmetry is from having it, in its own standard errors.

    The evidence alone will not do: a free fit may win it with some other symmetry of its own.
    """
    model, points, ratios = free.model(), free.readings.positions_mm, [0.0]
    assert model.error_modes is not None
    columns = np.c_[model.coefficients, model.error_modes]
    for move, matrix in symmetry.operations():
        if len(here := points[free.volume.contains(move(points), slack=_RIM)]):
            departures = model.combine(move(here), columns) - matrix @ model.combine(here, columns)
            ratios.append(float(np.linalg.norm(departures[:, :, 0]) / np.linalg.norm(departures[:, :, 1:])))
    # Readings on one side of a mirror have no images in the volume, and then the evidence must do.
    return max(ratios) or np.inf


def direction_findings(fit: BayesFit, options: BayesOptions) -> Iterator[Finding]:
    """|B| alone cannot tell a field from its opposite, and tells its direction only where it is uneven."""
    if options.direction is None and list(fit.solver.problem.channels) == [MAGNITUDE]:
        field = fit.model(fit.solver.problem.mix[0]).field(fit.readings.positions_mm[:1000]).mean(axis=0)
        message = (
            f"Only |B| was measured. The field is taken to point along about "
            f"{vector_text((field / np.linalg.norm(field)).round(2))}; it may as well point the "
            "opposite way, and if it is very even, any way. |B| is not affected."
        )
        yield Finding(
            "direction", "warning", message, remedies=(Remedy("state the direction", direction=None),)
        )


def _flaws(fit: BayesFit) -> Iterator[Finding]:
    worded = sorted(
        (one for one in fit.flaws if one.flaw.wording), key=lambda one: (one.flaw.kind, one.flaw.is_benign)
    )
    for (kind, is_benign), own in groupby(worded, lambda one: (one.flaw.kind, one.flaw.is_benign)):
        flaws = list(own)
        message = " ".join(map(_sentence, flaws))
        if is_benign:
            yield Finding(kind, "info", f"{message} {CORRECTED}")
            continue
        remedies: tuple[Remedy, ...] = ()
        message += (
            " The fit allows for this, but part of such a flaw can pass for a true field, so look into the "
            "rig."
        )
        if is_gross := max(one.rms_uT for one in flaws) > _GROSS_FLAW * _variation_uT(fit):
            message, remedies = f"The readings are far from any source-free field. {_CAUSES}", _KEEP_TO_A_PART
        if fit.readings.t_s is None and any(one.flaw.part == "ambient" for one in flaws):
            message += " Drift can look the same, if the rows are in the order measured."
            remedies += (Remedy("take time from the rows", time_from_rows=True),)
        yield Finding(kind, "fault" if is_gross else "warning", message, remedies=remedies)


def _sentence(fitted: FittedFlaw) -> str:
    assert fitted.flaw.wording is not None
    return fitted.flaw.wording(fitted.values, fitted.largest_uT)


def _gains(fit: BayesFit) -> Iterator[Finding]:
    for one in fit.flaws:
        if one.flaw.name == "gain":
            gains = np.abs(gain_percent(one.values.T.reshape(3, 3, -1)))
            if gains.max() > _DOUBTFUL_GAIN_PERCENT:
                message = (
                    f"The gains of the probe's axes differ from their mean by up to {gains.max():.0f} "
                    f"%, most for {AXES[gains.max(axis=(1, 2)).argmax()]}, so the map's overall scale "
                    "is in doubt by as much. Look for a dead axis or a wrong unit, or calibrate the sensor."
                )
                yield Finding("axes", "fault" if gains.max() > _BROKEN_GAIN_PERCENT else "warning", message)


def _excesses(fit: BayesFit) -> Iterator[Finding]:
    """The data prove a flaw if the odds are long and the fit with it leaves little to explain."""
    for one in fit.flaws:
        if one.flaw.family and one.flaw.wording and one.excess > _FAR_BEYOND:
            is_proved = (
                one.log_odds > _PROOF and rms_length(fit.misses_uT[~fit.is_wild]) < _UNEXPLAINED * one.rms_uT
            )
            message = (
                f"{_sentence(one)} That is {one.excess:.0f} times what was expected. It explains "
                f"{field_text(one.rms_uT, digits=2)} rms, with log odds of {one.log_odds:.0f}"
            )
            remedies = (Remedy("state how flawed the probe may be", tolerances=None),)
            if is_proved:
                yield Finding(
                    "beyond-tolerance", "warning", f"{message}, and leaves little over.", (), remedies
                )
            else:
                message += f", but leaves too much over to be believed. {_CAUSES}"
                yield Finding("not-source-free", "fault", message, (), remedies)


def _cancelling(fit: BayesFit) -> Iterator[Finding]:
    """A flaw that varies far more than the readings do has a field beside it that undoes it."""
    largest = max(fit.flaws, key=lambda one: one.spread_uT, default=None)
    if largest and largest.spread_uT > _CANCELLING * (variation_uT := _variation_uT(fit)):
        message = (
            f"The readings cannot tell the field from the flaw “{largest.flaw.name}”. The fit makes that "
            f"vary by {field_text(largest.spread_uT, digits=2)} rms, where they vary by "
            f"{field_text(variation_uT, digits=2)}. A path that never crosses itself does this."
        )
        yield Finding("unresolved", "fault", message)


def _wild(fit: BayesFit) -> Iterator[Finding]:
    if not fit.is_wild.any():
        return
    rows = tuple(sorted(set(fit.readings.rows[fit.is_wild].tolist())))
    noun = {"table": "line", "scan": "point"}.get(fit.readings.context.source.get("kind", ""), "row")
    # Those of joined files are named as they are left out, with the file's place first.
    prefix = "{}:" if len(fit.readings.context.runs) > 1 else ""
    each = np.unique(np.c_[fit.readings.run + 1, fit.readings.rows][fit.is_wild], axis=0)
    listed = ", ".join(f"{prefix.format(run)}{row}" for run, row in each[:_MOST_LISTED])
    if len(each) > _MOST_LISTED:
        listed += f" and {len(each) - _MOST_LISTED} more"
    worst = field_text(np.linalg.norm(fit.misses_uT[fit.is_wild], axis=1).max(), digits=3)
    message = (
        f"Readings that disagree with the rest, by up to {worst}, {LEFT_OUT} the fit: "
        f"{noun}{'s' if len(each) > 1 else ''} {listed}."
    )
    yield Finding("outlier", "warning", message, rows)


def _misfit(fit: BayesFit) -> Iterator[Finding]:
    """Noise leaves residuals that are unrelated from point to point. Misfit leaves a pattern."""
    wild, count = int(fit.is_wild.sum()), len(fit.readings)
    if wild > max(_TOO_MANY_WILD * count, _ALWAYS_ALLOWED_WILD):
        message = f"{wild} of the {count} readings fit no source-free field. {_CAUSES}"
        yield Finding("not-source-free", "fault", message, remedies=_KEEP_TO_A_PART)
        return
    pattern, variation = fit.solver.residuals.smooth_part_uT, _variation_uT(fit)
    if pattern > max(_FAINT_MISFIT * variation, 2 * np.sqrt(fit.solver.noise.stated_variance)):
        message = (
            "No source-free field follows the readings: a smooth misfit of "
            f"{field_text(pattern, digits=3)} remains, {size_text(100 * pattern / variation)} % of the "
            f"field's variation. {_CAUSES}"
        )
        is_gross = pattern > _GROSS_MISFIT * variation
        yield Finding(
            "not-source-free", "fault" if is_gross else "warning", message, remedies=_KEEP_TO_A_PART
        )


def _source_inside(fit: BayesFit) -> Iterator[Finding]:
    if fit.inner_source_odds > _PROOF:
        message = (
            "The readings are explained far better by a source inside the volume than by any outside it "
            f"(log odds {fit.inner_source_odds:.0f}), so the field between the points is unknown. {_CAUSES}"
        )
        yield Finding("not-source-free", "fault", message, remedies=_KEEP_TO_A_PART)


def _unresolved(fit: BayesFit) -> Iterator[Finding]:
    if (test := fit.validation) is None:
        return
    strength = FieldScale.of(fit.solver.problem.values).strength * len(fit.solver.problem.channels) ** 0.5
    if test.median_uT > _AS_BAD_AS_TRIVIAL * test.trivial_uT > _NOT_UNIFORM * strength:
        message = (
            f"The map is no better than a uniform field: it misses readings that are left out by "
            f"{field_text(test.median_uT, digits=2)}, against {field_text(test.trivial_uT, digits=2)}. "
            "Either they are mostly noise, or the field changes faster than their spacing of "
            f"{size_text(fit.extent.spacing_mm)} mm. More points would help most around "
            f"{vector_text(test.worst_mm, digits=4)} mm."
        )
        yield Finding("unresolved", "fault", message)


def _unsettled(fit: BayesFit) -> Iterator[Finding]:
    """The residuals are those of a linear model, so the map must be seen to leave them too."""
    some = np.flatnonzero(~fit.is_wild)[spread_sample(int(np.sum(~fit.is_wild)), _MOST_TO_VERIFY)]
    solver = fit.solver
    actual = rms_length(solver.problem.select(some).compare(solver.estimate)[0].residuals)
    if actual > max(_UNSETTLED * rms_length(fit.misses_uT[some]), _FAINT_MISFIT * _variation_uT(fit)):
        message = (
            f"The fit did not settle: the map misses its own readings by {field_text(actual, digits=2)} rms."
        )
        has_magnitudes = MAGNITUDE in solver.problem.channels
        remedies = (Remedy("state the direction", direction=None),) if has_magnitudes else ()
        yield Finding(
            "unresolved", "fault", f"{message} {'' if has_magnitudes else _CAUSES}".strip(), (), remedies
        )


def _flat(fit: BayesFit) -> Iterator[Finding]:
    across = fit.extent.across
    if not len(across) or fit.extent.symmetry:
        return
    axis, remedies = int(np.abs(across[0]).argmax()), []
    if len(across) == 1 and abs(across[0, axis]) > _SQUARE:
        plane = f"{AXES[axis]}={fit.extent.points[:, axis].mean():.6g}"
        remedies = [
            Remedy("state that the field crosses it at right angles", symmetry=[f"normal:{plane}"]),
            Remedy("state that the field lies in it", symmetry=[f"tangential:{plane}"]),
        ]
    message = (
        f"The readings lie {'in one plane' if len(across) == 1 else 'on one line'}, so the map holds only "
        "close to it."
    )
    yield Finding("symmetry", "warning", message, remedies=tuple(remedies))


def _variation_uT(fit: BayesFit) -> float:
    values = fit.solver.problem.values[~fit.is_wild]
    return values.shape[1] ** 0.5 * FieldScale.of(values).variation
