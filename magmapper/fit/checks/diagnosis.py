"""What a finished fit shows of the readings: flaws, outliers, misfit and lack of resolution."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from magmapper.files.tables.options import amended
from magmapper.fit.bayes.inference import Inference
from magmapper.fit.bayes.outside_result import OutsideFit
from magmapper.fit.bayes.result import BayesFit, FittedFlaw
from magmapper.fit.bayes.solution import QUIET
from magmapper.fit.checks.findings import Finding
from magmapper.fit.checks.inner_sources import inner_source_odds
from magmapper.fit.checks.surrounded import outside_remedies
from magmapper.fit.flaws.probe import gain_percent
from magmapper.maps.summary import rms_length
from magmapper.physics.arrays import AXES, Vector, spread_sample
from magmapper.physics.measurement.model import MAGNITUDE
from magmapper.physics.measurement.repairs import axes_matrix
from magmapper.physics.priors import FieldScale
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_text, size_text, vector_text
from magmapper.remedies import Remedy

CORRECTED, LEFT_OUT = "The fit corrects this.", "are left out of"
_DOUBTFUL_GAIN_PERCENT, _BROKEN_GAIN_PERCENT = 5, 35
_FAR_BEYOND = 5.0
"""Times a flaw's tolerance or typical size, or a difference's standard error."""
_RIVALS, _SPOILS = 0.3, 0.05
"""Shares of the field's variation: a misfit that rivals it, and an asymmetry that spoils the map."""
_PROOF = 50.0
"""Log odds."""
_CANCELLING = 2.0
"""A flaw may vary by this many times as much as the readings do."""
_TOO_MANY_OUTLIERS, _ALLOWED_OUTLIERS, _MOST_LISTED = 0.15, 4, 12
_AS_BAD_AS_TRIVIAL, _NOT_UNIFORM = 0.8, 0.2
"""A map is unresolved if it misses by this share of what a uniform field does. That is a fault only if the
readings vary by this share of the field. If less, the field is uniform but for its noise."""
_MOST_TO_VERIFY = 500
_SQUARE = 0.9999
"""The cosine from which a plane counts as square to an axis."""
_CAUSES = (
    "Look first for a wrong column, unit or position, and for a field that changed while it was mapped. "
    "A current or magnet among the points does this too."
)
_WEAK = 0.25
"""Of the strongest component."""
_KEEP_TO_A_PART = Remedy("keep to a part of the points", region=None)


def fit_findings(fit: BayesFit) -> list[Finding]:
    """All of them."""
    readers = (
        _asymmetry,
        _flaws,
        _gains,
        _excesses,
        _cancelling,
        _outliers,
        _source_inside,
        _unresolved,
        _unsettled,
        _too_detailed,
        _flat,
    )
    return [finding for reader in readers for finding in reader(fit)]


def _misfit(fit: BayesFit, kind: str, message: str, *remedies: Remedy) -> Finding:
    """A fault whose cause is not known, with all that may mend one."""
    outside = () if isinstance(fit, OutsideFit) else outside_remedies(fit.readings)
    offered = (*strong_part_alone(fit.readings), *remedies, *outside)
    return Finding(kind, "fault", f"{message} {_CAUSES}", remedies=offered)


def strong_part_alone(readings: Readings) -> Iterator[Remedy]:
    """Across a strong field, a Hall probe reads mostly its own tilt and cross-talk."""
    names, source = [f"B{axis}" for axis in AXES], readings.context.source
    given = source.get("options", {})
    if not set(names) <= set(source.get("columns", ())) or given.get("calibration"):
        return
    logged = np.nan_to_num(readings.values_uT) @ axes_matrix(given.get("axes") or "x,y,z")
    sizes = np.quantile(np.abs(logged), 0.9, axis=0)
    if np.sort(sizes)[1] < _WEAK * sizes.max():
        strong = names.pop(sizes.argmax())
        others = ",".join(f"{name}=none" for name in (*names, "B") if name in source["columns"])
        yield Remedy(f"map the strong {strong} alone", columns=amended(given.get("columns"), others))


def _asymmetry(fit: BayesFit) -> Iterator[Finding]:
    """A stated symmetry holds only to tolerances, so the fitted field shows how far it is missed."""
    points = fit.readings.positions_mm[spread_sample(len(fit.readings), _MOST_TO_VERIFY)]
    for move, matrix in fit.extent.symmetry.operations():
        model = fit.model(fit.inference.problem.mix[np.abs(fit.inference.problem.mix).sum(axis=1).argmax()])
        assert model.error_modes is not None
        columns = np.c_[model.coefficients, model.error_modes]
        departures = (model.combine(move(points), columns) - matrix @ model.combine(points, columns)) / 2
        if MAGNITUDE not in fit.channels:  # only what was measured can contradict it
            departures = departures[:, fit.channels]
        size_uT, error_uT = (
            rms_length(own.reshape(len(points), -1)) for own in np.split(departures, [1], axis=2)
        )
        if size_uT > _FAR_BEYOND * max(error_uT, fit.noise_uT):
            message = (
                f"The readings do not have the stated symmetry, "
                f"{', '.join(fit.readings.context.symmetry)}. They miss it by "
                f"{field_text(size_uT, digits=2)} rms."
            )
            # A magnet that is a little askew turns all of its field, and not only the variation.
            is_gross = size_uT > _SPOILS * rms_length(model.field(points))
            yield Finding("symmetry", "fault" if is_gross else "warning", message)
            return


def direction_findings(fit: BayesFit, direction: Vector | None) -> Iterator[Finding]:
    """|B| alone cannot tell a field from its opposite, and tells its direction only where it is uneven."""
    if direction is None and list(fit.channels) == [MAGNITUDE]:
        field = fit.model(fit.inference.problem.mix[0]).field(fit.readings.positions_mm[:1000]).mean(axis=0)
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
        # A drift has two parts, which are worded alike. The larger speaks for both, unless it is in doubt.
        drifts = [one for one in flaws if one.flaw.name == "drift"]
        drifts.sort(key=lambda one: (one.std_largest_uT < one.largest_uT, one.largest_uT))
        message = " ".join(_sentence(one) for one in flaws if one.flaw.name != "drift" or one is drifts[-1])
        if is_benign:
            yield Finding(kind, "info", f"{message} {CORRECTED}")
            continue
        together_uT = np.linalg.norm([one.rms_uT for one in flaws if one.excess > _FAR_BEYOND])
        if together_uT > _RIVALS * _variation_uT(fit):
            yield _misfit(fit, kind, "The readings are far from any source-free field.", _KEEP_TO_A_PART)
            continue
        message += (
            " The fit allows for this, but part of such a flaw can pass for a true field, so look into the "
            "rig."
        )
        yield Finding(kind, "warning", message)


def _sentence(fitted: FittedFlaw) -> str:
    assert fitted.flaw.wording is not None
    sentence = fitted.flaw.wording(fitted.values, fitted.largest_uT)
    if not any(map(str.isdigit, sentence)):
        size = field_text(fitted.largest_uT, fitted.std_largest_uT)
        return f"{sentence.removesuffix('.')}, by up to {size}."
    percent = 100 * fitted.std_largest_uT / fitted.largest_uT
    if percent >= 100:
        return f"{sentence} Its error is larger than that."
    return f"{sentence} That is known to {size_text(percent, 1)} %."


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
                is_broken, remedies = gains.max() > _BROKEN_GAIN_PERCENT, strong_part_alone(fit.readings)
                yield Finding("axes", "fault" if is_broken else "warning", message, (), tuple(remedies))


def _excesses(fit: BayesFit) -> Iterator[Finding]:
    for one in fit.flaws:
        if one.flaw.family and one.flaw.wording and one.excess > _FAR_BEYOND:
            message = (
                f"{_sentence(one)} It is {one.excess:.0f} times what was expected, with log odds of "
                f"{one.log_odds:.0f}."
            )
            stating = Remedy("state how flawed the probe may be", tolerances=None)
            yield Finding(
                "beyond-tolerance", "warning", message, (), (*strong_part_alone(fit.readings), stating)
            )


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


def _outliers(fit: BayesFit) -> Iterator[Finding]:
    if not fit.is_outlier.any():
        return
    rows = tuple(sorted(set(fit.readings.rows[fit.is_outlier].tolist())))
    source = fit.readings.context.source
    noun = source.get("row_noun") or {"table": "line", "scan": "point"}.get(source.get("kind", ""), "row")
    # Those of joined files are named as they are left out, with the file's place first.
    prefix = "{}:" if len(fit.readings.context.runs) > 1 else ""
    each = np.unique(np.c_[fit.readings.run + 1, fit.readings.rows][fit.is_outlier], axis=0)
    listed = ", ".join(f"{prefix.format(run)}{row}" for run, row in each[:_MOST_LISTED])
    if len(each) > _MOST_LISTED:
        listed += f" and {len(each) - _MOST_LISTED} more"
    worst = field_text(np.linalg.norm(fit.misses_uT[fit.is_outlier], axis=1).max(), digits=3)
    message = (
        f"Readings that disagree with the rest, by up to {worst}, {LEFT_OUT} the fit: "
        f"{noun}{'s' if len(each) > 1 else ''} {listed}."
    )
    yield Finding("outlier", "warning", message, rows)
    if (outliers := int(fit.is_outlier.sum())) > max(
        _TOO_MANY_OUTLIERS * len(fit.readings), _ALLOWED_OUTLIERS
    ):
        message = f"{outliers} of the {len(fit.readings)} readings fit no source-free field."
        yield _misfit(fit, "not-source-free", message, _KEEP_TO_A_PART)


def _source_inside(fit: BayesFit) -> Iterator[Finding]:
    if isinstance(fit, OutsideFit):
        return
    if isinstance(fit.inference, Inference) and (odds := inner_source_odds(fit.inference)) > _PROOF:
        message = (
            "The readings are explained far better by a source inside the volume than by any outside it "
            f"(log odds {odds:.0f}), so the field between the points is unknown."
        )
        yield _misfit(fit, "not-source-free", message, _KEEP_TO_A_PART)


def _unresolved(fit: BayesFit) -> Iterator[Finding]:
    if (test := fit.validation) is None or test.median_uT < _AS_BAD_AS_TRIVIAL * test.trivial_uT:
        return
    points, model = fit.readings.positions_mm[:_MOST_TO_VERIFY], fit.model(fit.inference.problem.mix[0])
    strength_uT = FieldScale.of(fit.inference.problem.values).strength * len(fit.channels) ** 0.5
    fitted = model.field(points)
    message = (
        f"The map is no better than a uniform field. A scatter of {field_text(test.rms_uT, digits=3)} "
        "swamps the field's variation, which is about "
        f"{field_text(rms_length(fitted - fitted.mean(axis=0)), digits=2)}. "
        "Either the readings are mostly noise, or the field changes faster than their spacing of "
        f"{size_text(fit.extent.spacing_mm)} mm. More points would help most around "
        f"{vector_text(test.worst_mm, digits=4)} mm."
    )
    remedies = tuple(strong_part_alone(fit.readings))
    if test.trivial_uT > _NOT_UNIFORM * strength_uT:
        yield Finding("unresolved", "fault", message, (), remedies)
    elif (
        fit.noise_uT > _FAR_BEYOND * fit.inference.noise.stated_variance**0.5
        and test.trivial_uT > 1e-3 * strength_uT
    ):
        yield Finding("unresolved", "warning", message, (), remedies)


def _too_detailed(fit: BayesFit) -> Iterator[Finding]:
    if fit.inference.is_saturated:
        message = (
            "The readings hold more detail than the map can follow. What is left counts as a noise of "
            f"{field_text(fit.noise_uT, digits=2)}. A map of one part would be more exact."
        )
        yield Finding("unresolved", "warning", message, remedies=(_KEEP_TO_A_PART,))


def _unsettled(fit: BayesFit) -> Iterator[Finding]:
    """The residuals are those of a linear model, so the map must be seen to leave them too."""
    actual_uT, variation_uT = fit.inference.nonlinear_uT, _variation_uT(fit)
    if actual_uT < max(_FAR_BEYOND * fit.noise_uT, QUIET * variation_uT):
        return
    message = (
        f"The fit did not settle: the map misses its own readings by {field_text(actual_uT, digits=2)} rms."
    )
    if actual_uT < _SPOILS * variation_uT:
        yield Finding("unresolved", "warning", f"{message} Its error bars leave that out.")
    elif MAGNITUDE in fit.channels:
        yield Finding("unresolved", "fault", message, (), (Remedy("state the direction", direction=None),))
    else:
        yield _misfit(fit, "unresolved", message)


def _flat(fit: BayesFit) -> Iterator[Finding]:
    across = fit.extent.across
    if not len(across) or fit.extent.symmetry or isinstance(fit, OutsideFit):
        return
    axis, remedies = int(np.abs(across[0]).argmax()), []
    if len(across) == 1 and abs(across[0, axis]) > _SQUARE:
        decimals = 3 - int(np.log10(fit.extent.spacing_mm))
        plane = f"{AXES[axis]}={round(float(fit.extent.points[:, axis].mean()), decimals) + 0.0:.12g}"
        remedies = [
            Remedy("state that the field crosses it at right angles", symmetry=[f"normal:{plane}"]),
            Remedy("state that the field lies in it", symmetry=[f"tangential:{plane}"]),
        ]
        at_mm, gap_mm = fit.extent.points[:, axis].mean(), fit.extent.spacing_mm / 2
        below, above = (f"{round(float(at_mm + side * gap_mm), decimals):.12g}" for side in (-1, 1))
        remedies += [
            Remedy("state on which side its sources lie", sources_within=f"{AXES[axis]}={limits}")
            for limits in (f":{below}", f"{above}:")
        ]
    message = (
        f"The readings lie {'in one plane' if len(across) == 1 else 'on one line'}, so the map holds only "
        "close to it."
    )
    yield Finding("symmetry", "warning", message, remedies=tuple(remedies))


def _variation_uT(fit: BayesFit) -> float:
    values = fit.inference.problem.values[~fit.is_outlier | fit.is_outlier.all()]
    return values.shape[1] ** 0.5 * FieldScale.of(values).variation
