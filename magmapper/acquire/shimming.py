"""Shimming with what is known of a rig: its supplies' limits, and rounds of measuring and refining."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from magmapper.acquire.plans.plan_file import PlanFile, PlanSource, load_plan
from magmapper.acquire.plans.plan_schema import FieldSetting
from magmapper.acquire.rig import Rig
from magmapper.acquire.rigs.coil_bank import supply_limits_A
from magmapper.acquire.rigs.rig_file import RigSetup, load_rig
from magmapper.acquire.scanning import Scan, default_output
from magmapper.analysis.coil_fields import CoilFields, CoilMap, currents_of
from magmapper.analysis.shim_goal import Goal
from magmapper.analysis.shimming import Shim, ShimProblem, ShimRound, best_currents
from magmapper.errors import InputError
from magmapper.files.outputs import Content, content_of
from magmapper.files.scan_file import read_record
from magmapper.files.tables.regions import region_text
from magmapper.files.yaml_file import Document, to_yaml
from magmapper.fit.coil_maps import CoilMaps, coil_maps
from magmapper.fit.extent import Extent
from magmapper.fit.reconstruction import reconstruct
from magmapper.maps.field_map import FieldMap
from magmapper.maps.regions import Region, largest_sphere
from magmapper.maps.slices import Source
from magmapper.physics.arrays import Array, Mask
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.readings import Readings
from magmapper.remedies import Remedy

Limits = Mapping[str, float | tuple[float, float]]
"""By coil, in amperes: the largest size, or the lowest and the highest."""
MAX_ROUNDS = 20
_RIM_POINTS = 800
_WORTHWHILE = 0.01
"""A round that promises less than this share of the departure, or less than its error, is not measured."""


def shim(
    data: Readings | CoilMaps | FieldMap,
    goal: str = "uniform",
    *,
    coils: Mapping[str, CoilMap] | None = None,
    region: Region = None,
    hold: Mapping[str, float] | None = None,
    limits_A: Limits | None = None,
    rig: RigSetup | str | PathLike[str] | None = None,
    field_uT: ArrayLike | None = None,
    gradient_uT_per_mm: ArrayLike | None = None,
    component: str | None = None,
    **fitting: Any,
) -> Shim:
    """The currents that bring the field closest to a goal over a region. It drives no coil.

    Args:
        data: A scan or table with several coil settings, or its `coil_maps`; or, with `coils`, the map of
            the background.
        goal: "zero", "uniform" or "gradient".
        coils: By name, the map with that coil changed from the background, as `(map, amperes)` unless the
            map records its currents. A map of a coil per ampere serves too.
        region: A volume, or text such as "r=30". By default all that the map covers, or the plane or
            line of its readings.
        hold: Currents that stay as given, such as the main coil's.
        limits_A: By coil, the largest size or `(lowest, highest)`. They narrow the rig's.
        rig: Whose supplies set the limits; by default the rig that took the scan.
        field_uT: The field wanted at the region's centre. By default the mean is left free.
        gradient_uT_per_mm: ∂Bz/∂z of a gradient that is round about z, or the diagonal, or all nine.
        component: Count only "x", "y", "z" or "strength". By default the vector, or all that was measured.
        fitting: For readings, the options of `coil_maps`, such as `symmetry`, `direction` and `accept`.
    """
    aim = Goal.of(goal, field_uT, gradient_uT_per_mm, component)
    if isinstance(data, FieldMap) != bool(coils):
        raise InputError(
            "A shim needs one scan or table with several coil settings, or else a map of the background and "
            "one map for each coil."
        )
    if not isinstance(data, Readings) and (stray := [name for name in fitting if name != "accept"]):
        raise InputError(f"These maps are fitted already, so {stray[0]} cannot change them.")
    if isinstance(data, FieldMap):
        fields = CoilFields.of_maps(data, coils or {})
    else:
        fields = CoilFields.of_joint_fit(data if isinstance(data, CoilMaps) else coil_maps(data, **fitting))
    mapped = fields.base.field_map
    limits = {name: own for name, own in _rig_limits(mapped, rig).items() if name in fields.base_A}
    for name, given in (limits_A or {}).items():
        limits[name] = _narrowed(name, limits.get(name, (-np.inf, np.inf)), given)
    return best_currents(ShimProblem(fields, aim, region, hold or {}, limits))


def refine_shim(
    predicted: Shim,
    plan: PlanSource,
    output: str | PathLike[str] | None = None,
    *,
    rounds: int = 3,
    rig: RigSetup | Rig | None = None,
    speed: float | None = None,
    resume: bool = False,
    run: Callable[[Scan], Readings] = Scan.run,
    accept: Iterable[str] = (),
) -> Shim:
    """Apply the currents, map the field again, and correct them; up to `rounds` times, while that helps.

    Each round measures the plan's points, with the shim's currents in place of the plan's field, and is
    stored as `output` with the first free one of -shim1, -shim2 and so on added to its name. `resume` first
    carries on the last of those. The coils are off afterwards. `run` carries out each scan, and may show its
    progress. The other arguments are those of `scan` and `reconstruct`, whose options are the shim's own.
    """
    if rounds not in range(1, MAX_ROUNDS + 1):
        raise InputError(f"The rounds must be from 1 to {MAX_ROUNDS}, not {rounds}.")
    source = load_plan(plan)
    stem, done = Path(output) if output else default_output(source), list(predicted.rounds)
    names = (stem.with_stem(f"{stem.stem}-shim{number}") for number in count(1))
    stored = None
    while content_of(path := next(names)) is not None:
        stored = path if resume and content_of(path) is Content.SCAN else None
    setup = rig.setup if isinstance(rig, Rig) else rig or source.load_rig()
    if setup.simulated != predicted.simulated:
        raise InputError("The shim and the rig must both be simulated, or both be real.")
    if predicted.problem.region is not None:  # limits that its text leaves open must not follow the plan
        predicted = replace(predicted, problem=replace(predicted.problem, region=predicted.region))
    fitting = _fit_options(predicted.problem.fields.base.field_map, accept)
    for _ in range(rounds):
        currents_A = _stored_currents(stored, predicted) if stored else predicted.currents_A
        planned = _with_currents(source, currents_A)
        job = Scan(planned, stored or path, rig=rig or setup, speed=speed, resume=bool(stored))
        _require_covered(job, predicted.problem, fitting["symmetry"])
        measured, problem = reconstruct(run(job), **fitting), predicted.problem
        is_as_predicted = all(np.isclose(currents_A[name], own) for name, own in predicted.currents_A.items())
        applied = {name: currents_of(measured).get(name, own) for name, own in currents_A.items()}
        refined = best_currents(replace(problem, fields=problem.fields.rebased(measured, applied)))
        expected_uT = predicted.remaining_uT if is_as_predicted else None
        done.append(
            ShimRound(applied, expected_uT, refined.before_uT, refined.std_before_uT, str(job.output))
        )
        stored, path = None, next(one for one in chain([path], names) if content_of(one) is None)
        predicted = replace(refined, rounds=tuple(done))
        gain = refined.before_uT - refined.remaining_uT
        if gain <= max(_WORTHWHILE * refined.before_uT, refined.std_before_uT or 0.0):
            break
    return predicted


def _fit_options(mapped: FieldMap, accept: Iterable[str]) -> dict[str, Any]:
    """What was stated of the field and the probe holds in every round."""
    options = mapped.summary.get("options", {})
    return {
        "accept": accept,
        "symmetry": options.get("symmetry") or (),
        "direction": options.get("direction"),
        "self_calibration": options.get("self_calibration", True),
        "tolerances": Tolerances(**options["tolerances"]) if options.get("tolerances") else None,
    }


def _stored_currents(path: Path, predicted: Shim) -> dict[str, float]:
    """Those of a round to carry on, if the shim allows them."""
    currents_A = read_record(path).header["settings"][0]["currents_A"] or {}
    allowed = predicted.limits_A | {name: (predicted.currents_A[name],) * 2 for name in predicted.held}
    if currents_A.keys() < predicted.currents_A.keys() or any(
        not low <= currents_A.get(name, np.nan) <= high for name, (low, high) in allowed.items()
    ):
        raise InputError(
            f"{path} was measured at currents that this shim does not allow, so it cannot be carried on. "
            "Without resuming, a new round is measured."
        )
    return {name: currents_A.get(name, 0.0) for name in predicted.currents_A}


def _require_covered(job: Scan, problem: ShimProblem, symmetry: Iterable[str]) -> None:
    """Before any coil is on. A sweep, or points that are chosen on the way, fill the plan's volume."""
    volume, points = job.prepared.context.volume, job.prepared.layout.points_mm
    if volume and (job.prepared.path or job.prepared.is_adaptive):
        points = volume.surface_points(_RIM_POINTS)
    extent = Extent.of(Readings(points, 0 * points).with_context(volume=volume, symmetry=tuple(symmetry)))
    coverage, region = extent.coverage(extent.volume), problem.region

    def covers(at: Array) -> Mask:
        return coverage.contains(at) & problem.fields.covers(at)

    if isinstance(region, Volume):
        if covers(region.surface_points(_RIM_POINTS)).all():
            return
    elif covers(extent.volume.even_points(_RIM_POINTS)).any():
        return
    remedies = []
    with suppress(InputError):
        shared = largest_sphere(cast(Source, SimpleNamespace(volume=extent.volume, covers=covers)))
        remedies.append(Remedy("shim what it does cover", region=region_text(shared)))
    wanted = region if isinstance(region, Volume) else problem.fields.volume
    raise InputError(
        f"The plan maps a {extent.volume.describe()}, and does not cover the {wanted.describe()}.",
        remedies=remedies,
    )


def _with_currents(source: PlanFile, currents_A: Mapping[str, float]) -> PlanFile:
    plan = source.plan.model_copy(update={"field": (FieldSetting(name="shim", currents_A=dict(currents_A)),)})
    return PlanFile(plan, Document.parse(to_yaml(plan), source.document.name), source.path)


def _narrowed(name: str, allowed: tuple[float, float], given: ArrayLike) -> tuple[float, float]:
    numbers = np.ravel(given).astype(float)
    if len(numbers) not in (1, 2):
        raise InputError(f"The limits of coil {name} must be one number or two, not {len(numbers)}.")
    low, high = numbers if len(numbers) == 2 else (-numbers[0], numbers[0])
    if not low < high:
        raise InputError(f"The limits of coil {name} must rise, unlike {low:g} to {high:g} A.")
    if not (low < allowed[1] and allowed[0] < high):
        raise InputError(f"The rig allows coil {name} only {allowed[0]:g} to {allowed[1]:g} A.")
    return float(max(low, allowed[0])), float(min(high, allowed[1]))


def _rig_limits(
    mapped: FieldMap, rig: RigSetup | str | PathLike[str] | None
) -> dict[str, tuple[float, float]]:
    if rig is not None:
        return supply_limits_A(
            (rig if isinstance(rig, RigSetup) else load_rig(rig, calibrated=False)).document
        )
    if not (text := mapped.readings.context.source.get("rig")):
        return {}
    try:
        return supply_limits_A(Document.parse(text, "the scan's rig file"))
    except InputError as error:
        raise InputError(
            f"The supplies' limits cannot be read from the scan. {error.message}",
            remedies=[Remedy("take them from a rig file", rig=None)],
        ) from None
