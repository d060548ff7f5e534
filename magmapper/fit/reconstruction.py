"""From readings to a field map, by any method."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from magmapper.errors import InputError
from magmapper.files.tables.regions import parse_region, region_text
from magmapper.fit.bayes.fitting import BayesOptions, fit_bayes
from magmapper.fit.bayes.outside_result import OutsideFit
from magmapper.fit.bayes.result import BayesFit
from magmapper.fit.checks.checking import check_wiring, stop_at_faults
from magmapper.fit.checks.diagnosis import (
    CORRECTED,
    LEFT_OUT,
    direction_findings,
    fit_findings,
)
from magmapper.fit.checks.findings import KINDS, Finding
from magmapper.fit.flaws.catalogue import FLAWS
from magmapper.fit.flaws.flaw import FlawMaker
from magmapper.fit.instrument_summary import summarise_instrument
from magmapper.fit.multipole import HIGHEST_ORDER
from magmapper.fit.pinn.settings import PinnSettings, TrainingStep
from magmapper.fit.second_opinions import distrust, require_whole_vectors, with_multipole, with_network
from magmapper.fit.selecting import as_texts, select
from magmapper.fit.summarising import summarise, summarise_bayes
from magmapper.maps.field_map import FieldMap
from magmapper.maps.summary_types import Summary
from magmapper.physics.arrays import AXES, Vector, as_triple, as_vectors
from magmapper.physics.cores import one_blas_thread
from magmapper.physics.fields.bases import Basis
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.readings import Readings
from magmapper.progress import stage

METHODS = ("bayes", "pinn", "multipole", "nn")


@stage("Fitting")
@one_blas_thread()
def reconstruct(
    readings: Readings,
    method: str = "bayes",
    *,
    self_calibration: bool = True,
    holdout: str | None = None,
    setting: str | None = None,
    accept: Iterable[str] = (),
    tolerances: Tolerances | None = None,
    symmetry: Iterable[str] = (),
    direction: str | ArrayLike | None = None,
    sources_within: str | Volume | None = None,
    bases: Sequence[Basis] = (),
    flaws: Sequence[FlawMaker] = (),
    order: int | None = None,
    recipe: str = "fast",
    seed: int = 0,
    device: str = "auto",
    progress: Callable[[TrainingStep], None] | None = None,
) -> FieldMap:
    """Fit all readings but the check points.

    Args:
        readings: From `read` or `scan`, or made from arrays.
        method: `bayes`, `pinn`, `multipole` or `nn`.
        self_calibration: False fits no flaws and no drift.
        holdout: `interior` keeps those points out, and reports the error there.
        setting: The name of one of several coil settings.
        accept: Kinds of fault to fit in spite of.
        tolerances: How flawed the probe may be, in place of what the readings say.
        symmetry: What the field is known to have: `normal:z=0`, `tangential:x=0`, `axial:z`.
        direction: Roughly that of the field, for readings of |B|: `z`, `-y` or a vector.
        sources_within: The shape that holds the sources, such as `r=40` or `z=:-5`, for readings outside it.
        bases: Further fields for `bayes` to try.
        flaws: Further flaws to look for.
        order: A fixed order for the multipole.
        recipe: How a network is trained: `fast` or `paper`.
        seed: Of a network's first weights.
        device: Where a network trains: `auto`, `cpu` or `cuda`.
        progress: Called with the losses as a network trains. Raise from it to cancel. `on_progress` follows
            any method.

    Raises:
        DataFaultError: The data check found a fault whose kind is not in `accept`.
    """
    is_network, accepted = method in ("pinn", "nn"), accepted_kinds(accept)
    _require_suitable_options(method, order, recipe)
    network = PinnSettings(recipe, seed, device, physics=method != "nn")
    stated = as_texts(symmetry)
    readings, training, distinct, volume = select(readings, stated, tolerances, setting, holdout)
    sources = None if sources_within is None else _source_shape(sources_within, readings, method)
    if method != "bayes":
        require_whole_vectors(readings, method)
    if is_network:
        from magmapper.fit.pinn.training import load_trainer, require_trainable

        require_trainable(readings)
        with stage("Loading PyTorch"):
            load_trainer()
    started = perf_counter()
    if order is not None and order <= HIGHEST_ORDER and (order + 1) ** 2 - 1 > 3 * len(training):
        raise InputError(
            f"A multipole of order {order} has more terms than {len(training)} readings can fix."
        )
    # That check takes the space among the readings to be free of sources.
    findings = [] if sources and volume.contains(np.array([sources.center_mm]))[0] else check_wiring(training)
    stop_at_faults(findings, accepted)
    fitting = BayesOptions((*FLAWS, *flaws), bases, as_direction(direction), sources=sources)
    fit = fit_bayes(distinct, volume, fitting)
    with stage("Checking the data"):
        findings += [*fit_findings(fit), *direction_findings(fit, fitting.direction)]
    stop_at_faults(findings, accepted)
    checked = fit
    if not self_calibration:
        findings = [_uncorrected(finding, method) for finding in findings]
        fit = fit_bayes(distinct, volume, replace(fitting, flaws=()))
    field_map = FieldMap(method, fit.model(), fit.coverage, readings, fit.instrument)
    if method == "bayes":
        with stage("Estimating the errors"):
            particulars = summarise_bayes(fit, field_map)
        if isinstance(fit, OutsideFit):
            particulars["source"] = fit.source()
    else:
        used = distinct.select(~checked.is_outlier) if self_calibration else distinct
        if is_network:
            field_map, particulars = with_network(field_map, used, network, progress)
        else:
            field_map, particulars = with_multipole(field_map, used, order)
        findings += distrust(field_map, fit)
    options: dict[str, Any] = {"method": method, "self_calibration": self_calibration, "holdout": holdout}
    options |= {
        "setting": setting,
        "accept": sorted(accepted),
        "order": order,
        "recipe": recipe,
        "seed": seed,
    }
    options |= {"tolerances": tolerances and asdict(tolerances), "symmetry": stated}
    options["direction"] = fitting.direction and list(fitting.direction)
    if sources:
        options["sources_within"] = region_text(sources)
    particulars |= {"options": options, "field_of": setting and f"at setting {setting}"}
    return with_summary(field_map, fit if self_calibration else None, findings, particulars, started)


def accepted_kinds(accept: Iterable[str]) -> set[str]:
    """One kind of finding, or several, as a set."""
    kinds = set(as_texts(accept))
    if unknown := kinds - set(KINDS):
        raise InputError(
            f"The faults to accept are of the kinds {', '.join(KINDS)}; not {', '.join(sorted(unknown))}."
        )
    return kinds


def with_summary(
    field_map: FieldMap, fit: BayesFit | None, findings: list[Finding], particulars: Summary, started: float
) -> FieldMap:
    """`fit` is the one whose instrument the map uses, and `started` a reading of `perf_counter`."""
    summary = summarise(field_map) | particulars | summarise_instrument(fit)
    summary |= {
        "findings": [finding.to_json() for finding in findings],
        "fit_seconds": perf_counter() - started,
    }
    return replace(field_map, summary=summary)


def _require_suitable_options(method: str, order: int | None, recipe: str) -> None:
    if method not in METHODS:
        raise InputError(f"The method must be one of {', '.join(METHODS)}, not {method!r}.")
    if order is not None and method != "multipole":
        raise InputError("An order can only be given for the multipole method.")
    if recipe != "fast" and method not in ("pinn", "nn"):
        raise InputError("A recipe can only be given for the pinn and nn methods.")


def _source_shape(stated: str | Volume, readings: Readings, method: str) -> Volume:
    """A limit that is left open lies beyond the readings by half their extent."""
    if method != "bayes" or readings.context.symmetry:
        raise InputError("Only the bayes method maps the outside of a source, and it takes no symmetry then.")
    points = readings.positions_mm
    margin_mm = np.ptp(points, axis=0).max() / 2
    bounds_mm = np.array([points.min(axis=0) - margin_mm, points.max(axis=0) + margin_mm])
    shape = parse_region(stated, bounds_mm) if isinstance(stated, str) else stated
    if not shape.half_size_mm.min() > 0:
        raise InputError(f"The sources' {shape.describe()} is empty.")
    if within := int(shape.contains(points).sum()):
        raise InputError(
            f"{within} of the {len(points)} readings lie within the sources' {shape.describe()}. "
            "Give a smaller shape, or leave those readings out."
        )
    return shape


def as_direction(direction: str | ArrayLike | None) -> Vector | None:
    """From an axis with its sign, three numbers, or those as text with commas between."""
    if direction is None:
        return None
    if isinstance(direction, str):
        text = direction.strip().casefold()
        if text.lstrip("+-") in tuple(AXES):
            return as_triple(np.eye(3)[AXES.index(text[-1])] * (-1 if text.startswith("-") else 1))
        direction = text.split(",")
    if not (vector := as_vectors(direction, "direction")[0]).any():
        raise InputError(
            "The direction of the field must be an axis, such as z or -y, or a vector that is not zero."
        )
    return as_triple(vector)


def _uncorrected(finding: Finding, method: str) -> Finding:
    """The finding as it stands for a fit that corrects nothing."""
    if finding.kind == "outlier" and method != "bayes":
        return replace(finding, message=finding.message.replace(LEFT_OUT, "stay in"))
    if finding.severity != "info":
        return finding
    message = finding.message.replace(CORRECTED, "Without self-calibration it stays in the map.")
    return replace(finding, severity="warning", message=message)
